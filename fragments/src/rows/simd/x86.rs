//! Blocks in AVX2 and AVX-512 registers.
//!
//! The block types are private, so their methods run only below `run_avx2` and `run_avx512`.

use std::arch::x86_64::*;

use super::{Block, Kernel, short};

pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
        && is_x86_feature_detected!("pclmulqdq")
}

pub fn has_avx512() -> bool {
    has_avx2() && is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2")
}

#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt,pclmulqdq")]
pub fn run_avx2<K: Kernel>(kernel: K) -> K::Output {
    kernel.run::<Avx2>()
}

#[target_feature(enable = "avx512bw,avx512vbmi2,avx2,bmi1,bmi2,lzcnt,popcnt,pclmulqdq")]
pub fn run_avx512<K: Kernel>(kernel: K) -> K::Output {
    kernel.run::<Avx512>()
}

/// For each byte, the places of its set bits, one to a byte.
static SET_BITS: [i64; 256] = {
    let (mut table, mut byte) = ([0; 256], 1_usize);
    while byte < 256 {
        table[byte] = table[byte & (byte - 1)] << 8 | byte.trailing_zeros() as i64;
        byte += 1;
    }
    table
};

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
    fn to_array(self) -> [u8; 64] {
        bytemuck::cast([self.0, self.1])
    }

    #[inline(always)]
    fn replace(self, mask: u64, byte: u8) -> Self {
        const BYTE: i64 = 0x0101_0101_0101_0101;
        // SAFETY: AVX2 was detected.
        unsafe {
            // Each byte takes its byte of the mask, and then tests its own bit of that.
            let (mask, byte) = (_mm256_set1_epi64x(mask as i64), _mm256_set1_epi8(byte as i8));
            let bits = _mm256_set1_epi64x(0x8040_2010_0804_0201_u64 as i64);
            let picks = _mm256_setr_epi64x(0, BYTE, 2 * BYTE, 3 * BYTE);
            let low = _mm256_and_si256(_mm256_shuffle_epi8(mask, picks), bits);
            let picks = _mm256_setr_epi64x(4 * BYTE, 5 * BYTE, 6 * BYTE, 7 * BYTE);
            let high = _mm256_and_si256(_mm256_shuffle_epi8(mask, picks), bits);
            Self(
                _mm256_blendv_epi8(self.0, byte, _mm256_cmpeq_epi8(low, bits)),
                _mm256_blendv_epi8(self.1, byte, _mm256_cmpeq_epi8(high, bits)),
            )
        }
    }

    #[inline(always)]
    fn append(self, mask: u64, out: &mut Vec<u8>) {
        let (words, mut mask) = (bytemuck::cast::<_, [i64; 8]>(self.to_array()), mask);
        short::append(
            out,
            64,
            #[inline(always)]
            |out| {
                for word in &words {
                    // SAFETY: AVX2, which includes SSSE3, was detected.
                    let packed = unsafe {
                        let places = _mm_cvtsi64_si128(SET_BITS[usize::from(mask as u8)]);
                        _mm_cvtsi128_si64(_mm_shuffle_epi8(_mm_cvtsi64_si128(*word), places))
                    };
                    out.push_some(packed.to_le_bytes(), (mask as u8).count_ones() as usize);
                    mask >>= 8;
                }
            },
        );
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
    fn to_array(self) -> [u8; 64] {
        bytemuck::cast(self.0)
    }

    #[inline(always)]
    fn replace(self, mask: u64, byte: u8) -> Self {
        // SAFETY: AVX-512BW was detected.
        unsafe { Self(_mm512_mask_set1_epi8(self.0, mask, byte as i8)) }
    }

    #[inline(always)]
    fn append(self, mask: u64, out: &mut Vec<u8>) {
        // SAFETY: AVX-512 VBMI2 was detected.
        let packed = unsafe { Self(_mm512_maskz_compress_epi8(mask, self.0)) };
        let count = mask.count_ones() as usize;
        short::append(out, 64, |out| out.push_some(packed.to_array(), count));
    }

    #[inline(always)]
    fn prefix_xor(mask: u64) -> u64 {
        Avx2::prefix_xor(mask)
    }
}
