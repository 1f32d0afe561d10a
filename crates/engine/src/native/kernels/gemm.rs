//! Large matrix products in f32, on all cores, as many [`Thin`] ones whose operands stay in cache.
//!
//! They equal `rten-gemm`'s to the bit. Our steps have few rows, so much of the time would go into
//! waiting for weights; here the next slab is fetched while this one is multiplied.

#![allow(unsafe_code, reason = "threads write different columns of the same rows")]

use std::ops::Range;

use rayon::prelude::*;

use super::packed::{Aligned, DEPTH, tile_width};
use super::thin::TILE_ROWS;
use super::tile::Out;
use super::{Packed, Thin, View};

/// A task's share of `a` and of the output fit in a core's own cache together.
const MOST_ROWS: usize = 144;
const MOST_COLS: usize = 384;

/// # Safety
///
/// As for [`Thin::store`].
pub(super) unsafe fn multiply(a: View, b: &Packed, out: Out) {
    let gathered = if a.col_stride == 1 { 0 } else { DEPTH * MOST_ROWS };
    let scratch = || [b.scratch(), Aligned::new(gathered)];
    let counts = [a.rows.div_ceil(TILE_ROWS), b.cols.div_ceil(tile_width())];
    tasks(counts, [MOST_ROWS / TILE_ROWS, MOST_COLS / tile_width()])
        .into_iter()
        .par_bridge()
        .for_each_init(scratch, |[widened, gathered], (tiles, panels)| {
            let rows = tiles.start * TILE_ROWS..a.rows.min(tiles.end * TILE_ROWS);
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
        });
}

/// Shares out so many tiles of rows and panels of columns, in the order that threads take them. The
/// last tasks are the smallest, so that all threads end together.
pub(super) fn tasks(
    [tiles, panels]: [usize; 2],
    [most_tiles, most_panels]: [usize; 2],
) -> Vec<(Range<usize>, Range<usize>)> {
    let count = tiles.div_ceil(most_tiles);
    let (mut tasks, mut first) = (Vec::new(), 0);
    while first < panels {
        let left = panels - first;
        let share = left * count / (2 * rayon::current_num_threads());
        let end = first + share.min(left.div_ceil(2)).clamp(1, most_panels);
        // Neighbours share their weights, which then come from memory only once.
        tasks.extend(parts(tiles, count).map(|tiles| (tiles, first..end)));
        first = end;
    }
    tasks
}

/// Splits `0..length` evenly.
pub fn parts(length: usize, count: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..count).map(move |part| part * length / count..(part + 1) * length / count)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};

    use super::super::Matrix;
    use super::super::Products::F32;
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
                assert!(F32.of(left, right) == expected, "{m} x {k} x {n}");
                assert!(F32.lasting_operand(right).applied_to(left) == expected, "{m} x {k} x {n}");
                let mut sum = before.clone();
                F32.add_to(&mut sum, left, right);
                assert!(sum == reference(before.clone(), &a, &b), "{m} x {k} x {n}");
            }
            let halves = b.data.iter().map(|x| half::bf16::from_f32(*x).to_f32());
            let b = Matrix::new(halves.collect(), n);
            let compact = Packed::compact(b.view());
            assert_eq!(
                2 * compact.bytes(0, 0..k).len(),
                Packed::new(b.view()).bytes(0, 0..k).len()
            );
            assert!(
                F32.lasting_operand(b.view()).applied_to(a.view())
                    == reference(Matrix::zeros(m, n), &a, &b)
            );
        }
    }
}
