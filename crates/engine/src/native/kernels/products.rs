//! Large matrix products, in either precision.

#![allow(unsafe_code, reason = "a product is written into memory that is not cleared first")]

use std::time::Instant;

use super::bf16::{Kernel, Rounded};
use super::tile::Out;
use super::{Matrix, Packed, View, gemm, in_pool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Products {
    F32,
    Bf16(Kernel),
}

/// A product's right-hand operand, in the form that its kernel reads.
pub struct Operand {
    form: Form,
    rows: usize,
    cols: usize,
}

enum Form {
    Exact(Packed),
    Rounded(Rounded),
}

impl Products {
    pub fn operand(self, b: View) -> Operand {
        self.formed(b, Packed::new)
    }

    /// For weights that are used many times.
    pub fn lasting_operand(self, b: View) -> Operand {
        self.formed(b, Packed::compact)
    }

    fn formed(self, b: View, pack: fn(View) -> Packed) -> Operand {
        let form = match self {
            Self::F32 => Form::Exact(pack(b)),
            Self::Bf16(kernel) => Form::Rounded(Rounded::new(b, kernel)),
        };
        Operand { form, rows: b.rows, cols: b.cols }
    }

    /// `a · b`
    pub fn of(self, a: View, b: View) -> Matrix {
        self.operand(b).applied_to(a)
    }

    /// `sum += a · b`
    pub fn add_to(self, sum: &mut Matrix, a: View, b: View) {
        assert!(sum.cols == b.cols && sum.data.len() == a.rows * b.cols);
        let out = Out { start: sum.data.as_mut_ptr(), stride: sum.cols, accumulate: true };
        // SAFETY: `sum` has the product's shape.
        unsafe { self.operand(b).multiply(a, out) }
    }

    pub fn peak_flops(self) -> f64 {
        let [flops] = in_pool(|| best_flops([self], [512, 576, 1536], 10));
        flops
    }

    /// On one thread, since the time that many take to meet says nothing of the kernels. Each
    /// timing is far shorter than a scheduler's turn, so that some go undisturbed on a busy machine.
    pub fn gain_over_f32(self) -> f64 {
        let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build();
        alone
            .map(|pool| pool.install(|| best_flops([self, Self::F32], [128, 576, 384], 100)))
            .map_or(0.0, |[own, f32]| own / f32)
    }
}

/// The best of so many timings of a product. They take turns, so that a busy moment does not
/// fall on one alone.
fn best_flops<const N: usize>(
    all: [Products; N],
    [rows, depth, cols]: [usize; 3],
    timings: usize,
) -> [f64; N] {
    let [a, b] = [rows, cols].map(|length| Matrix::new(vec![0.5; length * depth], depth));
    let (operands, mut best) = (all.map(|products| products.operand(b.view().t())), [0.0_f64; N]);
    for _ in 0..timings {
        for (operand, best) in operands.iter().zip(&mut best) {
            let start = Instant::now();
            std::hint::black_box(operand.applied_to(a.view()));
            *best = best.max((2 * rows * depth * cols) as f64 / start.elapsed().as_secs_f64());
        }
    }
    best
}

impl Operand {
    /// `a · self`
    pub fn applied_to(&self, a: View) -> Matrix {
        let (rows, cols) = (a.rows, self.cols);
        let mut data = Vec::with_capacity(rows * cols);
        // SAFETY: there is room for the product, and all of it is written. Clearing it first would
        // cost a pass on one core.
        unsafe {
            self.multiply(a, Out { start: data.as_mut_ptr(), stride: cols, accumulate: false });
            data.set_len(rows * cols);
        }
        Matrix { data, rows, cols }
    }

    /// # Safety
    ///
    /// As for [`super::Thin::store`].
    unsafe fn multiply(&self, a: View, out: Out) {
        assert!(a.cols == self.rows && (self.rows > 0 || out.accumulate));
        // SAFETY: the shapes agree, and the caller answers for `out`.
        unsafe {
            match &self.form {
                Form::Exact(packed) => gemm::multiply(a, packed, out),
                Form::Rounded(rounded) => rounded.multiply(a, self.cols, out),
            }
        }
    }
}
