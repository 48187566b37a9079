//! Turns canonical records into Arrow arrays.

use arrow_array::builder::{BinaryBuilder, BooleanBuilder, FixedSizeBinaryBuilder};
use arrow_array::{Array, ArrayRef, StringArray, make_array};
use arrow_buffer::{MutableBuffer, NullBufferBuilder};
use arrow_schema::{ArrowError, DataType};
use cullet_fragments::schema::{Storage, Value, quoted};

use crate::parquet::types::arrow_type;

/// The cells of one column, in the making.
pub(crate) struct Builder {
    storage: Option<Storage>,
    values: Values,
    room: Vec<u8>,
}

enum Values {
    Booleans(BooleanBuilder),
    /// Text, or binary data.
    Bytes(BinaryBuilder),
    Fixed(FixedSizeBinaryBuilder),
    /// Numbers of this many bytes each.
    Numbers(usize, MutableBuffer, NullBufferBuilder),
}

impl Builder {
    /// With no `storage`, it is text.
    pub fn new(storage: Option<&Storage>) -> Self {
        let kind = storage.map_or(DataType::Binary, arrow_type);
        let values = match (kind.primitive_width(), kind) {
            (Some(width), _) => {
                Values::Numbers(width, MutableBuffer::new(0), NullBufferBuilder::new(0))
            }
            (_, DataType::Boolean) => Values::Booleans(BooleanBuilder::with_capacity(0)),
            (_, DataType::FixedSizeBinary(size)) => {
                Values::Fixed(FixedSizeBinaryBuilder::with_capacity(0, size))
            }
            _ => Values::Bytes(BinaryBuilder::with_capacity(0, 0)),
        };
        Builder { storage: storage.cloned(), values, room: Vec::new() }
    }

    pub fn push(&mut self, text: Option<&[u8]>) -> Result<(), ArrowError> {
        let misfit = |cause: &str| {
            let text = quoted(&String::from_utf8_lossy(text.unwrap_or_default()));
            ArrowError::ParseError(format!("{text} breaks the dataset's schema: {cause}"))
        };
        let value = match (text, &self.storage) {
            (Some(text), Some(storage)) => {
                Some(storage.read(text, &mut self.room).map_err(misfit)?)
            }
            (text, _) => text.map(Value::Bytes),
        };
        match (&mut self.values, value) {
            (Values::Booleans(all), value) => {
                all.append_option(value.map(|it| it != Value::Whole(0)))
            }
            (Values::Bytes(all), Some(Value::Bytes(bytes))) => all.append_value(bytes),
            (Values::Bytes(all), _) => all.append_null(),
            (Values::Fixed(all), Some(Value::Bytes(bytes))) => all.append_value(bytes)?,
            (Values::Fixed(all), _) => all.append_null(),
            (Values::Numbers(width, all, nulls), value) => {
                nulls.append(value.is_some());
                // The storage has checked the range, so a cast only drops bits that say nothing.
                match (value, *width) {
                    (Some(Value::Float(float)), 4) => all.push(float as f32),
                    (Some(Value::Float(float)), _) => all.push(float),
                    (Some(Value::Whole(n)), 1) => all.push(n as u8),
                    (Some(Value::Whole(n)), 2) => all.push(n as u16),
                    (Some(Value::Whole(n)), 4) => all.push(n as u32),
                    (Some(Value::Whole(n)), 8) => all.push(n as u64),
                    (Some(Value::Whole(n)), _) => all.push(n),
                    (_, width) => all.extend_zeros(width),
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<ArrayRef, ArrowError> {
        let data = match (self.values, self.storage.as_ref()) {
            (Values::Booleans(mut all), _) => all.finish().into_data(),
            (Values::Fixed(mut all), _) => all.finish().into_data(),
            (Values::Bytes(mut all), Some(_)) => all.finish().into_data(),
            (Values::Bytes(mut all), None) => {
                StringArray::try_from_binary(all.finish())?.into_data()
            }
            (Values::Numbers(width, all, mut nulls), storage) => {
                arrow_data::ArrayData::builder(storage.map_or(DataType::Null, arrow_type))
                    .len(all.len() / width)
                    .add_buffer(all.into())
                    .nulls(nulls.finish())
                    .build()?
            }
        };
        Ok(make_array(data))
    }
}
