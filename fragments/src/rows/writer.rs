//! Spells canonical rows in the format that a user asks for.

use super::csv::{self, Field, Fields};
use super::flatten::Flattener;
use super::short::{Piece, append, find_near};
use super::{ConvertError, Format, Layout, RowFormat, cbor, json};

/// Converts canonical rows to a format. Parts of a dataset can be converted in parallel.
#[derive(Debug)]
pub struct RowWriter {
    layout: Layout,
    format: Format,
    objects: Objects,
    flattener: Flattener,
    spells_bytes: bool,
}

impl RowWriter {
    /// Refuses a conversion that would lose something whatever the rows are. For
    /// [`Format::Xlsx`] use [`XlsxWriter`](super::XlsxWriter).
    pub fn new(layout: &Layout, format: Format) -> Result<Self, ConvertError> {
        if layout.format == RowFormat::Bytes && format != Format::Bytes {
            return Err(ConvertError::no_rows(format));
        }
        if format == Format::Xlsx {
            return Err(ConvertError(
                "only `cullet export` writes xlsx, and only of a dataset; use csv here".to_owned(),
            ));
        }
        if format == Format::Parquet {
            let message = "parquet is written only from a dataset, and only by a build with the \
                           `parquet` feature; use csv";
            return Err(ConvertError(message.to_owned()));
        }
        let (objects, flattener) = (Objects::new(&layout.columns), Flattener::default());
        Ok(Self { layout: layout.clone(), format, objects, flattener, spells_bytes: false })
    }

    /// For a CBOR table, whose schema says which values are binary, so that hex loses nothing.
    pub(crate) fn with_bytes_in_hex(self, spells_bytes: bool) -> Self {
        Self { spells_bytes, ..self }
    }

    /// Whether the output is the stored body, byte for byte.
    pub(crate) fn is_identity(&self) -> bool {
        self.format == Format::Bytes || self.format == self.layout.format.into()
    }

    /// Whether the first call of [`rows`](Self::rows) must return before any other starts. That is
    /// so when JSON or CBOR rows become a table, whose columns are those of the first row.
    pub(crate) fn learns_from_first_row(&self) -> bool {
        self.layout.format != RowFormat::Csv && self.format.stored_as() == RowFormat::Csv
    }

    /// Appends what comes before the rows.
    pub fn begin(&self, out: &mut Vec<u8>) {
        match (self.layout.format, self.format) {
            _ if self.is_identity() => out.extend(self.layout.header()),
            (RowFormat::Csv, Format::Tsv) => {
                csv::write_record(self.layout.columns.iter().map(Some), b'\t', out);
            }
            (_, Format::Json) => out.push(b'['),
            _ => {}
        }
    }

    /// Appends whole rows, given without the header. `is_first` says that no row came before them.
    pub fn rows(&self, rows: &[u8], is_first: bool, out: &mut Vec<u8>) -> Result<(), ConvertError> {
        match self.layout.format {
            _ if self.is_identity() => out.extend_from_slice(rows),
            RowFormat::Csv => self.records(rows, is_first, out),
            RowFormat::Cbor => {
                let mut value = Vec::new();
                for (place, item) in cbor::items(rows).enumerate() {
                    value.clear();
                    if let Some(lost) =
                        cbor::json::write(item, &mut value).filter(|_| !self.spells_bytes)
                    {
                        // Workbooks and Parquet are made from CSV, which their user never sees.
                        let format = match self.format.stored_as() {
                            RowFormat::Csv => "a table",
                            _ => "JSON",
                        };
                        let message =
                            format!("a row holds {lost}, which {format} cannot; use cbor");
                        return Err(ConvertError(message));
                    }
                    self.value(&value, is_first && place == 0, out)?;
                }
            }
            _ => {
                let mut start = 0;
                for end in memchr::memchr_iter(b'\n', rows) {
                    self.value(&rows[start..end], is_first && start == 0, out)?;
                    start = end + 1;
                }
            }
        }
        Ok(())
    }

    /// Appends what comes after the rows.
    pub fn end(&self, out: &mut Vec<u8>) {
        if self.format == Format::Json {
            out.extend_from_slice(b"\n]\n");
        }
    }

    fn records(&self, rows: &[u8], mut is_first: bool, out: &mut Vec<u8>) {
        let (columns, mut fields) = (&self.layout.columns, Fields::new(rows));
        while !fields.is_done() && !columns.is_empty() {
            match self.format {
                Format::Tsv => {
                    let cells = fields.by_ref().take(columns.len()).map(Field::text);
                    csv::write_record(cells, b'\t', out);
                }
                Format::Cbor => {
                    cbor::write_head(cbor::MAP, columns.len() as u64, out);
                    for (name, field) in columns.iter().zip(&mut fields) {
                        cbor::write_text(name.as_bytes(), out);
                        match field.text() {
                            Some(text) => cbor::write_text(&text, out),
                            None => out.push(cbor::NULL),
                        }
                    }
                }
                _ => self.as_json(is_first, out, |out| self.objects.write(rows, &mut fields, out)),
            }
            is_first = false;
        }
    }

    fn value(&self, value: &[u8], is_first: bool, out: &mut Vec<u8>) -> Result<(), ConvertError> {
        match self.format {
            Format::Csv => self.flattener.write(value, is_first, b',', out),
            Format::Tsv => self.flattener.write(value, is_first, b'\t', out),
            Format::Cbor => cbor::json::read(value, out).map_err(ConvertError),
            _ => {
                self.as_json(is_first, out, |out| out.extend_from_slice(value));
                Ok(())
            }
        }
    }

    #[inline]
    fn as_json(&self, is_first: bool, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        if self.format == Format::Json {
            out.extend_from_slice(if is_first { b"\n" } else { b",\n" });
        }
        write(out);
        if self.format == Format::Ndjson {
            out.push(b'\n');
        }
    }
}

/// Writes a table's rows as JSON objects.
#[derive(Debug, Clone)]
pub(super) struct Objects {
    /// What comes before each column's value.
    prefixes: Vec<Piece>,
}

impl Objects {
    pub fn new(columns: &[String]) -> Self {
        let prefix = |(place, name): (usize, &String)| {
            let mut prefix = vec![if place == 0 { b'{' } else { b',' }];
            json::write_string(name.as_bytes(), &mut prefix);
            prefix.push(b':');
            Piece::new(prefix)
        };
        Self { prefixes: columns.iter().enumerate().map(prefix).collect() }
    }

    /// Appends the next row of `fields`, which reads `rows`.
    pub fn write(&self, rows: &[u8], fields: &mut Fields<'_>, out: &mut Vec<u8>) {
        if self.prefixes.is_empty() {
            fields.next();
            out.push(b'{');
        }
        for prefix in &self.prefixes {
            let (start, end) = fields.next_span();
            // A field in quotes fails this test at its first byte.
            let is_plain = start < end && find_near(&rows[..end], start, json::must_escape) == end;
            append(out, prefix.len() + (end - start) + 2, |out| {
                out.put(prefix);
                if is_plain {
                    out.push(b'"');
                    out.copy(rows, start, end);
                    out.push(b'"');
                }
            });
            if !is_plain {
                match Field(&rows[start..end]).text() {
                    Some(text) => json::write_string(&text, out),
                    None => out.extend_from_slice(b"null"),
                }
            }
        }
        out.push(b'}');
    }
}
