//! Large products of factors that are rounded to bf16, with sums in f32.
//!
//! Both operands are cut into squares of [`SIDE`] values a side. A [`Kernel`] multiplies a strip of
//! the one's squares with a strip of the other's, into one square of sums.

#![allow(unsafe_code, reason = "threads write different columns of the same rows")]

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod bfmmla;
mod kernel;
mod portable;
mod square;

pub use kernel::Kernel;
use rayon::prelude::*;
use square::{SIDE, Square, Strips, Sums};

use super::gemm::{parts, tasks};
use super::tile::Out;
use super::{View, add, vectorised};

/// So many squares of `b` stay in a core's first cache while the strips of `a` pass by. Terms are
/// summed in such runs, so another value would round every result differently.
const SQUARES_PER_RUN: usize = 18;
/// A task's share of `a` and of the output fit in a core's own cache together.
const MOST_STRIPS: [usize; 2] = [8, 12];

/// A product's right-hand operand, in the order that its kernel reads.
pub struct Rounded {
    kernel: Kernel,
    strips: Strips,
}

impl Rounded {
    pub fn new(b: View, kernel: Kernel) -> Self {
        Self { kernel, strips: kernel.strips(b) }
    }

    /// # Safety
    ///
    /// `out` has room for `a · self`, which has `cols` columns, and nothing else uses it meanwhile.
    /// If it is to be added to, it is initialised.
    pub(super) unsafe fn multiply(&self, a: View, cols: usize, out: Out) {
        let (left, right) = (Strips::of::<SIDE>(a.t()), &self.strips);
        let runs = parts(right.depth, right.depth.div_ceil(SQUARES_PER_RUN));
        let shares = tasks([a.rows, cols].map(|length| length.div_ceil(SIDE)), MOST_STRIPS);
        shares.into_iter().par_bridge().for_each(|(row_strips, col_strips)| {
            let (mut session, mut sums) = (self.kernel.session(), Sums::ZERO);
            for (run, col) in
                runs.clone().flat_map(|run| col_strips.clone().map(move |col| (run.clone(), col)))
            {
                for row in row_strips.clone() {
                    let height = SIDE.min(a.rows - row * SIDE);
                    let [a, b] =
                        [(&left, row), (right, col)].map(|(all, at)| &all.strip(at)[run.clone()]);
                    session.multiply(a, b, height, &mut sums);
                    let mut out = out.at(row * SIDE, col * SIDE);
                    out.accumulate |= run.start > 0;
                    let sums = &sums.0[..height];
                    vectorised(
                        #[inline(always)]
                        || {
                            // SAFETY: this part lies inside the product, and no other task has it. The first
                            // run of terms writes what the others add to.
                            unsafe {
                                // The arms do the same, but a width that the compiler knows needs no loop.
                                match cols - col * SIDE {
                                    SIDE.. => store(sums, SIDE, out),
                                    width => store(sums, width, out),
                                }
                            }
                        },
                    );
                }
            }
        });
    }
}

/// # Safety
///
/// As for [`Rounded::multiply`], with the first `width` of each row of `sums` as the product.
#[inline(always)]
unsafe fn store(sums: &[[f32; SIDE]], width: usize, out: Out) {
    for (row, sums) in sums.iter().enumerate() {
        let start = out.at(row, 0).start;
        // SAFETY: the caller has room for this row.
        unsafe {
            match out.accumulate {
                true => add(std::slice::from_raw_parts_mut(start, width), sums),
                false => start.copy_from_nonoverlapping(sums[..width].as_ptr(), width),
            }
        }
    }
}

#[cfg(test)]
mod tests;
