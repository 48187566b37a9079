//! A result as CSV, JSON Lines or a JSON array.

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use cullet_fragments::rows::{Layout, RowFormat};
use serde::de::IgnoredAny;

use super::Output;
use super::cells::{Meaning, columns};
use crate::sql::SqlError;

pub(crate) struct TextWriter {
    format: Output,
    /// What stands before each column's value in a row.
    prefixes: Vec<Vec<u8>>,
    /// At first it holds the opening, which goes out with the first rows.
    buffer: Vec<u8>,
    has_begun: bool,
}

impl TextWriter {
    pub fn new(schema: &Schema, format: Output) -> TextWriter {
        let names: Vec<_> = schema.fields.iter().map(|field| field.name().clone()).collect();
        let prefix = |(place, name): (usize, &String)| {
            let mut prefix = Vec::from_iter((place > 0).then_some(b','));
            if format != Output::Csv {
                Layout::write_json_string(name.as_bytes(), &mut prefix);
                prefix.push(b':');
            }
            prefix
        };
        let prefixes = names.iter().enumerate().map(prefix).collect();
        let buffer = match format {
            Output::Csv => Layout { format: RowFormat::Csv, columns: names }.header(),
            Output::Json => b"[".to_vec(),
            _ => Vec::new(),
        };
        TextWriter { format, prefixes, buffer, has_begun: false }
    }

    /// For CSV with no header.
    pub fn bare_csv(schema: &Schema) -> TextWriter {
        TextWriter { has_begun: true, ..TextWriter::new(schema, Output::Csv) }
    }

    pub fn rows(&mut self, batch: &RecordBatch) -> Result<&[u8], SqlError> {
        let (mut columns, out) = (columns(batch, false)?, &mut self.buffer);
        if self.has_begun {
            out.clear();
        }
        for row in 0..batch.num_rows() {
            out.extend_from_slice(match self.format {
                Output::Csv => b"",
                Output::Json if self.has_begun => b",\n{",
                Output::Json => b"\n{",
                _ => b"{",
            });
            self.has_begun = true;
            for (column, prefix) in columns.iter_mut().zip(&self.prefixes) {
                out.extend_from_slice(prefix);
                match (column.meaning, column.text(row)?) {
                    (meaning, text) if self.format != Output::Csv => write_json(meaning, text, out),
                    (Meaning::Literal | Meaning::Word, Some(text)) => out.extend_from_slice(text),
                    (_, Some(text)) => Layout::write_text(text, out),
                    (_, None) => {}
                }
            }
            out.extend_from_slice(match self.format {
                Output::Csv => b"\n",
                Output::Json => b"}",
                _ => b"}\n",
            });
        }
        Ok(if self.has_begun { out } else { &[] })
    }

    pub fn end(self) -> Vec<u8> {
        let closing: &[u8] = match self.format {
            Output::Json if self.has_begun => b"\n]\n",
            Output::Json => b"]\n",
            _ => b"",
        };
        [if self.has_begun { &[][..] } else { &self.buffer }, closing].concat()
    }
}

fn write_json(meaning: Meaning, text: Option<&[u8]>, out: &mut Vec<u8>) {
    match (meaning, text) {
        (_, None) => out.extend_from_slice(b"null"),
        (Meaning::Literal, Some(text)) if !matches!(text, b"NaN" | b"inf" | b"-inf") => {
            out.extend_from_slice(text);
        }
        // In valid JSON a line break can only be a space between values.
        (Meaning::Json, Some(text)) if serde_json::from_slice::<IgnoredAny>(text).is_ok() => {
            out.extend(text.iter().filter(|byte| !matches!(byte, b'\n' | b'\r')));
        }
        (_, Some(text)) => Layout::write_json_string(text, out),
    }
}
