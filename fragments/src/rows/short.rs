//! Searches and copies of a few bytes, where a call to `memchr` or `memcpy` would cost more than
//! the work.

use std::mem::MaybeUninit;

use wide::u8x16;

#[inline(always)]
pub(super) fn equal(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(byte))
}

/// Bit `i` says whether `matches` marks byte `at + i`, for the next 16 bytes. Bits for places
/// past the end may be set only if `matches` marks NUL.
#[inline(always)]
pub(super) fn marks(bytes: &[u8], at: usize, matches: impl Fn(u8x16) -> u8x16) -> u32 {
    match bytes.len().checked_sub(16) {
        Some(last) => {
            let start = at.min(last);
            let window = bytes[start..].first_chunk::<16>().copied().unwrap_or_default();
            matches(window.into()).to_bitmask() >> (at - start).min(16)
        }
        None => matches(gather(bytes).to_le_bytes().into()).to_bitmask() >> at.min(16),
    }
}

/// Fewer than 16 bytes as a number, from loads that overlap.
#[inline]
fn gather(bytes: &[u8]) -> u128 {
    let len = bytes.len();
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(*first))
            | u128::from(u64::from_le_bytes(*last)) << (8 * (len - 8))
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from(u32::from_le_bytes(*first))
            | u64::from(u32::from_le_bytes(*last)) << (8 * (len - 4)))
            .into()
    } else {
        bytes.iter().rev().fold(0_u32, |word, byte| word << 8 | u32::from(*byte)).into()
    }
}

/// The first place at or after `at` that `matches` marks, or the end of `bytes`.
#[inline(always)]
pub(super) fn find_near(bytes: &[u8], mut at: usize, matches: impl Fn(u8x16) -> u8x16) -> usize {
    while let Some(next) = bytes.get(at..).and_then(<[u8]>::first_chunk::<16>) {
        let mask = matches((*next).into()).to_bitmask();
        if mask != 0 {
            return at + mask.trailing_zeros() as usize;
        }
        at += 16;
    }
    bytes.len().min(at + marks(bytes, at, matches).trailing_zeros() as usize)
}

/// Short runs are copied at this width, whatever their length.
const WIDE: usize = 32;

/// Writes at the end of a vector with its place kept in a register, as `Vec`'s methods cannot.
pub(super) struct Tail<'v> {
    room: &'v mut [MaybeUninit<u8>],
    /// Every byte of `room` before this one has been written.
    len: usize,
}

/// Lets `write` append at most `most` bytes to `out`.
#[inline(always)]
pub(super) fn append(out: &mut Vec<u8>, most: usize, write: impl FnOnce(&mut Tail<'_>)) {
    out.reserve(most + WIDE);
    let mut tail = Tail { room: out.spare_capacity_mut(), len: 0 };
    write(&mut tail);
    let len = tail.len;
    // SAFETY: `Tail` advances `len` only over bytes of the spare capacity that it has written.
    unsafe { out.set_len(out.len() + len) };
}

impl Tail<'_> {
    #[inline(always)]
    pub fn push(&mut self, byte: u8) {
        self.room[self.len].write(byte);
        self.len += 1;
    }

    /// Appends the first `count` of `bytes`. There must be room for all of them.
    #[inline(always)]
    pub fn push_some<const N: usize>(&mut self, bytes: [u8; N], count: usize) {
        let room = &mut self.room[self.len..][..N];
        // SAFETY: `room` is N bytes long, and an array of bytes needs no alignment. The safe
        // `write_copy_of_slice` is not inlined, and costs several times as much.
        unsafe { room.as_mut_ptr().cast::<[u8; N]>().write(bytes) };
        self.len += count.min(N);
    }

    /// Appends `bytes[start..end]`, which is fastest if `bytes` goes on for a while after it.
    #[inline(always)]
    pub fn copy(&mut self, bytes: &[u8], start: usize, end: usize) {
        match bytes[start..].first_chunk::<WIDE>() {
            Some(wide) if end - start <= WIDE => self.push_some(*wide, end - start),
            _ => {
                let run = &bytes[start..end];
                self.room[self.len..][..run.len()].write_copy_of_slice(run);
                self.len += run.len();
            }
        }
    }

    #[inline(always)]
    pub fn put(&mut self, piece: &Piece) {
        self.copy(&piece.0, 0, piece.0.len() - WIDE);
    }
}

/// Bytes that are written for every row, padded so that [`Tail`] copies them at its fixed width.
#[derive(Debug, Clone)]
pub(super) struct Piece(Vec<u8>);

impl Piece {
    pub fn new(mut bytes: Vec<u8>) -> Self {
        bytes.extend([0; WIDE]);
        Self(bytes)
    }

    pub fn len(&self) -> usize {
        self.0.len() - WIDE
    }
}
