//! Records as size-prefixed FlatBuffers of the user's own schema.

use cullet_store::parallel::Stopped;

use super::bfbs::{Field, Integer, Object, Shape, Type, Types};
use super::decode::{self, Fault};
use super::wire::{Place, Table, WORD};
use super::{Op, PARTS, Parts, Record, RecordError};
use crate::rows::{Format, Input, InputError, Layout, MAX_ROW_BYTES, ReadOptions, RowReader};
use crate::schema::quoted;

/// The most bytes in a compiled FlatBuffers schema.
pub const MAX_BFBS_BYTES: usize = 4 << 20;

/// Defaults and shared offsets let a row outgrow its buffer: by this factor, plus [`SLACK`].
const MAX_GROWTH: usize = 256;
const SLACK: usize = 1 << 20;

/// Calls `each` on every record of `input`, in order, until one is bad or `each` fails.
///
/// `bfbs` is the compiled schema. Its root table has one field whose type is a table called
/// `Bloklinx`, and the other fields are the row.
pub fn read_flatbuffers<E>(
    input: Input<'_>,
    bfbs: &[u8],
    layout: &Layout,
    mut each: impl FnMut(Record) -> Result<(), E> + Send,
) -> Result<(), E>
where
    E: From<InputError> + From<RecordError> + From<Stopped> + Send,
{
    let types = load(bfbs).map_err(RecordError::Schema)?;
    let mut reader = Reader::new(&types, layout).map_err(RecordError::Schema)?;
    let name = input.name().to_owned();
    let refuse = |number, cause| RecordError::Buffer { input: name.clone(), number, cause };

    let options = ReadOptions { format: Some(Format::Bytes), ..Default::default() };
    let mut source = RowReader::open(input, &options, None)?;
    let (mut pending, mut number) = (Vec::new(), 1);
    while let Some(batch) = source.next_ready()? {
        pending.extend_from_slice(batch.bytes());
        let mut rest = pending.as_slice();
        while let Some(buffer) = take_buffer(&mut rest).map_err(|cause| refuse(number, cause))? {
            each(reader.record(buffer, number).map_err(|cause| refuse(number, cause))?)?;
            number += 1;
        }
        pending.drain(..pending.len() - rest.len());
    }
    if !pending.is_empty() {
        let cause = format!("the input ends inside it, so it is cut short, or {UNPREFIXED}");
        return Err(refuse(number, cause).into());
    }
    Ok(())
}

const UNPREFIXED: &str = "has no size before each buffer (flatc --size-prefixed)";

/// Takes the first buffer off `bytes`, once all of it is there.
fn take_buffer<'b>(bytes: &mut &'b [u8]) -> Result<Option<&'b [u8]>, String> {
    let Some((size, rest)) = bytes.split_first_chunk::<WORD>() else { return Ok(None) };
    let size = u32::from_le_bytes(*size) as usize;
    if size > MAX_ROW_BYTES {
        return Err(format!(
            "its size is given as {size} bytes, over the limit of {} MiB; \
             the input is not FlatBuffers, or {UNPREFIXED}",
            MAX_ROW_BYTES >> 20
        ));
    }
    let Some((buffer, rest)) = rest.split_at_checked(size) else { return Ok(None) };
    *bytes = rest;
    Ok(Some(buffer))
}

fn load(bfbs: &[u8]) -> Result<Types<'_>, String> {
    if bfbs.len() > MAX_BFBS_BYTES {
        return Err(format!("it is over the limit of {} MiB", MAX_BFBS_BYTES >> 20));
    }
    Types::parse(bfbs)
        .map_err(|cause| format!("{cause}; make it with `flatc --binary --schema FILE.fbs`"))
}

/// A Bloklinx as it was read: the op's code, the delta and the rest.
type Unchecked<'b> = (i128, Option<i128>, Parts<&'b [u8]>);

/// Turns buffers of one schema into records.
struct Reader<'a> {
    types: &'a Types<'a>,
    layout: &'a Layout,
    /// The root table's Bloklinx field, and its type.
    field: &'a Field<'a>,
    bloklinx: &'a Object<'a>,
    json: Vec<u8>,
}

impl<'a> Reader<'a> {
    fn new(types: &'a Types<'a>, layout: &'a Layout) -> Result<Self, String> {
        let candidates = types.root.fields.iter().filter_map(|field| {
            let Type::Object(index) = field.kind else { return None };
            let object = types.object(index).ok()?;
            let is_named = object.name.rsplit('.').next() == Some("Bloklinx");
            (is_named && field.shape == Shape::One && !field.deprecated).then_some((field, object))
        });
        let candidates: Vec<_> = candidates.collect();
        let [(field, bloklinx)] = candidates[..] else {
            return Err(format!(
                "its root table {} has {} fields of the type Bloklinx; \
                 include bloklinx.fbs and give it exactly one",
                quoted(types.root.name),
                candidates.len()
            ));
        };
        check_bloklinx(types, bloklinx)
            .map_err(|cause| format!("{cause}; declare Bloklinx as bloklinx.fbs does"))?;
        Ok(Reader { types, layout, field, bloklinx, json: Vec::new() })
    }

    fn record(&mut self, buffer: &[u8], number: u64) -> Result<Record, String> {
        let identifier = self.types.identifier;
        if !buffer.get(WORD..).unwrap_or_default().starts_with(identifier) {
            return Err(format!(
                "it lacks the schema's file_identifier {}; the input was made with another \
                 schema, or {UNPREFIXED}",
                quoted(&String::from_utf8_lossy(identifier))
            ));
        }
        let found = self.find_bloklinx(buffer).map_err(|fault| match number {
            1 => format!("{fault}, or {UNPREFIXED}"),
            _ => fault.to_string(),
        })?;
        let (root, Some(bloklinx)) = found else {
            return Err(format!("field {} is absent, so it has no op", quoted(self.field.name)));
        };
        let (code, delta, mut parts) = self.parts(bloklinx).map_err(|fault| fault.to_string())?;
        let op = Op::from_code(code)
            .ok_or_else(|| format!("op {code} is not known; give {}", Op::CHOICES))?;
        parts.delta = delta.map(u64::try_from).transpose().map_err(|_| "delta is negative")?;
        let mut record = parts.into_record(number, op)?;

        self.json.clear();
        let limit =
            buffer.len().saturating_mul(MAX_GROWTH).saturating_add(SLACK).min(MAX_ROW_BYTES);
        // A NOOP's row is read too, since damage can make any record look like one.
        decode::write_row(self.types, root, self.field.id, limit, &mut self.json)
            .map_err(|fault| fault.to_string())?;
        if op != Op::Noop {
            self.layout.from_json(&String::from_utf8_lossy(&self.json), &mut record.row)?;
        }
        Ok(record)
    }

    fn find_bloklinx<'b>(&self, buffer: &'b [u8]) -> Result<(Table<'b>, Option<Table<'b>>), Fault> {
        let root = Place::root(buffer)?;
        Ok((root, root.target(self.field.id)?.map(Place::table).transpose()?))
    }

    fn parts<'b>(&self, table: Table<'b>) -> Result<Unchecked<'b>, Fault> {
        decode::require_known_fields(self.bloklinx, table)?;
        let (mut code, mut delta, mut parts) = (0, None, Parts::<&[u8]>::default());
        for field in self.bloklinx.fields.iter().filter(|field| !field.deprecated) {
            if let Some(bytes) = parts.bytes_named(field.name) {
                *bytes = table.target(field.id)?.map_or(Ok(&[][..]), Place::bytes)?;
            } else if let Type::Integer(integer) = field.kind {
                let place = table.field(field.id, integer.width)?;
                let value = place.map(|place| integer.read(place)).transpose()?;
                match field.name {
                    "op" => code = value.unwrap_or(integer.widen(field.default_integer)),
                    _ => delta = value,
                }
            }
        }
        Ok((code, delta, parts))
    }
}

/// Refuses a user's own declaration of the table if it would be misread.
fn check_bloklinx(types: &Types<'_>, table: &Object<'_>) -> Result<(), String> {
    let fields = || table.fields.iter().filter(|field| !field.deprecated);
    if table.size.is_some() || !fields().any(|field| field.name == "op") {
        return Err("Bloklinx is not a table with an op".into());
    }
    for field in fields() {
        let name = quoted(field.name);
        let holds_bytes = Parts::<&[u8]>::default().bytes_named(field.name).is_some();
        match (field.name, field.shape, field.kind) {
            (_, Shape::Vector, Type::Integer(Integer { width: 1, .. })) if holds_bytes => {}
            ("sid", Shape::One, Type::String) | ("delta", Shape::One, Type::Integer(_)) => {}
            ("op", Shape::One, Type::Integer(integer)) => check_codes(types, integer)?,
            (other, ..) if holds_bytes || matches!(other, "op" | "delta") => {
                return Err(format!("the field {name} of Bloklinx has the wrong type"));
            }
            _ => return Err(format!("Bloklinx has a field {name}, but may only have {PARTS}")),
        }
    }
    Ok(())
}

fn check_codes(types: &Types<'_>, op: Integer) -> Result<(), String> {
    for variant in op.names.map_or(&[][..], |names| types.variants(names)) {
        let code = op.widen(variant.bits);
        if let Some(op) = Op::from_name(variant.name).filter(|op| *op as i128 != code) {
            return Err(format!("it numbers {op} {code}, not {}", op as i8));
        }
    }
    Ok(())
}
