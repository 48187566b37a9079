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
    options: &ReadOptions,
    layout: &Layout,
    each: impl FnMut(Record) -> Result<(), E> + Send,
) -> Result<(), E>
where
    E: From<InputError> + From<RecordError> + From<Stopped> + Send,
{
    let name = input.name().to_owned();
    let is_document = options.format.or(Format::from_path(Path::new(&name))) == Some(Format::Json);
    let format =
        if is_document || options.pointer.is_some() { Format::Json } else { Format::Ndjson };
    let options = ReadOptions { format: Some(format), ..options.clone() };
    let each = Mutex::new(each);
    let refuse = |line, cause| RecordError::Line { input: name.clone(), line, cause };
    let read = RowReader::open(input, &options, None).map_err(Stop::Input).and_then(|reader| {
        reader.for_each(|batch, turn| {
            let parsed = batch.lines().enumerate().map(|(i, line)| {
                parse(batch.row(i), line, layout).map_err(|cause| refuse(line, cause))
            });
            let parsed: Vec<_> = parsed.collect();
            let given = turn.in_order(&each, |each| parsed.into_iter().try_for_each(|r| each(r?)));
            given.map_err(Stop::Other)
        })
    });
    match read {
        Ok(_) => Ok(()),
        Err(Stop::Other(error)) => Err(error),
        Err(Stop::Input(error)) => match error.line().zip(without_excerpt(&error)) {
            Some((line, cause)) => Err(refuse(line, cause).into()),
            None => Err(error.into()),
        },
    }
}

/// Keeps the reader's errors apart from the caller's.
enum Stop<E> {
    Input(InputError),
    Other(E),
}

impl<E> From<InputError> for Stop<E> {
    fn from(error: InputError) -> Self {
        Stop::Input(error)
    }
}

impl<E: From<Stopped>> From<Stopped> for Stop<E> {
    fn from(stopped: Stopped) -> Self {
        Stop::Other(stopped.into())
    }
}

/// The cause of a syntax error without the text that it quotes, which could be part of a `sid`.
fn without_excerpt(error: &InputError) -> Option<String> {
    let message = error.to_string();
    let (cause, rest) = message[message.find("invalid JSON")?..].split_once(", found \"")?;
    let next_step = rest.rsplit_once("\"; ").map_or("correct it", |(_, step)| step);
    Some(format!("{cause}; {next_step}"))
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
