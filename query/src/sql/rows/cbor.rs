//! Builds Arrow arrays from the rows of a CBOR table, whose values need no parsing.

use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BinaryBuilder, BinaryDictionaryBuilder, Int32Builder, ListBuilder, MapBuilder,
    MapFieldNames, StringBuilder, StringViewBuilder, UInt8Builder, UInt64Builder,
};
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{ArrowError, DataType};
use cullet_fragments::schema::{CborColumns, CborType, CborValue};
use cullet_fragments::{Error, Result};

/// Calls `each` with the values of every one of `rows`, and counts them.
pub(crate) fn each_row<'r>(
    columns: &CborColumns,
    mut rows: &'r [u8],
    mut each: impl FnMut(&[CborValue<'r>]) -> Result<()>,
) -> Result<usize> {
    let (mut values, mut count) = (Vec::new(), 0);
    while !rows.is_empty() {
        rows = columns.read(rows, &mut values).map_err(|violation| {
            Error::Untrusted(format!(
                "a stored row breaks its schema ({violation}); `cullet verify` finds which"
            ))
        })?;
        each(&values)?;
        count += 1;
    }
    Ok(count)
}

pub(crate) fn arrow_type(kind: CborType) -> DataType {
    Builder::new(kind).finish().data_type().clone()
}

/// The wanted columns of a CBOR table, each with its place.
pub(super) struct CborDecoder {
    columns: CborColumns,
    builders: Vec<(usize, Builder)>,
}

impl CborDecoder {
    pub fn new(columns: &CborColumns, projection: &[usize]) -> CborDecoder {
        let kinds: Vec<_> = columns.iter().map(|(_, kind)| kind).collect();
        let builders = projection.iter().map(|at| (*at, Builder::new(kinds[*at]))).collect();
        CborDecoder { columns: columns.clone(), builders }
    }

    pub fn push(&mut self, rows: &[u8]) -> Result<usize> {
        each_row(&self.columns, rows, |values| {
            let mut builders = self.builders.iter_mut();
            builders
                .try_for_each(|(place, builder)| builder.push(values[*place]))
                .map_err(|error| Error::Refused(format!("the rows make no batch: {error}")))
        })
    }

    pub fn finish(&mut self) -> Vec<ArrayRef> {
        self.builders.iter_mut().map(|(_, builder)| builder.finish()).collect()
    }
}

enum Builder {
    Bytes(BinaryBuilder),
    Text(StringViewBuilder),
    U8(UInt8Builder),
    I32(Int32Builder),
    U64(UInt64Builder),
    BytesList(ListBuilder<BinaryBuilder>),
    TextList(ListBuilder<StringBuilder>),
    BytesMap(Box<MapBuilder<StringBuilder, BinaryDictionaryBuilder<Int32Type>>>),
}

impl Builder {
    fn new(kind: CborType) -> Builder {
        match kind {
            CborType::Bytes => Builder::Bytes(Default::default()),
            CborType::Text => Builder::Text(Default::default()),
            CborType::U8 => Builder::U8(Default::default()),
            CborType::I32 => Builder::I32(Default::default()),
            CborType::U64 => Builder::U64(Default::default()),
            CborType::BytesList => Builder::BytesList(Default::default()),
            CborType::TextList => Builder::TextList(Default::default()),
            CborType::BytesMap => {
                let [entry, key, value] = ["entries", "key", "value"].map(String::from);
                let names = Some(MapFieldNames { entry, key, value });
                let builder = MapBuilder::new(names, Default::default(), Default::default());
                Builder::BytesMap(Box::new(builder))
            }
        }
    }

    /// The reader has checked `value` against this type.
    fn push(&mut self, value: CborValue<'_>) -> Result<(), ArrowError> {
        let is_valid = value != CborValue::Null;
        let whole = if let CborValue::Whole(whole) = value { Some(whole) } else { None };
        match self {
            Builder::Bytes(all) => all.append_option(value.as_bytes()),
            Builder::Text(all) => all.append_option(value.as_text()),
            Builder::U8(all) => all.append_option(whole.map(|whole| whole as u8)),
            Builder::I32(all) => all.append_option(whole.map(|whole| whole as i32)),
            Builder::U64(all) => all.append_option(value.as_u64()),
            Builder::BytesList(all) => {
                all.append_option(is_valid.then(|| value.strings().map(Some)));
            }
            Builder::TextList(all) => {
                all.append_option(
                    is_valid.then(|| value.strings().map(|it| str::from_utf8(it).ok())),
                );
            }
            Builder::BytesMap(all) => {
                let mut strings = value.strings();
                while let (Some(key), Some(value)) = (strings.next(), strings.next()) {
                    all.keys().append_value(str::from_utf8(key)?);
                    all.values().append(value)?;
                }
                all.append(is_valid)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> ArrayRef {
        match self {
            Builder::Bytes(all) => ArrayBuilder::finish(all),
            Builder::Text(all) => ArrayBuilder::finish(all),
            Builder::U8(all) => ArrayBuilder::finish(all),
            Builder::I32(all) => ArrayBuilder::finish(all),
            Builder::U64(all) => ArrayBuilder::finish(all),
            Builder::BytesList(all) => ArrayBuilder::finish(all),
            Builder::TextList(all) => ArrayBuilder::finish(all),
            Builder::BytesMap(all) => Arc::new(MapBuilder::finish(all)),
        }
    }
}
