//! The arithmetic under the layers.
//!
//! Each output element is computed in an order that depends on neither its neighbours nor the
//! threads. So batching, caching and drafting cannot change a result, not even in the last bit.

mod bf16;
mod gemm;
mod matrix;
mod packed;
mod products;
mod thin;
mod tile;

pub use bf16::Kernel;
pub use gemm::parts;
pub use matrix::{Matrix, View};
use packed::Packed;
pub use products::{Operand, Products};
use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};
pub use thin::Thin;

/// The number of floats in this CPU's widest vector.
fn lanes() -> usize {
    struct Op;
    impl SimdOp for Op {
        type Output = usize;

        fn eval<I: Isa>(self, isa: I) -> usize {
            isa.f32().len()
        }
    }
    Op.dispatch()
}

/// Results are the same wherever this name is.
pub fn kernel_name() -> String {
    match lanes() {
        _ if cfg!(target_arch = "aarch64") => "aarch64-f32-neon",
        16 => "x86_64-f32-avx512",
        8 => "x86_64-f32-fma",
        _ => "generic-f32",
    }
    .into()
}

/// Runs `work` on one of the pool's threads. From outside the pool, each of its parallel loops
/// would put this thread to sleep and wake another.
pub fn in_pool<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    rayon::scope(|_| work())
}

/// Runs `work` compiled for the widest vectors of this CPU. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    struct Op<F>(F);
    impl<R, F: FnOnce() -> R> SimdOp for Op<F> {
        type Output = R;

        #[inline(always)]
        fn eval<I: Isa>(self, _: I) -> R {
            (self.0)()
        }
    }
    Op(work).dispatch()
}

/// Keeps sixteen running sums, since the compiler may not reorder a single one into vectors.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..16 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

#[inline(always)]
pub fn sum(values: &[f32]) -> f32 {
    let (vectors, rest) = values.as_chunks::<16>();
    let mut sums = [0.0; 16];
    for vector in vectors {
        add(&mut sums, vector);
    }
    sums.iter().chain(rest).sum()
}

#[inline(always)]
pub fn add(sum: &mut [f32], term: &[f32]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += term);
}

/// The mean of some rows, scaled to unit length, and the length of their sum.
pub fn mean_direction(matrix: &Matrix, rows: impl Iterator<Item = usize>) -> (Vec<f32>, f32) {
    let mut sum = vec![0.0; matrix.cols];
    rows.for_each(|row| add(&mut sum, matrix.row(row)));
    let length = dot(&sum, &sum).sqrt().max(1e-12);
    sum.iter_mut().for_each(|value| *value /= length);
    (sum, length)
}
