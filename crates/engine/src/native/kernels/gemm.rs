//! Large matrix products, on all cores, as many [`Thin`] ones whose operands stay in cache.
//!
//! They equal `rten-gemm`'s to the bit. Our steps have few rows, so much of the time would go into
//! waiting for weights; here the next slab is fetched while this one is multiplied.

#![allow(unsafe_code, reason = "threads write different columns of the same rows")]

use std::ops::Range;

use rayon::prelude::*;

use super::packed::{Aligned, DEPTH, tile_width};
use super::thin::TILE_ROWS;
use super::tile::Out;
use super::{Matrix, Packed, Thin, View};

/// A task's share of `a` and of the output fit in a core's own cache together.
const MOST_ROWS: usize = 144;
const MOST_COLS: usize = 384;

impl Packed {
    /// `a · self`
    pub fn applied_to(&self, a: View) -> Matrix {
        let (rows, cols) = (a.rows, self.cols);
        let mut data = Vec::with_capacity(rows * cols);
        // SAFETY: there is room for the product, and all of it is written. Clearing it first would
        // cost a pass on one core.
        unsafe {
            multiply(a, self, Out { start: data.as_mut_ptr(), stride: cols, accumulate: false });
            data.set_len(rows * cols);
        }
        Matrix { data, rows, cols }
    }
}

/// `a · b`
pub fn product(a: View, b: View) -> Matrix {
    Packed::new(b).applied_to(a)
}

/// `sum += a · b`
pub fn add_product(sum: &mut Matrix, a: View, b: View) {
    assert!(sum.cols == b.cols && sum.data.len() == a.rows * b.cols);
    let out = Out { start: sum.data.as_mut_ptr(), stride: sum.cols, accumulate: true };
    // SAFETY: `sum` has the product's shape.
    unsafe { multiply(a, &Packed::new(b), out) }
}

/// # Safety
///
/// As for [`Thin::store`].
unsafe fn multiply(a: View, b: &Packed, out: Out) {
    assert!(a.cols == b.rows && (b.rows > 0 || out.accumulate));
    let gathered = if a.col_stride == 1 { 0 } else { DEPTH * MOST_ROWS };
    let scratch = || [b.scratch(), Aligned::new(gathered)];
    tasks(a.rows, b).into_iter().par_bridge().for_each_init(
        scratch,
        |[widened, gathered], (rows, panels)| {
            let run = |first: usize| first.min(b.rows)..b.rows.min(first + DEPTH);
            for terms in (0..b.rows).step_by(DEPTH).map(run) {
                let mut a = a.rows(rows.clone()).cols(terms.clone());
                if a.col_stride != 1 {
                    // Columns that lie far apart would push each other out of the cache.
                    a.t().copy_to(gathered.values_mut(), a.rows, |value| value);
                    a = View::new(gathered.values_mut(), a.cols, a.rows).t();
                }
                for panel in panels.clone() {
                    let next = match panel + 1 < panels.end {
                        true => b.bytes(panel + 1, terms.clone()),
                        false => b.bytes(panels.start, run(terms.end)),
                    };
                    let slab = b.slab(panel, terms.clone(), widened.values_mut());
                    let mut out = out.at(rows.start, panel * tile_width());
                    out.accumulate |= terms.start > 0;
                    // SAFETY: this part lies inside the product, and no other task has it. The first
                    // run of terms writes what the others add to.
                    unsafe { Thin::new(a, slab).fetching(next).store(out) }
                }
            }
        },
    );
}

/// The rows and panels of each task, in the order that threads take them. The last are the
/// smallest, so that all threads end together.
fn tasks(rows: usize, b: &Packed) -> Vec<(Range<usize>, Range<usize>)> {
    let (count, panels) = (rows.div_ceil(MOST_ROWS), b.cols.div_ceil(tile_width()));
    let blocks = parts(rows.div_ceil(TILE_ROWS), count)
        .map(|tiles| tiles.start * TILE_ROWS..rows.min(tiles.end * TILE_ROWS));
    let (mut tasks, mut first) = (Vec::new(), 0);
    while first < panels {
        let left = panels - first;
        let share = left * count / (2 * rayon::current_num_threads());
        let end = first + share.min(left.div_ceil(2)).clamp(1, MOST_COLS / tile_width());
        // Neighbours share their weights, which then come from memory only once.
        tasks.extend(blocks.clone().map(|rows| (rows, first..end)));
        first = end;
    }
    tasks
}

/// Splits `0..length` evenly.
pub fn parts(length: usize, count: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..count).map(move |part| part * length / count..(part + 1) * length / count)
}

/// The best of a few timings of a typical product, in floating-point operations a second.
pub fn peak_flops() -> f64 {
    let (rows, depth, cols) = (512, 576, 1536);
    let (a, b) = (Matrix::zeros(rows, depth), Packed::new(Matrix::zeros(depth, cols).view()));
    let timings = (0..10).map(|_| {
        let start = std::time::Instant::now();
        std::hint::black_box(b.applied_to(a.view()));
        start.elapsed().as_secs_f64()
    });
    (2 * rows * depth * cols) as f64 / timings.fold(f64::INFINITY, f64::min)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};

    use super::*;

    /// `sum + a · b`, by `rten-gemm`.
    fn reference(mut sum: Matrix, a: &Matrix, b: &Matrix) -> Matrix {
        let [a, b] = [a, b].map(|m| rten_tensor::Matrix::from_data([m.rows, m.cols], &m.data[..]));
        let gemm: GemmExecutor = GemmExecutor::new();
        let (packed, options) =
            (gemm.prepack_b(b), GemmOptions { beta: 1.0, ..Default::default() });
        gemm.gemm(&mut sum.data, GemmInputA::Unpacked(a), GemmInputB::Packed(&packed), options)
            .unwrap();
        sum
    }

    #[test]
    fn equals_rten_gemm_to_the_bit_in_every_layout() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut random = |rows: usize, cols: usize| {
            Matrix::new((0..rows * cols).map(|_| rng.random_range(-1.0..1.0)).collect(), cols)
        };
        for (m, k, n) in [(1, 300, 70), (2, 1, 1), (7, 256, 64), (145, 577, 391), (300, 31, 1000)] {
            let (a, b, before) = (random(m, k), random(k, n), random(m, n));
            let [a_t, b_t] = [&a, &b].map(|matrix| matrix.view().t().to_matrix());
            let expected = reference(Matrix::zeros(m, n), &a, &b);
            for (left, right) in [(a.view(), b_t.view().t()), (a_t.view().t(), b.view())] {
                assert!(product(left, right) == expected, "{m} x {k} x {n}");
                assert!(Packed::compact(right).applied_to(left) == expected, "{m} x {k} x {n}");
                let mut sum = before.clone();
                add_product(&mut sum, left, right);
                assert!(sum == reference(before.clone(), &a, &b), "{m} x {k} x {n}");
            }
            let halves = b.data.iter().map(|x| half::bf16::from_f32(*x).to_f32());
            let b = Matrix::new(halves.collect(), n);
            let compact = Packed::compact(b.view());
            assert_eq!(
                2 * compact.bytes(0, 0..k).len(),
                Packed::new(b.view()).bytes(0, 0..k).len()
            );
            assert!(compact.applied_to(a.view()) == reference(Matrix::zeros(m, n), &a, &b));
        }
    }
}
