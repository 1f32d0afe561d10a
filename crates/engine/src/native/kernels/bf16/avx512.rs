//! AVX512-BF16, whose one instruction adds two terms to each of sixteen sums.

#![allow(unsafe_code, reason = "vectors are loaded and stored through pointers")]

use core::arch::x86_64::{
    __m512bh, __m512i, _mm512_dpbf16_ps, _mm512_load_si512, _mm512_set1_epi32, _mm512_setzero_ps,
    _mm512_store_ps,
};
use core::mem::transmute;

use super::{SIDE, Square, Sums};

/// `b` has its terms in pairs.
#[target_feature(enable = "avx512f,avx512bf16")]
pub fn multiply(a: &[Square], b: &[Square], height: usize, sums: &mut Sums) {
    let mut first = 0;
    while first < height.min(SIDE) {
        first += match height - first {
            5.. => rows::<8>(a, b, first, sums),
            3.. => rows::<4>(a, b, first, sums),
            _ => rows::<2>(a, b, first, sums),
        };
    }
}

/// Computes `ROWS` rows from `first` on, and returns their number.
#[target_feature(enable = "avx512f,avx512bf16")]
fn rows<const ROWS: usize>(a: &[Square], b: &[Square], first: usize, sums: &mut Sums) -> usize {
    let mut found = [[_mm512_setzero_ps(); 2]; ROWS];
    for (a, b) in a.iter().zip(b) {
        let a = a.0[first * SIDE..][..ROWS * SIDE].as_ptr().cast::<i32>();
        for pair in 0..SIDE / 2 {
            // SAFETY: a pair of terms fills two vectors of `b`, which is aligned, and is one `i32`
            // in each row of `a`. Both vector types are 64 plain bytes.
            unsafe {
                let lines = b.0.as_ptr().cast::<__m512i>().add(2 * pair);
                let b: [__m512bh; 2] =
                    transmute([_mm512_load_si512(lines), _mm512_load_si512(lines.add(1))]);
                for (row, [left, right]) in found.iter_mut().enumerate() {
                    let a: __m512bh = transmute(_mm512_set1_epi32(*a.add(row * SIDE / 2 + pair)));
                    (*left, *right) =
                        (_mm512_dpbf16_ps(*left, a, b[0]), _mm512_dpbf16_ps(*right, a, b[1]));
                }
            }
        }
    }
    for (row, [left, right]) in sums.0[first..][..ROWS].iter_mut().zip(found) {
        // SAFETY: a row is two aligned vectors.
        unsafe {
            _mm512_store_ps(row.as_mut_ptr(), left);
            _mm512_store_ps(row.as_mut_ptr().add(SIDE / 2), right);
        }
    }
    ROWS
}
