//! Skims Thrift's compact encoding, so that sizes can be judged before the `parquet` crate
//! allocates by them. It keeps its own parser for these structures private.

use std::io::{self, Read};

use super::fault::{Fault, require};

const MAX_DEPTH: usize = 16;

/// A field's value, as far as it matters here.
#[derive(Clone, Copy)]
pub(super) enum Item<'b> {
    Integer(i64),
    /// The start of a string.
    Text(&'b [u8]),
    /// The length of a list, whose items follow under the same path.
    List(u64),
    /// The start of a structure.
    Struct,
    False,
    Other,
}

/// Is told each value, with the field numbers that lead to it.
pub(super) type Visit<'v> = &'v mut dyn FnMut(&[i64], Item<'_>) -> Result<(), Fault>;

/// Reads one structure.
pub(super) fn skim(input: &mut impl Read, visit: Visit<'_>) -> Result<(), Fault> {
    fields(input, &mut Vec::new(), visit)
}

fn byte(input: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    input.read_exact(&mut byte).map(|()| byte[0])
}

pub(super) fn varint(input: &mut impl Read) -> Result<u64, Fault> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = byte(input)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Fault::damaged("a number does not end"))
}

fn signed(input: &mut impl Read) -> Result<i64, Fault> {
    varint(input).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

pub(super) fn skip(input: &mut impl Read, count: u64) -> Result<(), Fault> {
    require(io::copy(&mut input.take(count), &mut io::sink())? == count, "a part ends early")
}

fn fields(input: &mut impl Read, path: &mut Vec<i64>, visit: Visit<'_>) -> Result<(), Fault> {
    require(path.len() < MAX_DEPTH, "its metadata is nested too deep")?;
    let mut number = 0;
    loop {
        let head = byte(input)?;
        if head == 0 {
            return Ok(());
        }
        number = if head < 16 { signed(input)? } else { number + i64::from(head >> 4) };
        require((0..i16::MAX.into()).contains(&number), "a field's number is out of range")?;
        path.push(number);
        match head & 15 {
            1 => visit(path, Item::Other)?,
            2 => visit(path, Item::False)?,
            9 => {
                let head = byte(input)?;
                let len = if head >> 4 == 15 { varint(input)? } else { (head >> 4).into() };
                visit(path, Item::List(len))?;
                (0..len).try_for_each(|_| value(input, head & 15, path, visit))?;
            }
            kind => value(input, kind, path, visit)?,
        }
        path.pop();
    }
}

fn value(
    input: &mut impl Read,
    kind: u8,
    path: &mut Vec<i64>,
    visit: Visit<'_>,
) -> Result<(), Fault> {
    match kind {
        1..=3 => skip(input, 1).and_then(|()| visit(path, Item::Other)),
        4..=6 => visit(path, Item::Integer(signed(input)?)),
        7 => skip(input, 8).and_then(|()| visit(path, Item::Other)),
        8 => {
            let (len, mut room) = (varint(input)?, [0; 256]);
            let start = &mut room[..len.min(256) as usize];
            input.read_exact(start)?;
            skip(input, len - start.len() as u64)?;
            visit(path, Item::Text(start))
        }
        12 => visit(path, Item::Struct).and_then(|()| fields(input, path, visit)),
        _ => Err(Fault::damaged("its metadata has a field of no known type")),
    }
}
