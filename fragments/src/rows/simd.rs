//! Sixty-four bytes at a time, as bit masks, on the widest instructions that this processor has.

use wide::u8x16;

/// A block of 64 bytes in vector registers. Bit `i` of a mask stands for byte `i`.
pub(super) trait Block: Copy {
    fn load(bytes: &[u8; 64]) -> Self;

    fn find(self, byte: u8) -> u64;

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
fn padded<const N: usize>(rest: &[u8]) -> [u8; N] {
    let mut block = [0; N];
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
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    //! The block types are private, so their methods run only below `run_avx2` and `run_avx512`.

    use std::arch::x86_64::*;

    use super::{Block, Kernel};

    pub fn has_avx2() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt")
            && is_x86_feature_detected!("pclmulqdq")
    }

    pub fn has_avx512() -> bool {
        has_avx2() && is_x86_feature_detected!("avx512bw")
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt,pclmulqdq")]
    pub fn run_avx2<K: Kernel>(kernel: K) -> K::Output {
        kernel.run::<Avx2>()
    }

    #[target_feature(enable = "avx512bw,avx2,bmi1,bmi2,lzcnt,popcnt,pclmulqdq")]
    pub fn run_avx512<K: Kernel>(kernel: K) -> K::Output {
        kernel.run::<Avx512>()
    }

    #[derive(Clone, Copy)]
    struct Avx2(__m256i, __m256i);

    impl Block for Avx2 {
        #[inline(always)]
        fn load(bytes: &[u8; 64]) -> Self {
            let halves = bytes.as_ptr().cast::<__m256i>();
            // SAFETY: AVX2 was detected, and the two unaligned loads cover exactly `bytes`.
            unsafe { Self(_mm256_loadu_si256(halves), _mm256_loadu_si256(halves.add(1))) }
        }

        #[inline(always)]
        fn find(self, byte: u8) -> u64 {
            // SAFETY: AVX2 was detected.
            unsafe {
                let wanted = _mm256_set1_epi8(byte as i8);
                let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(self.0, wanted)) as u32;
                let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(self.1, wanted)) as u32;
                u64::from(low) | u64::from(high) << 32
            }
        }

        #[inline(always)]
        fn prefix_xor(mask: u64) -> u64 {
            // SAFETY: PCLMULQDQ was detected.
            unsafe {
                let mask = _mm_cvtsi64_si128(mask as i64);
                _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(mask, _mm_set1_epi8(-1))) as u64
            }
        }
    }

    #[derive(Clone, Copy)]
    struct Avx512(__m512i);

    impl Block for Avx512 {
        #[inline(always)]
        fn load(bytes: &[u8; 64]) -> Self {
            // SAFETY: AVX-512 was detected, and the unaligned load covers exactly `bytes`.
            unsafe { Self(_mm512_loadu_si512(bytes.as_ptr().cast())) }
        }

        #[inline(always)]
        fn find(self, byte: u8) -> u64 {
            // SAFETY: AVX-512BW was detected.
            unsafe { _mm512_cmpeq_epi8_mask(self.0, _mm512_set1_epi8(byte as i8)) }
        }

        #[inline(always)]
        fn prefix_xor(mask: u64) -> u64 {
            Avx2::prefix_xor(mask)
        }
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

#[inline(always)]
pub(super) fn equal(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(byte))
}

/// The first place at or after `at` that `matches` marks, or the end of `bytes`. It is for
/// matches that are a few bytes away, where a call to `memchr` would cost more than the search.
#[inline(always)]
pub(super) fn find_near(bytes: &[u8], mut at: usize, matches: impl Fn(u8x16) -> u8x16) -> usize {
    while let Some(next) = bytes.get(at..).and_then(<[u8]>::first_chunk::<16>) {
        let mask = matches((*next).into()).to_bitmask();
        if mask != 0 {
            return at + mask.trailing_zeros() as usize;
        }
        at += 16;
    }
    let Some(left) = bytes.len().checked_sub(at) else { return bytes.len() };
    let mask = match bytes.last_chunk::<16>() {
        Some(last) => matches((*last).into()).to_bitmask() >> (16 - left),
        None => matches(padded::<16>(&bytes[at..]).into()).to_bitmask(),
    };
    at + left.min(mask.trailing_zeros() as usize)
}

/// Appends `bytes[start..end]`. A short run is copied at a fixed width, which needs no call.
#[inline(always)]
pub(super) fn append(out: &mut Vec<u8>, bytes: &[u8], start: usize, end: usize) {
    match bytes[start..].first_chunk::<32>() {
        Some(wide) if end - start <= 32 => {
            let len = out.len() + (end - start);
            out.extend_from_slice(wide);
            out.truncate(len);
        }
        _ => out.extend_from_slice(&bytes[start..end]),
    }
}
