//! Writes a result as a file, or for a terminal.

pub(crate) mod cbor_table;
mod cells;
mod table;
pub(crate) mod text;

use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use cullet_fragments::Error;
use cullet_fragments::rows::Format;
use datafusion::arrow::ipc::writer::StreamWriter;
use parquet::arrow::ArrowWriter;

use self::table::TableWriter;
use self::text::TextWriter;
use super::SqlError;
use crate::parquet::write::{append, failed, properties};

const ARROW_MEDIA_TYPE: &str = "application/vnd.apache.arrow.stream";

/// The format of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// Aligned columns for people, with control characters spelled out.
    Table,
    /// Canonical CSV, in which a null is a bare empty field.
    Csv,
    /// One JSON object a line.
    Ndjson,
    /// An array of JSON objects.
    Json,
    /// A Parquet file.
    Parquet,
    /// Arrow's IPC stream.
    Arrow,
}

impl Output {
    fn of_rows(format: Format) -> Option<Output> {
        match format {
            Format::Csv => Some(Output::Csv),
            Format::Ndjson => Some(Output::Ndjson),
            Format::Json => Some(Output::Json),
            Format::Parquet => Some(Output::Parquet),
            _ => None,
        }
    }

    /// The format that a file's extension stands for.
    pub fn from_path(path: &Path) -> Option<Output> {
        path.extension()?.to_str()?.parse().ok()
    }

    /// The format that a media type stands for. Parameters are ignored.
    pub fn from_media_type(media_type: &str) -> Option<Output> {
        let is_arrow = media_type.split(';').next()?.trim().eq_ignore_ascii_case(ARROW_MEDIA_TYPE);
        is_arrow
            .then_some(Output::Arrow)
            .or_else(|| Output::of_rows(Format::from_media_type(media_type)?))
    }

    /// Its `Content-Type`.
    pub fn content_type(self) -> &'static str {
        match self {
            Output::Table => "text/plain; charset=utf-8",
            Output::Csv => "text/csv; charset=utf-8",
            Output::Ndjson => Format::Ndjson.media_type(),
            Output::Json => Format::Json.media_type(),
            Output::Parquet => Format::Parquet.media_type(),
            Output::Arrow => ARROW_MEDIA_TYPE,
        }
    }
}

impl FromStr for Output {
    type Err = String;

    fn from_str(name: &str) -> Result<Output, String> {
        match name.to_ascii_lowercase().as_str() {
            "table" => Ok(Output::Table),
            "arrow" | "arrows" => Ok(Output::Arrow),
            other => other.parse().ok().and_then(Output::of_rows).ok_or_else(|| {
                format!("{name:?} is not a format of results; use table, csv, ndjson, json, parquet or arrow")
            }),
        }
    }
}

/// Writes the batches of one result as a whole file.
pub struct ResultWriter<W: Write + Send>(Writer<W>);

enum Writer<W: Write + Send> {
    Table(TableWriter, W),
    Text(TextWriter, W),
    Parquet(Box<ArrowWriter<W>>),
    Arrow(Box<StreamWriter<W>>),
}

impl<W: Write + Send> ResultWriter<W> {
    /// For the schema of a [`Query`](super::Query). In a text format nothing is written before
    /// the first batch, so that a query which fails at once prints nothing.
    pub fn new(schema: SchemaRef, format: Output, out: W) -> Result<Self, SqlError> {
        Ok(ResultWriter(match format {
            Output::Table => Writer::Table(TableWriter::new(&schema), out),
            Output::Parquet => {
                let writer = ArrowWriter::try_new(out, schema, Some(properties().build()));
                Writer::Parquet(Box::new(writer.map_err(failed)?))
            }
            Output::Arrow => Writer::Arrow(Box::new(StreamWriter::try_new(out, &schema)?)),
            text => Writer::Text(TextWriter::new(&schema, text), out),
        }))
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), SqlError> {
        match &mut self.0 {
            Writer::Table(writer, out) => emit(&writer.rows(batch)?, out),
            Writer::Text(writer, out) => emit(writer.rows(batch)?, out),
            Writer::Parquet(writer) => Ok(append(writer, batch)?),
            Writer::Arrow(writer) => Ok(writer.write(batch)?),
        }
    }

    /// Passes on the rows so far, and lends what they went to. Parquet is of use only when whole.
    pub fn flush(&mut self) -> Result<&mut W, SqlError> {
        let out = match &mut self.0 {
            Writer::Table(writer, out) => emit(writer.release().as_bytes(), out).map(|()| out)?,
            Writer::Text(_, out) => out,
            Writer::Parquet(writer) => writer.inner_mut(),
            Writer::Arrow(writer) => writer.get_mut(),
        };
        out.flush().map_err(Error::Output)?;
        Ok(out)
    }

    /// Ends the file.
    pub fn finish(self) -> Result<W, SqlError> {
        let mut out = match self.0 {
            Writer::Table(writer, mut out) => emit(&writer.end(), &mut out).map(|()| out)?,
            Writer::Text(writer, mut out) => emit(&writer.end(), &mut out).map(|()| out)?,
            Writer::Parquet(writer) => writer.into_inner().map_err(failed)?,
            Writer::Arrow(writer) => writer.into_inner()?,
        };
        out.flush().map_err(Error::Output)?;
        Ok(out)
    }
}

fn emit(bytes: &[u8], out: &mut impl Write) -> Result<(), SqlError> {
    Ok(out.write_all(bytes).map_err(Error::Output)?)
}
