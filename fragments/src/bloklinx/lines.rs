//! Records as JSON Lines.

use std::path::Path;

use cullet_store::parallel::Stopped;
use parking_lot::Mutex;
use serde::Serialize;

use super::{Op, PARTS, Parts, Record, RecordError, Session};
use crate::rows::{Cell, Format, Input, InputError, Layout, ReadOptions, RowReader};
use crate::schema::{JSON_ROWS, quoted};

const FORM: &str = r#"a record is {"row": {...}, "bloklinx": {"op": "Assert"}}"#;

/// Calls `each` on every record of `input`, in order, until one is bad or `each` fails.
pub fn read_json<E>(
    input: Input<'_>,
    layout: &Layout,
    each: impl FnMut(Record) -> Result<(), E> + Send,
) -> Result<(), E>
where
    E: From<InputError> + From<RecordError> + From<Stopped> + Send,
{
    let name = input.name().to_owned();
    let array = Format::from_path(Path::new(&name)).filter(|format| *format == Format::Json);
    let options = ReadOptions { format: array.or(Some(Format::Ndjson)), ..Default::default() };
    let each = Mutex::new(each);
    RowReader::open(input, &options, None)?.for_each(|batch, turn| {
        let parsed = batch.lines().enumerate().map(|(i, line)| {
            let refuse = |cause| RecordError::Line { input: name.clone(), line, cause };
            parse(batch.row(i), line, layout).map_err(refuse)
        });
        let parsed: Vec<_> = parsed.collect();
        turn.in_order(&each, |each| parsed.into_iter().try_for_each(|record| each(record?)))
    })?;
    Ok(())
}

fn parse(text: &[u8], line: u64, layout: &Layout) -> Result<Record, String> {
    let (mut row, mut bloklinx) = (None, None);
    for (name, value) in JSON_ROWS.cells(text) {
        match (&*name, value) {
            ("row", value) => row = Some(value),
            ("bloklinx", Cell::Json(json)) if json.starts_with('{') => bloklinx = Some(json),
            ("bloklinx", _) => return Err(format!("\"bloklinx\" is not an object; {FORM}")),
            _ if !text.starts_with(b"{") => return Err(format!("this is not an object; {FORM}")),
            (name, _) => return Err(format!("the member {} is not known; {FORM}", quoted(name))),
        }
    }
    let bloklinx = bloklinx.ok_or_else(|| format!("\"bloklinx\" is missing; {FORM}"))?;
    let mut record = parse_bloklinx(bloklinx, line)?;
    match (record.op, row) {
        (Op::Noop, _) => {}
        (op, None) | (op @ (Op::Assert | Op::PutAssert), Some(Cell::Null)) => {
            return Err(format!("{op} needs the whole row in \"row\""));
        }
        (_, Some(Cell::Json(json))) => layout.from_json(json, &mut record.row)?,
        (_, Some(other)) => layout.from_json(&spelled(&other), &mut record.row)?,
    }
    Ok(record)
}

fn parse_bloklinx(json: &str, line: u64) -> Result<Record, String> {
    let (mut op, mut parts) = (None, Parts::<Vec<u8>>::default());
    for (name, value) in JSON_ROWS.cells(json.as_bytes()) {
        let is_given = value != Cell::Null && value != Cell::Text("".into());
        match (&*name, parts.bytes_named(&name)) {
            ("op" | "delta", _) | (_, Some(_)) if !is_given => {}
            (_, Some(bytes)) => *bytes = from_hex(&name, &value)?,
            ("op", _) => op = Some(parse_op(&value)?),
            ("delta", _) => {
                let delta = if let Cell::Json(number) = value { number.parse().ok() } else { None };
                parts.delta = Some(delta.ok_or("delta must be a whole number, 0 or more")?);
            }
            (name, _) => {
                return Err(format!("\"bloklinx\" has no member {}; it has {PARTS}", quoted(name)));
            }
        }
    }
    parts.into_record(line, op.ok_or_else(|| format!("op is missing; give {}", Op::CHOICES))?)
}

fn parse_op(value: &Cell<'_>) -> Result<Op, String> {
    let (op, text) = match value {
        Cell::Text(name) => (Op::from_name(name), &**name),
        Cell::Json(code) if !code.starts_with(['{', '[']) => {
            (code.parse().ok().and_then(Op::from_code), *code)
        }
        _ => (None, "..."),
    };
    op.ok_or_else(|| format!("op {} is not known; give {}", quoted(text), Op::CHOICES))
}

/// The error leaves the value out, since a `sid` may be a credential.
fn from_hex(name: &str, value: &Cell<'_>) -> Result<Vec<u8>, String> {
    let bytes = if let Cell::Text(text) = value { hex::decode(&**text).ok() } else { None };
    bytes.ok_or_else(|| {
        format!(
            "{name} is not hex; give a string with two of 0-9 and a-f for each byte, \
             such as \"6a6f62\" for the text job"
        )
    })
}

fn spelled(value: &impl Serialize) -> String {
    // Only a map with keys that are not strings can fail to serialise.
    serde_json::to_string(value).unwrap_or_default()
}

#[derive(Serialize)]
struct Printed {
    op: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    etag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delta: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sid_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    provenance: Option<String>,
}

impl Record {
    /// Appends one line, with its LF, that [`read_json`] reads. A [`Session::Named`] is left out.
    pub fn write_json(&self, layout: &Layout, out: &mut Vec<u8>) {
        out.push(b'{');
        if !self.row.is_empty() {
            out.extend_from_slice(b"\"row\":");
            layout.to_json(&self.row, out);
            out.push(b',');
        }
        let bloklinx = Printed {
            op: self.op.name(),
            etag: self.etag.map(hex::encode),
            delta: self.delta,
            sid_hash: match &self.session {
                Some(Session::Hashed(hash)) => Some(hex::encode(hash)),
                Some(Session::Named(_)) | None => None,
            },
            provenance: self.provenance.map(hex::encode),
        };
        out.extend_from_slice(b"\"bloklinx\":");
        out.extend_from_slice(spelled(&bloklinx).as_bytes());
        out.extend_from_slice(b"}\n");
    }
}
