//! Parquet's place among the formats. Its decoder is heavy, so another crate supplies it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::error::Fault;
use super::input::Source;
use super::{InputError, decode};
use crate::schema::Column;

/// What a build with no [`ParquetDecoder`] answers.
pub(super) const LEFT_OUT: &str =
    "this build has no Parquet support; use another format, or a build with the `parquet` feature";

/// Opens a Parquet file, which errors call by the given name.
pub type ParquetDecoder = fn(&str, File) -> Result<DecodedTable, InputError>;

/// A typed file as a table of text.
pub struct DecodedTable {
    /// Its columns and their types.
    pub columns: Vec<Column>,
    /// Its canonical rows, with no header. A refusal is an [`InputError`] inside the I/O error.
    pub rows: Box<dyn Read + Send>,
}

/// Replaces `source` with its rows. `file` is the same bytes, if they are a regular file.
pub(super) fn open(
    name: &str,
    source: &mut Source<'_>,
    file: Option<File>,
    folder: Option<&Path>,
    decoder: ParquetDecoder,
) -> Result<Vec<Column>, Fault> {
    let is_plain = source.starts_with(b"PAR1")?;
    let file = match file.filter(|_| is_plain) {
        Some(file) => file,
        None => spool(source, folder)?,
    };
    let table = decoder(name, file).map_err(io::Error::other)?;
    *source = Source::new(table.rows, None);
    Ok(table.columns)
}

/// Parquet is read from its end, so a stream is first copied to a file with no name.
fn spool(source: &mut Source<'_>, folder: Option<&Path>) -> Result<File, Fault> {
    decode::decompress(source)?;
    if !source.starts_with(b"PAR1")? {
        return Err(Fault::other(
            "this is not a Parquet file, or it is an encrypted one; check it, or give --format",
        ));
    }
    let mut file = folder.map_or_else(tempfile::tempfile, tempfile::tempfile_in)?;
    source.wrap(|mut stream| io::copy(&mut stream, &mut file).map(|_| stream))?;
    Ok(file)
}
