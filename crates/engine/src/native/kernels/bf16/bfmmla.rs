//! Arm's BFMMLA, which multiplies four terms of two rows with those of two columns.

#![allow(unsafe_code, reason = "stable Rust reaches this instruction only through assembly")]

use core::arch::aarch64::{
    float32x4_t, uint64x2_t, vdupq_n_f32, vget_high_f32, vget_low_f32, vld1q_u64, vst1_f32,
    vzip1q_u64, vzip2q_u64,
};
use core::arch::asm;

use super::{SIDE, Square, Sums};

/// Of a block of sums that stays in registers, in pairs of rows and of columns.
const PAIRS: usize = 4;

/// `b` has its terms in fours.
#[target_feature(enable = "neon,bf16")]
pub fn multiply(a: &[Square], b: &[Square], height: usize, sums: &mut Sums) {
    for col in (0..SIDE).step_by(2 * PAIRS) {
        for row in (0..height.min(SIDE)).step_by(2 * PAIRS) {
            match height - row {
                3.. => block::<PAIRS>(a, b, [row, col], sums),
                _ => block::<1>(a, b, [row, col], sums),
            }
        }
    }
}

#[target_feature(enable = "neon,bf16")]
fn block<const ROW_PAIRS: usize>(
    a: &[Square],
    b: &[Square],
    [row, col]: [usize; 2],
    sums: &mut Sums,
) {
    let load = |halves: &[u16]| {
        // SAFETY: there are eight halves, and they start at a multiple of eight in a square.
        unsafe { vld1q_u64(halves[..8].as_ptr().cast()) }
    };
    let mut found = [[vdupq_n_f32(0.0); PAIRS]; ROW_PAIRS];
    for (a, b) in a.iter().zip(b) {
        let (a, b) = (
            &a.0[row * SIDE..][..2 * ROW_PAIRS * SIDE],
            &b.0[4 * col..][..7 * 4 * SIDE + 8 * PAIRS],
        );
        for term in (0..SIDE).step_by(8) {
            for (pair, found) in found.iter_mut().enumerate() {
                let [upper, lower] = [0, 1].map(|row| load(&a[(2 * pair + row) * SIDE + term..]));
                for (term, a) in
                    [(term, vzip1q_u64(upper, lower)), (term + 4, vzip2q_u64(upper, lower))]
                {
                    for (pair, sum) in found.iter_mut().enumerate() {
                        add_product(sum, a, load(&b[term * SIDE + 8 * pair..]));
                    }
                }
            }
        }
    }
    for (rows, found) in sums.0[row..].chunks_exact_mut(2).zip(found) {
        for (pair, sum) in found.into_iter().enumerate() {
            for (row, two) in rows.iter_mut().zip([vget_low_f32(sum), vget_high_f32(sum)]) {
                // SAFETY: the slice has room for two.
                unsafe { vst1_f32(row[col + 2 * pair..][..2].as_mut_ptr(), two) }
            }
        }
    }
}

#[inline]
#[target_feature(enable = "neon,bf16")]
fn add_product(sum: &mut float32x4_t, a: uint64x2_t, b: uint64x2_t) {
    // SAFETY: it touches only these registers.
    unsafe {
        asm!("bfmmla {:v}.4s, {:v}.8h, {:v}.8h", inout(vreg) *sum, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack));
    }
}
