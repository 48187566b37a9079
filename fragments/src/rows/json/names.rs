//! The member names of the objects that a parser is inside, kept to refuse a repeat.

use std::borrow::Cow;

use wide::u8x32;
use xxhash_rust::xxh3::xxh3_64;

use super::unescaped;

/// A member's name: its place between its quotes, and a hash of its text.
#[derive(Clone, Copy)]
pub(super) struct Name {
    hash: u32,
    pub start: u32,
    pub end: u32,
}

impl Name {
    pub fn text(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        unescaped(&bytes[self.start as usize..self.end as usize])
    }
}

/// The name that one place among the open names had last time.
#[derive(Clone, Copy)]
struct Slot {
    name: Name,
    /// Its length with both quotes, or zero if it is never to be expected.
    len: u32,
}

/// A name that is expected is compared in one step, so a longer one never matches.
const WINDOW: usize = 32;

/// Rows tend to have the same names in the same order, which both shortcuts here rely on.
#[derive(Default)]
pub(super) struct Names {
    slots: Vec<Slot>,
    /// How many of `slots` belong to open objects.
    pub open: usize,
    /// For a few kinds of object, the last list of hashes that was found to have no repeat.
    distinct: [Vec<u32>; 8],
}

impl Names {
    /// Notes the name whose quote is at `at`, if it is the one that came next last time.
    #[inline(always)]
    pub fn push_expected(&mut self, bytes: &[u8], at: usize) -> Option<Name> {
        let slot = self.slots.get_mut(self.open)?;
        let window =
            |at: usize| bytes.get(at..)?.first_chunk::<WINDOW>().map(|it| u8x32::from_array(*it));
        let same = window(at)?.simd_eq(window(slot.name.start as usize - 1)?).to_bitmask();
        if slot.len == 0 || same.trailing_ones() < slot.len {
            return None;
        }
        (slot.name.start, slot.name.end) = (at as u32 + 1, at as u32 + slot.len - 1);
        self.open += 1;
        Some(slot.name)
    }

    /// Notes the name that lies at `at..past` with its quotes.
    pub fn push(&mut self, bytes: &[u8], at: usize, past: usize, has_escape: bool) -> Name {
        let spelled = &bytes[at + 1..past - 1];
        let hash = xxh3_64(&if has_escape { unescaped(spelled) } else { spelled.into() }) as u32;
        let name = Name { hash, start: at as u32 + 1, end: past as u32 - 1 };
        // An escape may have to be respelled each time.
        let slot = Slot { name, len: if has_escape { 0 } else { (past - at) as u32 } };
        match self.slots.get_mut(self.open) {
            Some(old) => *old = slot,
            None => self.slots.push(slot),
        }
        self.open += 1;
        name
    }

    /// Ends the object whose names start at `first`, or gives a name that it repeats.
    #[inline(always)]
    pub fn close(&mut self, bytes: &[u8], first: usize) -> Result<(), Name> {
        let slots = &self.slots[first..self.open];
        self.open = first;
        let kind = slots.first().map_or(0, |slot| slot.name.hash as usize + slots.len());
        let distinct = &mut self.distinct[kind % 8];
        if slots.iter().map(|slot| &slot.name.hash).eq(distinct.iter()) {
            return Ok(());
        }
        find_repeat(bytes, slots, distinct)
    }
}

fn find_repeat(bytes: &[u8], slots: &[Slot], distinct: &mut Vec<u32>) -> Result<(), Name> {
    let order =
        |a: &Name, b: &Name| a.hash.cmp(&b.hash).then_with(|| a.text(bytes).cmp(&b.text(bytes)));
    let mut names: smallvec::SmallVec<[_; 32]> = slots.iter().map(|slot| slot.name).collect();
    names.sort_unstable_by(order);
    if names.is_sorted_by(|a, b| a.hash < b.hash) {
        distinct.clear();
        distinct.extend(slots.iter().map(|slot| slot.name.hash));
        return Ok(());
    }
    names.array_windows().find(|[a, b]| order(a, b).is_eq()).map_or(Ok(()), |[name, _]| Err(*name))
}
