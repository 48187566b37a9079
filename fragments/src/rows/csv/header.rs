//! Reads a table's header and matches it with a dataset's columns.

use std::collections::HashMap;

use super::Dialect;
use super::plain::{Record, Records};
use crate::rows::chunks::Chunks;
use crate::rows::error::{Cause, Fault, listed};
use crate::rows::{MAX_COLUMNS, MAX_HEADER_BYTES, ReadOptions};

pub(in crate::rows) fn read(
    chunks: &mut Chunks<'_>,
    delimiter: u8,
    options: &ReadOptions,
    target: Option<&[String]>,
) -> Result<Dialect, Fault> {
    let names = loop {
        let source = &mut chunks.source;
        let mut records = Records::new(source.bytes(), delimiter, 1);
        let mut record = Record::default();
        match records.read(&mut record) {
            Ok(true) if record.is_ended || source.ended => {
                let texts = record.fields.iter().map(|field| field.text().unwrap_or_default());
                let names: Result<Vec<_>, _> = texts.map(|t| String::from_utf8(t.into())).collect();
                let (len, lines) = (records.at, records.line - 1);
                chunks.skip(len, lines);
                break names.map_err(|_| Fault::from(Cause::NotUtf8).at(1))?;
            }
            Ok(_) if source.ended => return Err(Fault::other("the file is empty")),
            Err(cause) if source.ended => return Err(Fault::from(cause).at(1)),
            _ if source.bytes().len() > MAX_HEADER_BYTES => {
                return Err(Cause::HeaderTooLarge.into());
            }
            _ => source.read_some(usize::MAX)?,
        }
    };
    let names = options.columns.clone().unwrap_or(names);
    let order = match_columns(&names, target).map_err(|fault| fault.at(1))?;
    Ok(Dialect {
        delimiter,
        width: names.len(),
        skips_empty_rows: !options.exact && names.len() > 1,
        empty_is_null: options.empty_is_null,
        names,
        order,
    })
}

fn match_columns(names: &[String], target: Option<&[String]>) -> Result<Vec<usize>, Fault> {
    if names.len() > MAX_COLUMNS {
        return Err(Cause::TooManyColumns.into());
    }
    let mut places = HashMap::new();
    for (place, name) in names.iter().enumerate() {
        if places.insert(name, place).is_some() {
            return Err(Fault::other("the name is repeated; rename one").in_column(Some(name)));
        }
    }
    let target = target.unwrap_or(names);
    let order: Vec<_> = target.iter().map(|name| places.remove(name).ok_or(name)).collect();
    if let Some(place) = places.into_values().min() {
        let message = format!("the dataset has no such column; it has {}", listed(target));
        return Err(Fault::other(message).in_column(Some(&names[place])));
    }
    let missing = |name| Fault::other("the file lacks this column; add it").in_column(Some(name));
    order.into_iter().map(|place| place.map_err(missing)).collect()
}
