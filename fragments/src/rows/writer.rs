//! Spells canonical rows in the format that a user asks for.

use super::csv::{self, Field, Fields};
use super::{ConvertError, Format, Layout, RowFormat, json};

/// Converts canonical rows to a format. It keeps no state, so parts can be converted in parallel.
#[derive(Debug, Clone)]
pub struct RowWriter {
    layout: Layout,
    format: Format,
    objects: Objects,
}

impl RowWriter {
    /// Refuses a conversion that would lose something whatever the rows are.
    pub fn new(layout: &Layout, format: Format) -> Result<Self, ConvertError> {
        match (layout.format, format.stored_as()) {
            (RowFormat::Bytes, RowFormat::Csv | RowFormat::Ndjson) => Err(ConvertError(format!(
                "the dataset holds opaque bytes, which have no rows to write as {format}; leave \
                 out --format"
            ))),
            (RowFormat::Ndjson, RowFormat::Csv) => Err(ConvertError(format!(
                "{format} would lose the types and nesting of JSON rows; use ndjson or json"
            ))),
            _ => {
                Ok(Self { layout: layout.clone(), format, objects: Objects::new(&layout.columns) })
            }
        }
    }

    /// Whether the output is the stored body, byte for byte.
    pub fn is_identity(&self) -> bool {
        self.format == Format::Bytes || self.format == self.layout.format.into()
    }

    /// Appends what comes before the rows.
    pub fn begin(&self, out: &mut Vec<u8>) {
        match self.format {
            _ if self.is_identity() => out.extend(self.layout.header()),
            Format::Tsv => csv::write_record(self.layout.columns.iter().map(Some), b'\t', out),
            Format::Json => out.push(b'['),
            _ => {}
        }
    }

    /// Appends whole rows, given without the header. `is_first` says that no row came before them.
    pub fn rows(&self, rows: &[u8], is_first: bool, out: &mut Vec<u8>) -> Result<(), ConvertError> {
        let mut fields = Fields::new(rows);
        let mut separator: &[u8] = if is_first { b"\n" } else { b",\n" };
        match (self.layout.format, self.format) {
            _ if self.is_identity() => out.extend_from_slice(rows),
            (RowFormat::Csv, Format::Tsv) => {
                while !fields.is_done() {
                    let cells = fields.by_ref().take(self.layout.columns.len().max(1));
                    csv::write_record(cells.map(Field::text), b'\t', out);
                }
            }
            (RowFormat::Csv, Format::Ndjson) => {
                while !fields.is_done() {
                    self.objects.write(rows, &mut fields, out);
                    out.push(b'\n');
                }
            }
            (RowFormat::Csv, _) => {
                while !fields.is_done() {
                    out.extend_from_slice(std::mem::replace(&mut separator, b",\n"));
                    self.objects.write(rows, &mut fields, out);
                }
            }
            _ => {
                let mut start = 0;
                for end in memchr::memchr_iter(b'\n', rows) {
                    out.extend_from_slice(std::mem::replace(&mut separator, b",\n"));
                    out.extend_from_slice(&rows[start..end]);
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
}

/// Writes a table's rows as JSON objects.
#[derive(Debug, Clone)]
pub(super) struct Objects {
    /// What comes before each column's value.
    prefixes: Vec<Vec<u8>>,
}

impl Objects {
    pub fn new(columns: &[String]) -> Self {
        let prefix = |(place, name): (usize, &String)| {
            let mut prefix = vec![if place == 0 { b'{' } else { b',' }];
            json::write_string(name.as_bytes(), &mut prefix);
            prefix.push(b':');
            prefix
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
            out.extend_from_slice(prefix);
            let (start, end) = fields.next_span();
            match Field(&rows[start..end]).text() {
                Some(text) => json::write_string(&text, out),
                None => out.extend_from_slice(b"null"),
            }
        }
        out.push(b'}');
    }
}
