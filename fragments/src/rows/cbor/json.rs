//! Converts canonical values between CBOR and JSON.

use super::{
    ARRAY, BYTES, FALSE, Head, MAP, NEGATIVE, NULL, TAG, TEXT, TRUE, UNSIGNED, content, entries,
    insert_head, items, write_head, write_text,
};
use crate::rows::MAX_NESTING;
use crate::rows::json::{self, Value};

/// Appends an item as JSON, and names the first thing in it that JSON has no exact form for.
/// Such things get a stand-in: bytes in hex, a tag's content alone, and anything else as text.
pub(in crate::rows) fn write(item: &[u8], out: &mut Vec<u8>) -> Option<&'static str> {
    let mut lost = None;
    write_item(item, 0, &mut lost, out);
    lost
}

fn write_item(item: &[u8], depth: usize, lost: &mut Option<&'static str>, out: &mut Vec<u8>) {
    let mut rest = item;
    let head = Head::read(&mut rest).ok().filter(|_| depth <= MAX_NESTING);
    let Some(Head { major, argument: Some(argument) }) = head else {
        return out.extend_from_slice(b"null");
    };
    let mut stand_in = |what, text: &str| {
        lost.get_or_insert(what);
        json::write_string(text.as_bytes(), out);
    };
    match (major, item[0]) {
        (UNSIGNED, _) => out.extend(argument.to_string().as_bytes()),
        (NEGATIVE, _) => out.extend((-1 - i128::from(argument)).to_string().as_bytes()),
        (BYTES, _) => stand_in("a byte string", &hex::encode(rest)),
        (TEXT, _) => json::write_string(rest, out),
        (ARRAY, _) => {
            out.push(b'[');
            for (place, item) in items(rest).enumerate() {
                out.extend((place > 0).then_some(b','));
                write_item(item, depth + 1, lost, out);
            }
            out.push(b']');
        }
        (MAP, _) => {
            out.push(b'{');
            for (place, (key, value)) in entries(item).into_iter().flatten().enumerate() {
                out.extend((place > 0).then_some(b','));
                if content(key, TEXT).is_none() {
                    lost.get_or_insert("a key that is not text");
                }
                json::write_string(name(key).as_bytes(), out);
                out.push(b':');
                write_item(value, depth + 1, lost, out);
            }
            out.push(b'}');
        }
        (TAG, _) => {
            lost.get_or_insert("a tag");
            write_item(rest, depth + 1, lost, out);
        }
        (_, FALSE) => out.extend_from_slice(b"false"),
        (_, TRUE) => out.extend_from_slice(b"true"),
        (_, NULL) => out.extend_from_slice(b"null"),
        (_, first @ 0xf9..=0xfb) => {
            let float = match first {
                0xf9 => half::f16::from_bits(argument as u16).to_f64(),
                0xfa => f32::from_bits(argument as u32).into(),
                _ => f64::from_bits(argument),
            };
            match spell(float) {
                Some(literal) => out.extend(literal.as_bytes()),
                None => stand_in("a float that is not finite", &float.to_string()),
            }
        }
        _ => stand_in("an undefined or simple value", &format!("simple({argument})")),
    }
}

/// A map's key as a name: its text, an integer's digits, or else the item in hex.
pub(in crate::rows) fn name(key: &[u8]) -> String {
    match (content(key, TEXT), key.first().map(|first| first >> 5)) {
        (Some(text), _) => String::from_utf8_lossy(text).into_owned(),
        (None, Some(UNSIGNED | NEGATIVE)) => {
            let mut digits = Vec::new();
            write(key, &mut digits);
            String::from_utf8_lossy(&digits).into_owned()
        }
        _ => hex::encode(key),
    }
}

fn spell(float: f64) -> Option<String> {
    serde_json::Number::from_f64(float).map(|number| number.to_string())
}

/// Appends a canonical JSON value as CBOR. It refuses a number that would come back differently.
pub(in crate::rows) fn read(value: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    read_value(value, 0, out)
}

fn read_value(value: &[u8], depth: usize, out: &mut Vec<u8>) -> Result<(), String> {
    let (start, mut count) = (out.len(), 0);
    match Value::of(value) {
        _ if depth > MAX_NESTING => return Err("a value is nested too deeply".to_owned()),
        Value::Null => out.push(NULL),
        Value::Literal(b"true") => out.push(TRUE),
        Value::Literal(b"false") => out.push(FALSE),
        Value::Literal(number) => read_number(&String::from_utf8_lossy(number), out)?,
        Value::String(spelled) => write_text(&json::unescaped(spelled), out),
        Value::Array(items) => {
            for item in items {
                read_value(item, depth + 1, out)?;
                count += 1;
            }
            insert_head(ARRAY, count, start, out);
        }
        Value::Object(members) => {
            for (name, value) in members {
                write_text(&json::unescaped(name), out);
                read_value(value, depth + 1, out)?;
                count += 1;
            }
            insert_head(MAP, count, start, out);
        }
    }
    Ok(())
}

fn read_number(literal: &str, out: &mut Vec<u8>) -> Result<(), String> {
    let integer = literal.parse::<i128>().ok().filter(|_| literal != "-0").and_then(|integer| {
        let (major, argument) =
            if integer < 0 { (NEGATIVE, !integer) } else { (UNSIGNED, integer) };
        Some((major, u64::try_from(argument).ok()?))
    });
    if let Some((major, argument)) = integer {
        write_head(major, argument, out);
        return Ok(());
    }
    let float = literal.parse().ok().filter(|float| spell(*float).is_some_and(|it| it == literal));
    let float: f64 = float.ok_or_else(|| {
        format!("CBOR cannot keep the digits of the number {literal:.40}; use ndjson or json")
    })?;
    out.push(0xfb);
    out.extend(float.to_be_bytes());
    Ok(())
}
