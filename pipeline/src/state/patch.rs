//! Applies a JSON Patch at a bounded cost.

use cullet_fragments::schema::quoted;
use json_patch::jsonptr::Pointer;
use json_patch::{Patch, PatchErrorKind, PatchOperation as Operation};
use serde_json::Value;

use crate::event::content::{MAX_DEPTH, RESERVED_KEY};

const MAX_OPERATIONS: usize = 10_000;
/// About how many bytes one patch may copy, move and shift. Each `copy` can double a document.
const MAX_WORK: usize = 4 << 20;

pub(super) fn read(json: &[u8]) -> Result<Patch, String> {
    let items: Vec<Value> =
        serde_json::from_slice(json).map_err(|_| "the data is not a list of operations")?;
    if items.len() > MAX_OPERATIONS {
        return Err(format!("it has more than {MAX_OPERATIONS} operations"));
    }
    let read = |(place, item): (usize, Value)| {
        let operation = Some(item).filter(Value::is_object).map(serde_json::from_value);
        (operation.and_then(Result::ok))
            .ok_or_else(|| format!("operation {} is not one of RFC 6902", place + 1))
    };
    items.into_iter().enumerate().map(read).collect::<Result<_, _>>().map(Patch)
}

/// The document after every operation.
pub(super) fn apply(mut document: Value, patch: &Patch) -> Result<Value, String> {
    let mut left = MAX_WORK;
    for (place, operation) in patch.iter().enumerate() {
        apply_one(&mut document, operation, &mut left).map_err(|cause| {
            format!("operation {} at {} {cause}", place + 1, quoted(operation.path().as_str()))
        })?;
    }
    Ok(document)
}

fn apply_one(document: &mut Value, operation: &Operation, left: &mut usize) -> Result<(), String> {
    let path = operation.path();
    let (placed, from) = match operation {
        Operation::Add(add) => (Some(&add.value), None),
        Operation::Replace(replace) => (Some(&replace.value), None),
        Operation::Move(to) => (document.pointer(to.from.as_str()), Some(&*to.from)),
        Operation::Copy(to) => (document.pointer(to.from.as_str()), Some(&*to.from)),
        Operation::Remove(_) | Operation::Test(_) => (None, None),
    };
    let (bytes, depth) = placed.map_or((0, 0), measure);
    if path.count() + depth > MAX_DEPTH {
        return Err(format!("would nest the document more than {MAX_DEPTH} levels deep"));
    }
    if path.back().is_some_and(|name| name.encoded() == RESERVED_KEY) {
        return Err("uses a reserved key".into());
    }
    let work = from.map_or(0, |from| bytes + shifted(document, from)) + shifted(document, path);
    *left = left.checked_sub(work).ok_or("makes the patch copy or move too much")?;
    json_patch::patch_unsafe(document, std::slice::from_ref(operation)).map_err(|error| {
        match error.kind {
            PatchErrorKind::TestFailed => "finds another value than it tests for",
            PatchErrorKind::InvalidFromPointer => "takes from a place that does not exist",
            PatchErrorKind::CannotMoveInsideItself => "moves a value into itself",
            _ => "names a place that does not exist",
        }
        .into()
    })
}

/// The work of moving the items that follow `place`, if that is in an array.
fn shifted(document: &Value, place: &Pointer) -> usize {
    let following = || {
        let (parent, last) = place.split_back()?;
        let index: usize = last.encoded().parse().ok()?;
        document.pointer(parent.as_str())?.as_array()?.len().checked_sub(index)
    };
    following().unwrap_or_default() / 64
}

/// A value's size and depth. An object counts for more than its text, as it takes more memory.
fn measure(value: &Value) -> (usize, usize) {
    let add = |(bytes, depth): (usize, usize), (more, inner): (usize, usize)| {
        (bytes + more, depth.max(inner + 1))
    };
    match value {
        Value::String(text) => (4 + text.len(), 0),
        Value::Array(items) => items.iter().map(measure).fold((4, 1), add),
        Value::Object(members) => {
            let names = members.keys().map(String::len).sum::<usize>();
            members.values().map(measure).fold((48 + names, 1), add)
        }
        _ => (4, 0),
    }
}
