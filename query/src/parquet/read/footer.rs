//! Reads a file's metadata, once it is known to be flat and of a sane size.

use cullet_fragments::rows::MAX_COLUMNS;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;

use super::fault::{Fault, require};
use super::thrift::{self, Item};

const MAX_FOOTER_BYTES: u64 = 64 << 20;
/// Structures are far larger in memory than in the file, where one can be a single byte.
const MAX_LISTED: u64 = 4 << 20;

// The numbers of fields in `FileMetaData`, and in a `SchemaElement`.
const SCHEMA: i64 = 2;
const ROW_GROUPS: i64 = 4;
const ENCRYPTION: i64 = 8;
const NAME: i64 = 4;
const CHILDREN: i64 = 5;

pub(super) fn nested(column: &str) -> Fault {
    let cause = "it holds lists, maps or structs, which a table's cell cannot; flatten it, or \
                 convert the file to JSON Lines";
    Fault::refused(Some(column), cause)
}

pub(crate) fn read(file: &impl ChunkReader) -> Result<ParquetMetaData, Fault> {
    const NO_END: &str = "it does not end as Parquet does";
    let size = file.len();
    require(size >= 12, NO_END)?;
    let [a, b, c, d, b'P', b'A', b'R', b'1'] = file.get_bytes(size - 8, 8)?[..] else {
        return Err(Fault::damaged(NO_END));
    };
    let len = u64::from(u32::from_le_bytes([a, b, c, d]));
    require(len <= size - 12, "its metadata is longer than the file")?;
    if len > MAX_FOOTER_BYTES {
        return Err(too_large());
    }
    let footer = file.get_bytes(size - 8 - len, len as usize)?;
    vet(&footer)?;
    let metadata = ParquetMetaDataReader::decode_metadata(&footer)?;

    let whole = metadata.file_metadata();
    let rows: i128 = metadata.row_groups().iter().map(|group| i128::from(group.num_rows())).sum();
    require(rows == whole.num_rows().into(), "its counts of rows disagree")?;
    let width = whole.schema_descr().num_columns();
    let is_even = metadata.row_groups().iter().all(|group| group.num_columns() == width);
    require(is_even, "a row group lacks a column").map(|()| metadata)
}

fn too_large() -> Fault {
    Fault::refused(None, "the file's metadata is over the limit; write it with fewer row groups")
}

/// Refuses what would make the `parquet` crate recurse or reserve without bound.
fn vet(mut footer: &[u8]) -> Result<(), Fault> {
    let (mut listed, mut elements, mut name) = (0_u64, 0, String::new());
    thrift::skim(&mut footer, &mut |path, item| {
        if let Item::List(len) = item {
            listed = listed.saturating_add(len);
        }
        match (path, item) {
            _ if listed > MAX_LISTED => return Err(too_large()),
            ([SCHEMA], Item::Struct) => elements += 1,
            ([SCHEMA, NAME], Item::Text(text)) => name = String::from_utf8_lossy(text).into_owned(),
            ([SCHEMA, CHILDREN], Item::Integer(0)) => {}
            ([SCHEMA, CHILDREN], Item::Integer(_)) if elements > 1 => return Err(nested(&name)),
            ([SCHEMA, CHILDREN], Item::Integer(width)) if width as u64 > MAX_COLUMNS as u64 => {
                let cause =
                    format!("it has more than the limit of {MAX_COLUMNS} columns; split it");
                return Err(Fault::refused(None, cause));
            }
            ([ENCRYPTION], _) => return Err(Fault::refused(None, "it is encrypted; decrypt it")),
            // The crate goes by a field's number alone, so a wrong type would hide what follows.
            ([SCHEMA | ROW_GROUPS], Item::List(_) | Item::Struct) => {}
            ([1 | 3] | [SCHEMA, ..=3 | 5..=9], Item::Integer(_)) => {}
            ([..=ROW_GROUPS] | [SCHEMA, ..=9], _) => {
                return Err(Fault::damaged("its metadata has a field of the wrong type"));
            }
            _ => {}
        }
        Ok(())
    })
}
