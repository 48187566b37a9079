//! One column of a row group, decoded a batch at a time.

use parquet::column::page::PageReader;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType, FixedLenByteArray, Int96};
use parquet::schema::types::ColumnDescPtr;

use super::fault::{Fault, require};

/// A value as the file holds it, before its column's type gives it a meaning.
#[derive(Clone, Copy)]
pub(super) enum Raw<'v> {
    Integer(i64),
    Float(f64),
    Bytes(&'v [u8]),
    /// An `INT96`: a Julian day, and the nanoseconds into it.
    Julian(i32, i64),
}

trait Physical {
    fn raw(&self) -> Raw<'_>;
}

macro_rules! physical {
    ($($type:ty: $value:ident => $raw:expr),* $(,)?) => {$(
        impl Physical for $type {
            fn raw(&self) -> Raw<'_> {
                let $value = self;
                $raw
            }
        }
    )*};
}

physical! {
    bool: it => Raw::Integer((*it).into()),
    i32: it => Raw::Integer((*it).into()),
    i64: it => Raw::Integer(*it),
    f32: it => Raw::Float((*it).into()),
    f64: it => Raw::Float(*it),
    ByteArray: it => Raw::Bytes(it.data()),
    FixedLenByteArray: it => Raw::Bytes(it.data()),
    Int96: it => {
        let words = it.data();
        Raw::Julian(words[2] as i32, i64::from(words[1]) << 32 | i64::from(words[0]))
    },
}

/// A reader and its last batch of values, without the nulls.
trait Decoder: Send {
    fn decode(&mut self, rows: usize, levels: &mut Vec<i16>) -> Result<usize, Fault>;
    fn get(&self, place: usize) -> Option<Raw<'_>>;
}

impl<T: DataType<T: Physical>> Decoder for (ColumnReaderImpl<T>, Vec<T::T>) {
    fn decode(&mut self, rows: usize, levels: &mut Vec<i16>) -> Result<usize, Fault> {
        self.1.clear();
        Ok(self.0.read_records(rows, Some(levels), None, &mut self.1)?.0)
    }

    fn get(&self, place: usize) -> Option<Raw<'_>> {
        self.1.get(place).map(Physical::raw)
    }
}

pub(super) struct ColumnValues {
    decoder: Box<dyn Decoder>,
    /// For each row, 0 if it is null. A column that can have no nulls leaves this empty.
    levels: Vec<i16>,
    row: usize,
    value: usize,
}

impl ColumnValues {
    pub fn new(column: ColumnDescPtr, pages: Box<dyn PageReader>) -> Self {
        let decoder: Box<dyn Decoder> = match get_column_reader(column, pages) {
            ColumnReader::BoolColumnReader(it) => Box::new((it, Vec::new())),
            ColumnReader::Int32ColumnReader(it) => Box::new((it, Vec::new())),
            ColumnReader::Int64ColumnReader(it) => Box::new((it, Vec::new())),
            ColumnReader::Int96ColumnReader(it) => Box::new((it, Vec::new())),
            ColumnReader::FloatColumnReader(it) => Box::new((it, Vec::new())),
            ColumnReader::DoubleColumnReader(it) => Box::new((it, Vec::new())),
            ColumnReader::ByteArrayColumnReader(it) => Box::new((it, Vec::new())),
            ColumnReader::FixedLenByteArrayColumnReader(it) => Box::new((it, Vec::new())),
        };
        ColumnValues { decoder, levels: Vec::new(), row: 0, value: 0 }
    }

    /// Replaces the batch with the next `rows` rows.
    pub fn decode(&mut self, rows: usize) -> Result<(), Fault> {
        self.levels.clear();
        (self.row, self.value) = (0, 0);
        require(self.decoder.decode(rows, &mut self.levels)? == rows, "a column ends early")?;
        require(self.levels.iter().all(|level| matches!(level, 0 | 1)), "its nulls are garbled")
    }

    /// The batch's next value, or `None` for a null.
    pub fn next_value(&mut self) -> Result<Option<Raw<'_>>, Fault> {
        self.row += 1;
        if self.levels.get(self.row - 1) == Some(&0) {
            return Ok(None);
        }
        self.value += 1;
        self.decoder
            .get(self.value - 1)
            .map(Some)
            .ok_or_else(|| Fault::damaged("a value is absent"))
    }
}
