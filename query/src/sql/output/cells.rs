//! The text of each cell of a result, spelled as an import of Parquet would spell it.

use std::io::Write;
use std::sync::LazyLock;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, FieldRef};
use cullet_fragments::schema::{Storage, Value, quoted};
use datafusion::arrow::json::writer::{EncoderOptions, NullableEncoder, make_encoder};
use datafusion::arrow::util::display::{ArrayFormatter, DurationFormat, FormatOptions};

use crate::parquet::spelling::{Spelling, Unspellable};
use crate::sql::{SqlError, SqlType};

static JSON_OPTIONS: LazyLock<EncoderOptions> =
    LazyLock::new(|| EncoderOptions::default().with_explicit_nulls(true));
const FORMAT_OPTIONS: FormatOptions<'static> =
    FormatOptions::new().with_duration_format(DurationFormat::Pretty).with_display_error(false);

/// What a cell's text is to a format that has types.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    /// Any text.
    Text,
    /// Text that needs no escape and no quotes in CSV, such as a date.
    Word,
    /// A number or a boolean. A float may also be `NaN`, `inf` or `-inf`.
    Literal,
    /// It is marked as JSON, which an expression may have left on other text.
    Json,
}

type Values<'a> = Box<dyn Fn(usize) -> Value<'a> + 'a>;

enum Source<'a> {
    Texts(&'a StringArray),
    Stored(Storage, Values<'a>, Spelling),
    Nested(NullableEncoder<'a>),
    Other(ArrayFormatter<'a>),
}

/// One column of a batch.
pub(super) struct Column<'a> {
    name: &'a str,
    pub meaning: Meaning,
    nulls: Option<NullBuffer>,
    source: Source<'a>,
    room: Vec<u8>,
}

impl<'a> Column<'a> {
    /// `for_people` spells a duration out, where a file has the count of its unit.
    pub fn new(
        field: &'a FieldRef,
        array: &'a ArrayRef,
        for_people: bool,
    ) -> Result<Self, SqlError> {
        let other = || ArrayFormatter::try_new(array, &FORMAT_OPTIONS).map(Source::Other);
        let (meaning, source) = match (SqlType::of_field(field), array.as_string_opt()) {
            (SqlType::Json, Some(texts)) => (Meaning::Json, Source::Texts(texts)),
            (_, Some(texts)) => (Meaning::Text, Source::Texts(texts)),
            (SqlType::Json | SqlType::Nested(_), None) => {
                (Meaning::Json, Source::Nested(make_encoder(field, array, &JSON_OPTIONS)?))
            }
            (SqlType::Stored(Storage::Duration(_)), None) if for_people => {
                (Meaning::Word, other()?)
            }
            (SqlType::Stored(storage), None) => {
                let meaning = match storage {
                    // Hex of no bytes is the empty string, which CSV quotes.
                    Storage::Binary(_) => Meaning::Text,
                    Storage::Date | Storage::Time(_) | Storage::Timestamp(..) => Meaning::Word,
                    _ => Meaning::Literal,
                };
                (meaning, Source::Stored(storage, values(array), Spelling::default()))
            }
            (SqlType::Text, None) if array.data_type().is_numeric() => (Meaning::Literal, other()?),
            (SqlType::Text, None) => (Meaning::Text, other()?),
        };
        let nulls = array.logical_nulls();
        Ok(Column { name: field.name(), meaning, nulls, source, room: Vec::new() })
    }

    /// The UTF-8 text of a cell, unless it is null.
    #[inline]
    pub fn text(&mut self, row: usize) -> Result<Option<&[u8]>, SqlError> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        self.room.clear();
        let written = match &mut self.source {
            Source::Texts(texts) => return Ok(Some(texts.value(row).as_bytes())),
            Source::Stored(storage, values, spelling) => {
                spelling.write(storage, values(row), &mut self.room)
            }
            Source::Nested(encoder) => {
                encoder.encode(row, &mut self.room);
                Ok(())
            }
            Source::Other(formatter) => match formatter.value(row).try_to_string() {
                Ok(text) => self.room.write_all(text.as_bytes()).map_err(|_| Unspellable),
                Err(_) => Err(Unspellable),
            },
        };
        written.map(|()| Some(self.room.as_slice())).map_err(|Unspellable| {
            SqlError::Query(format!(
                "column {} has a value outside the years 0000 to 9999; cast it to text",
                quoted(self.name)
            ))
        })
    }
}

/// The values of an array that has a storage type.
fn values(array: &ArrayRef) -> Values<'_> {
    fn of<'a, T: ArrowNativeType>(
        array: &ArrayRef,
        value: impl Fn(T) -> Value<'a> + 'a,
    ) -> Values<'a> {
        let data = array.to_data();
        let all = ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len());
        Box::new(move |row| value(all[row]))
    }
    fn wholes<'a, T: ArrowNativeType + Into<i128>>(array: &ArrayRef) -> Values<'a> {
        of(array, |whole: T| Value::Whole(whole.into()))
    }
    match array.data_type() {
        DataType::Boolean => Box::new(|row| Value::Whole(array.as_boolean().value(row).into())),
        DataType::Binary => Box::new(|row| Value::Bytes(array.as_binary::<i32>().value(row))),
        DataType::FixedSizeBinary(_) => {
            Box::new(|row| Value::Bytes(array.as_fixed_size_binary().value(row)))
        }
        DataType::Float32 => of(array, |float: f32| Value::Float(float.into())),
        DataType::Float64 => of(array, Value::Float),
        DataType::UInt8 => wholes::<u8>(array),
        DataType::UInt16 => wholes::<u16>(array),
        DataType::UInt32 => wholes::<u32>(array),
        DataType::UInt64 => wholes::<u64>(array),
        signed => match signed.primitive_width() {
            Some(1) => wholes::<i8>(array),
            Some(2) => wholes::<i16>(array),
            Some(4) => wholes::<i32>(array),
            Some(8) => wholes::<i64>(array),
            _ => wholes::<i128>(array),
        },
    }
}

/// The columns of `batch`.
pub(super) fn columns(batch: &RecordBatch, for_people: bool) -> Result<Vec<Column<'_>>, SqlError> {
    let pairs = batch.schema_ref().fields.iter().zip(batch.columns());
    pairs.map(|(field, array)| Column::new(field, array, for_people)).collect()
}
