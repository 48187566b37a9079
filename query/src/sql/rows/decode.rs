//! Builds Arrow arrays from the cells of the wanted columns.

use std::sync::Arc;

use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, PrimitiveArray, RecordBatch, RecordBatchOptions, StringViewArray,
};
use arrow_buffer::{Buffer, NullBufferBuilder};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use cullet_fragments::schema::{ColumnType, Storage, Value, quoted};
use cullet_fragments::{Error, Result};

use super::cbor::CborDecoder;
use super::{Cell, Cells, Plain, Splitter, tidied};
use crate::parquet::write::arrays::Builder;
use crate::sql::{SqlType, Types};

/// The most bytes that a view holds itself.
const INLINE_BYTES: usize = 12;

/// Turns runs of canonical rows into a batch of some of their columns.
pub struct Decoder {
    schema: SchemaRef,
    method: Method,
    rows: usize,
}

enum Method {
    Cells(Box<Splitter>, Vec<(SqlType, Column)>),
    Cbor(CborDecoder),
}

enum Column {
    Texts(Values<u128>, Vec<u8>),
    Integers(Values<i64>),
    Floats(Values<f64>),
    Others(Builder),
}

struct Values<T> {
    values: Vec<T>,
    nulls: NullBufferBuilder,
}

impl Decoder {
    pub(crate) fn new(types: &Types, projection: &[usize]) -> Decoder {
        let wanted = || projection.iter().map(|place| (*place, &types.columns()[*place]));
        let (all, names) = (types.schema(), wanted().map(|(at, it)| (at, it.name.as_str())));
        let fields: Vec<_> = projection.iter().map(|place| all.fields[*place].clone()).collect();
        let method = match types.cbor_columns() {
            Some(columns) => Method::Cbor(CborDecoder::new(columns, projection)),
            None => Method::Cells(
                Box::new(Splitter::of(types.layout(), names)),
                wanted().map(|(_, it)| (it.kind.clone(), Column::new(&it.kind))).collect(),
            ),
        };
        Decoder { schema: Arc::new(Schema::new(fields)), method, rows: 0 }
    }

    /// Adds whole canonical rows. A batch holds less than 4 GiB of them.
    pub fn push(&mut self, rows: &[u8]) -> Result<()> {
        let (splitter, columns) = match &mut self.method {
            Method::Cells(splitter, columns) => (splitter, columns),
            Method::Cbor(decoder) => return decoder.push(rows).map(|count| self.rows += count),
        };
        self.rows += splitter.split(rows, |slot, cells| {
            let (kind, column) = &mut columns[slot];
            if column.extend(kind, cells)? {
                return Ok(());
            }
            Err(Error::Untrusted(format!(
                "column {} holds a value that is no {kind}, though its schema or statistics say \
                 so; `cullet verify` finds which is wrong",
                quoted(self.schema.field(slot).name())
            )))
        })?;
        Ok(())
    }

    /// How many rows have been added since the last batch.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The batch of the rows that were added. The next one starts empty.
    pub fn finish(&mut self) -> Result<RecordBatch> {
        let options =
            RecordBatchOptions::new().with_row_count(Some(std::mem::take(&mut self.rows)));
        let arrays = match &mut self.method {
            Method::Cells(_, columns) => columns
                .iter_mut()
                .map(|(kind, it)| std::mem::replace(it, Column::new(kind)).finish())
                .collect(),
            Method::Cbor(decoder) => Ok(decoder.finish()),
        };
        arrays
            .and_then(|all| RecordBatch::try_new_with_options(self.schema.clone(), all, &options))
            .map_err(|error| Error::Refused(format!("the rows make no batch: {error}")))
    }
}

impl<T: Default + Copy> Values<T> {
    fn new() -> Self {
        Values { values: Vec::new(), nulls: NullBufferBuilder::new(0) }
    }

    /// Makes room for `cells`, and gives what fills it with one cell after another.
    #[inline(always)]
    fn filler(
        &mut self,
        cells: &Cells<'_>,
        mut read: impl FnMut(Cell<'_>) -> Option<T>,
    ) -> impl FnMut(Option<Cell<'_>>) -> bool {
        self.values.reserve(cells.len());
        #[inline(always)]
        move |cell| {
            let Some(cell) = cell else {
                self.nulls.append_n_non_nulls(self.values.len() - self.nulls.len());
                self.nulls.append_null();
                self.values.push(T::default());
                return true;
            };
            read(cell).map(|value| self.values.push(value)).is_some()
        }
    }

    /// Values that are not null are counted only when a null follows them, and here.
    fn finish(mut self) -> (Vec<T>, Option<arrow_buffer::NullBuffer>) {
        self.nulls.append_n_non_nulls(self.values.len() - self.nulls.len());
        (self.values, self.nulls.finish())
    }

    fn into_array<A: ArrowPrimitiveType<Native = T>>(self) -> ArrayRef
    where
        T: arrow_buffer::ArrowNativeType,
    {
        let (values, nulls) = self.finish();
        Arc::new(PrimitiveArray::<A>::new(values.into(), nulls))
    }
}

impl Column {
    fn new(kind: &SqlType) -> Column {
        match kind {
            SqlType::Text | SqlType::Json | SqlType::Nested(_) => {
                Column::Texts(Values::new(), Vec::new())
            }
            SqlType::Stored(Storage::Int(64)) => Column::Integers(Values::new()),
            SqlType::Stored(Storage::Float64) => Column::Floats(Values::new()),
            SqlType::Stored(storage) => Column::Others(Builder::new(Some(storage))),
        }
    }

    /// Says whether every cell fits.
    fn extend(&mut self, kind: &SqlType, cells: Cells<'_>) -> Result<bool> {
        match (self, kind) {
            (Column::Texts(views, long), SqlType::Json) => {
                cells.all_spelled(views.filler(&cells, |cell| view(cell, long)))
            }
            (Column::Texts(views, long), _) => {
                cells.all(views.filler(&cells, |cell| view(cell, long)))
            }
            (Column::Integers(values), _) => cells.all(values.filler(&cells, |cell| {
                Plain::of(cell).and_then(Plain::integer).or_else(|| rare_integer(cell.text))
            })),
            (Column::Floats(values), _) => cells.all(values.filler(&cells, |cell| {
                Plain::of(cell).and_then(Plain::float).or_else(|| cell.text.parse().ok())
            })),
            (Column::Others(builder), _) => {
                let is_number = matches!(kind.declared(), ColumnType::Integer | ColumnType::Number);
                cells.all(|cell| {
                    let text =
                        cell.map(|it| if is_number { tidied(it.text) } else { it.text.into() });
                    builder.push(text.as_deref().map(str::as_bytes)).is_ok()
                })
            }
        }
    }

    fn finish(self) -> Result<ArrayRef, ArrowError> {
        Ok(match self {
            Column::Texts(views, long) => {
                let ((views, nulls), long) = (views.finish(), [Buffer::from_vec(long)]);
                // SAFETY: `view` made each view from a `str`, which it holds with zeros after it,
                // or which it appended to the one buffer. A null's view is the empty string.
                Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), long, nulls) })
            }
            Column::Integers(values) => values.into_array::<Int64Type>(),
            Column::Floats(values) => values.into_array::<Float64Type>(),
            Column::Others(builder) => builder.finish()?,
        })
    }
}

/// Arrow's view of a cell: its length, and then its text, or its start and its place in `long`.
#[inline(always)]
fn view(cell: Cell<'_>, long: &mut Vec<u8>) -> Option<u128> {
    let len = cell.text.len();
    if len <= INLINE_BYTES {
        return Some(len as u128 | (cell.head & ((1 << (8 * len)) - 1)) << 32);
    }
    let offset = long.len();
    u32::try_from(offset + len).ok()?;
    if len <= size_of::<u128>() {
        long.extend_from_slice(&cell.head.to_le_bytes());
        long.truncate(offset + len);
    } else {
        long.extend_from_slice(cell.text.as_bytes());
    }
    Some(len as u128 | u128::from(cell.head as u32) << 32 | (offset as u128) << 96)
}

fn rare_integer(text: &str) -> Option<i64> {
    match Storage::Int(64).read(tidied(text).as_bytes(), &mut Vec::new()) {
        Ok(Value::Whole(integer)) => integer.try_into().ok(),
        _ => None,
    }
}
