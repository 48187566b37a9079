//! What makes two rows, or two keys, the same. Hashes of these bytes are stored, so they are fixed.

use std::cell::RefCell;

use super::cells::without_line_end;
use super::csv::{Field, Fields, span_of};
use super::error::{listed, quoted};
use super::json::{self, Value};
use super::short::{Piece, append};
use super::{Layout, MAX_NESTING, RowFormat, cbor};

/// Appends what `write` appends, after its length as an unsigned LEB128 number.
#[inline(always)]
fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let at = out.len();
    out.push(0);
    write(out);
    match out.len() - at - 1 {
        len @ ..0x80 => out[at] = len as u8,
        len => widen_length(out, at, len),
    }
}

#[inline(never)]
fn widen_length(out: &mut Vec<u8>, at: usize, len: usize) {
    let mut buffer = unsigned_varint::encode::usize_buffer();
    out.splice(at..=at, unsigned_varint::encode::usize(len, &mut buffer).iter().copied());
}

/// Appends the length and the text of the field at `start..end` of `row`.
#[inline(always)]
fn write_field(row: &[u8], (start, end): (usize, usize), out: &mut Vec<u8>) {
    if end - start < 0x80 && row.get(start) != Some(&b'"') {
        append(out, 0x80, |out| {
            out.push((end - start) as u8);
            out.copy(row, start, end);
        });
    } else {
        with_length(out, |out| Field(&row[start..end]).write_text(out));
    }
}

thread_local! {
    /// Where the parts of a row lie. It is kept from row to row, to spare an allocation.
    static SPANS: RefCell<Vec<(usize, usize)>> = const { RefCell::new(Vec::new()) };
}

/// Writes the form of a row that ignores the order of columns and of members, and a table's nulls.
///
/// A value is `n` (null); `s`, a length and text; `l`, a length and a number or boolean as it is
/// spelled; `[`, values, `]`; or `{`, pairs of a name (as a string) and a value, `}`. Pairs are in
/// the byte order of their names. A table's row is an object of its cells that are not null.
/// A CBOR row is itself, with the entries of each map in the byte order of their encoded keys.
#[derive(Debug, Clone)]
pub struct RowForm {
    format: RowFormat,
    /// In the order of their names: each column's place, and what comes before its text.
    columns: Vec<(usize, Piece)>,
}

impl RowForm {
    /// Prepares for rows of `layout`.
    pub fn new(layout: &Layout) -> Self {
        let mut names: Vec<_> = layout.columns.iter().zip(0..).collect();
        names.sort_unstable();
        let columns = names.into_iter().map(|(name, place)| {
            let mut prefix = vec![b's'];
            with_length(&mut prefix, |out| out.extend_from_slice(name.as_bytes()));
            prefix.push(b's');
            (place, Piece::new(prefix))
        });
        Self { format: layout.format, columns: columns.collect() }
    }

    /// Appends the form of one canonical row.
    pub fn write(&self, row: &[u8], out: &mut Vec<u8>) {
        match self.format {
            RowFormat::Csv => SPANS.with_borrow_mut(|spans| self.write_record(row, spans, out)),
            RowFormat::Ndjson => write_json_form(without_line_end(row), out),
            RowFormat::Cbor => cbor::write_sorted(row, 0, out),
            RowFormat::Bytes => out.extend_from_slice(row),
        }
    }

    fn write_record(&self, row: &[u8], spans: &mut Vec<(usize, usize)>, out: &mut Vec<u8>) {
        let mut fields = Fields::new(row);
        spans.resize(self.columns.len(), (0, 0));
        for span in spans.iter_mut() {
            *span = fields.next_span();
        }
        out.push(b'{');
        for (place, prefix) in &self.columns {
            let span = spans[*place];
            if span.0 < span.1 {
                append(out, prefix.len(), |out| out.put(prefix));
                write_field(row, span, out);
            }
        }
        out.push(b'}');
    }
}

pub(super) fn write_json_form(value: &[u8], out: &mut Vec<u8>) {
    write_value(value, 0, out);
}

fn write_value(value: &[u8], depth: usize, out: &mut Vec<u8>) {
    let write_string = |spelled, out: &mut Vec<u8>| {
        out.push(b's');
        with_length(out, |out| json::write_unescaped(spelled, out));
    };
    match Value::of(value) {
        Value::Null => out.push(b'n'),
        Value::String(spelled) => write_string(spelled, out),
        Value::Array(items) if depth < MAX_NESTING => {
            out.push(b'[');
            items.for_each(|item| write_value(item, depth + 1, out));
            out.push(b']');
        }
        Value::Object(members) if depth < MAX_NESTING => {
            let mut members: smallvec::SmallVec<[_; 32]> =
                members.map(|(name, value)| (json::unescaped(name), value)).collect();
            members.sort_unstable_by(|a, b| a.0.iter().cmp(b.0.iter()));
            out.push(b'{');
            for (name, value) in &members {
                out.push(b's');
                with_length(out, |out| out.extend_from_slice(name));
                write_value(value, depth + 1, out);
            }
            out.push(b'}');
        }
        _ => {
            out.push(b'l');
            with_length(out, |out| out.extend_from_slice(value));
        }
    }
}

/// Reads a row's key as a tuple: the exact text of each part, after its length in LEB128.
#[derive(Debug, Clone)]
pub struct KeyReader {
    format: RowFormat,
    parts: Vec<KeyPart>,
}

#[derive(Debug, Clone)]
struct KeyPart {
    name: String,
    /// The column's place in a table.
    place: usize,
    /// The member's name as a JSON row spells it, with its quotes.
    spelled: Vec<u8>,
}

impl KeyReader {
    /// Prepares to read the columns or top-level members that `key` names.
    pub fn new(layout: &Layout, key: &[String]) -> Result<Self, String> {
        let part = |(i, name): (usize, &String)| {
            let place = match layout.format {
                RowFormat::Bytes => return Err("opaque bytes have no rows, so no key".to_owned()),
                _ if key[..i].contains(name) => {
                    return Err(format!("the key names column {} twice", quoted(name)));
                }
                RowFormat::Csv => {
                    layout.columns.iter().position(|c| c == name).ok_or_else(|| {
                        let (name, known) = (quoted(name), listed(&layout.columns));
                        let has_comma = layout.columns.iter().any(|column| column.contains(','));
                        let hint = if has_comma {
                            r#"; name one that holds a comma as '"a,b"'"#
                        } else {
                            ""
                        };
                        format!("the key names column {name}, but the columns are {known}{hint}")
                    })?
                }
                _ => 0,
            };
            let mut spelled = Vec::new();
            json::write_string(name.as_bytes(), &mut spelled);
            Ok(KeyPart { name: name.clone(), place, spelled })
        };
        let parts = key.iter().enumerate().map(part).collect::<Result<_, _>>()?;
        Ok(Self { format: layout.format, parts })
    }

    /// Appends the key of one canonical row. After an error `out` is as it was.
    #[inline]
    pub fn write(&self, row: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let len = out.len();
        for part in &self.parts {
            let written = match self.format {
                RowFormat::Csv => part.write_field(row, out),
                RowFormat::Cbor => part.write_entry(row, out),
                _ => part.write_member(without_line_end(row), out),
            };
            if let Err(problem) = written {
                out.truncate(len);
                return Err(format!("key column {} {problem}", quoted(&part.name)));
            }
        }
        Ok(())
    }

    /// Appends the key whose parts have this text.
    pub(crate) fn tuple(parts: &[impl AsRef<str>], out: &mut Vec<u8>) {
        for part in parts {
            with_length(out, |out| out.extend_from_slice(part.as_ref().as_bytes()));
        }
    }

    /// The text of each part of a key.
    pub fn describe(mut tuple: &[u8]) -> Vec<String> {
        let next = || {
            let (len, rest) = unsigned_varint::decode::usize(tuple).ok()?;
            let part;
            (part, tuple) = rest.split_at_checked(len)?;
            Some(String::from_utf8_lossy(part).into_owned())
        };
        std::iter::from_fn(next).collect()
    }
}

impl KeyPart {
    const NO_VALUE: &str = "has no value; give every row a key";

    #[inline(always)]
    fn write_field(&self, row: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
        let span = span_of(row, self.place);
        if span.0 == span.1 {
            return Err(Self::NO_VALUE);
        }
        write_field(row, span, out);
        Ok(())
    }

    fn write_member(&self, row: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
        let Value::Object(mut members) = Value::of(row) else { return Err(Self::NO_VALUE) };
        let wanted = &self.spelled[1..self.spelled.len() - 1];
        Self::write_value(members.find(|(name, _)| *name == wanted).map(|(_, value)| value), out)
    }

    fn write_entry(&self, row: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
        let is_wanted = |key| cbor::content(key, cbor::TEXT) == Some(self.name.as_bytes());
        let entry = cbor::entries(row).and_then(|mut all| all.find(|(key, _)| is_wanted(key)));
        let (_, item) = entry.ok_or(Self::NO_VALUE)?;
        if let Some(text) = cbor::content(item, cbor::TEXT) {
            with_length(out, |out| out.extend_from_slice(text));
            return Ok(());
        }
        let mut json = Vec::new();
        cbor::json::write(item, &mut json);
        Self::write_value(Some(&json), out)
    }

    fn write_value(json: Option<&[u8]>, out: &mut Vec<u8>) -> Result<(), &'static str> {
        match json.map(Value::of) {
            None | Some(Value::Null) => return Err(Self::NO_VALUE),
            Some(Value::String(text)) => with_length(out, |out| json::write_unescaped(text, out)),
            Some(Value::Literal(text)) => with_length(out, |out| out.extend_from_slice(text)),
            Some(_) => return Err("holds an array or an object; a key is text or a number"),
        }
        Ok(())
    }
}
