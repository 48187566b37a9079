//! Sixty-four bytes at a time, as bit masks, on the widest instructions that this processor has.

#[cfg(target_arch = "x86_64")]
mod x86;

use wide::u8x16;

use super::short::{self, equal};

/// A block of 64 bytes in vector registers. Bit `i` of a mask stands for byte `i`.
pub(super) trait Block: Copy {
    fn load(bytes: &[u8; 64]) -> Self;

    fn find(self, byte: u8) -> u64;

    fn to_array(self) -> [u8; 64];

    /// This block with `byte` in the places of `mask`.
    #[inline(always)]
    fn replace(self, mut mask: u64, byte: u8) -> Self {
        if mask == 0 {
            return self;
        }
        let mut bytes = self.to_array();
        while mask != 0 {
            bytes[mask.trailing_zeros() as usize] = byte;
            mask &= mask - 1;
        }
        Self::load(&bytes)
    }

    /// Appends the bytes in the places of `mask`.
    #[inline(always)]
    fn append(self, mut mask: u64, out: &mut Vec<u8>) {
        let mut bytes = [0; 128];
        bytes[..64].copy_from_slice(&self.to_array());
        short::append(out, 64, |out| {
            while mask != 0 {
                let start = mask.trailing_zeros();
                // Adding the lowest bit clears its run of ones, and sets the bit after it.
                let carried = mask.wrapping_add(1 << start);
                out.copy(&bytes, start as usize, carried.trailing_zeros() as usize);
                mask &= carried;
            }
        });
    }

    /// Bit `i` of the result is the parity of bits `0..=i`.
    #[inline(always)]
    fn prefix_xor(mut mask: u64) -> u64 {
        for shift in [1, 2, 4, 8, 16, 32] {
            mask ^= mask << shift;
        }
        mask
    }

    /// The block that starts at `at`, padded with zeros past the end of `bytes`.
    #[inline(always)]
    fn at(bytes: &[u8], at: usize) -> Self {
        let rest = &bytes[at..];
        match rest.first_chunk() {
            Some(whole) => Self::load(whole),
            None => Self::load(&padded(rest)),
        }
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u8; 64] {
    let mut block = [0; 64];
    block[..rest.len()].copy_from_slice(rest);
    block
}

/// A loop over blocks. `run` and all that it calls must be `#[inline(always)]`, so that they are
/// compiled with the instructions of the [`Level`] that runs them.
pub(super) trait Kernel {
    type Output;

    fn run<B: Block>(self) -> Self::Output;
}

/// A set of instructions that this processor is known to have.
#[derive(Debug, Clone, Copy)]
pub(super) struct Level(Width);

#[derive(Debug, Clone, Copy)]
enum Width {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Level {
    /// Every level that runs here, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let widths = [
            #[cfg(target_arch = "x86_64")]
            x86::has_avx512().then_some(Width::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::has_avx2().then_some(Width::Avx2),
            Some(Width::Portable),
        ];
        widths.into_iter().flatten().map(Self)
    }

    pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self.0 {
            Width::Portable => kernel.run::<Portable>(),
            // SAFETY: only `available` makes a `Level`, after detecting its instructions.
            #[cfg(target_arch = "x86_64")]
            Width::Avx2 => unsafe { x86::run_avx2(kernel) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Width::Avx512 => unsafe { x86::run_avx512(kernel) },
        }
    }
}

/// Runs `kernel` at the fastest level.
pub(super) fn run<K: Kernel>(kernel: K) -> K::Output {
    Level::available().next().unwrap_or(Level(Width::Portable)).run(kernel)
}

#[derive(Clone, Copy)]
struct Portable([u8x16; 4]);

impl Block for Portable {
    #[inline(always)]
    fn load(bytes: &[u8; 64]) -> Self {
        let (parts, _) = bytes.as_chunks::<16>();
        Self([parts[0].into(), parts[1].into(), parts[2].into(), parts[3].into()])
    }

    #[inline(always)]
    fn find(self, byte: u8) -> u64 {
        let part = |i: usize| u64::from(equal(self.0[i], byte).to_bitmask()) << (16 * i);
        part(0) | part(1) | part(2) | part(3)
    }

    #[inline(always)]
    fn to_array(self) -> [u8; 64] {
        bytemuck::cast(self.0)
    }
}

/// The mask of the bytes that follow those of `mask`. `carry` passes the last one to the next block.
#[inline(always)]
pub(super) fn after(mask: u64, carry: &mut u64) -> u64 {
    let shifted = mask << 1 | *carry;
    *carry = mask >> 63;
    shifted
}

/// `a + b`, as one step of an addition that runs across blocks.
#[inline(always)]
pub(super) fn add(a: u64, b: u64, carry: &mut bool) -> u64 {
    let sum;
    (sum, *carry) = a.carrying_add(b, *carry);
    sum
}

/// All ones if the last bit of `mask` is set, else zero.
#[inline(always)]
pub(super) fn spread_last(mask: u64) -> u64 {
    ((mask as i64) >> 63) as u64
}
