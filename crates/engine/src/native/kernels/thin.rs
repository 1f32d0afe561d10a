//! Matrix products with one short side, as in attention and LoRA, on one core.
//!
//! A general GEMM spends longer packing such operands than multiplying them, and cannot write
//! into a range of columns. This kernel reads them where they lie.

#![allow(unsafe_code, reason = "bounds are checked once, outside the inner loop")]

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::View;

/// `scale · a · b`, where the rows of `b` are contiguous.
#[derive(Clone, Copy)]
pub struct Thin<'a> {
    a: View<'a>,
    b: View<'a>,
    scale: f32,
}

impl<'a> Thin<'a> {
    pub fn new(a: View<'a>, b: View<'a>) -> Self {
        Self { a, b, scale: 1.0 }
    }

    pub fn scaled(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// Writes the product into `out`, whose rows start `stride` apart.
    pub fn write(self, out: &mut [f32], stride: usize) {
        Op { product: self, out, stride, accumulate: false }.dispatch();
    }

    pub fn add_to(self, out: &mut [f32], stride: usize) {
        Op { product: self, out, stride, accumulate: true }.dispatch();
    }
}

struct Op<'a> {
    product: Thin<'a>,
    out: &'a mut [f32],
    stride: usize,
    accumulate: bool,
}

impl SimdOp for Op<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(mut self, isa: I) {
        let Thin { a, b, .. } = self.product;
        let out = View { row_stride: self.stride, ..View::new(self.out, a.rows, b.cols) };
        assert!(a.cols == b.rows && b.col_stride == 1 && a.fits() && b.fits() && out.fits());

        let lanes = isa.f32().len();
        let mut col = 0;
        while col < b.cols {
            // Only AVX-512 has the registers for a tile four vectors wide.
            col += match b.cols - col {
                left if lanes == 16 && left >= 4 * lanes => self.strip::<I, 4, 4, false>(isa, col),
                left if left >= 2 * lanes => self.strip::<I, 4, 2, false>(isa, col),
                left if left >= lanes => self.strip::<I, 8, 1, false>(isa, col),
                _ => self.strip::<I, 8, 1, true>(isa, col),
            };
        }
    }
}

impl Op<'_> {
    /// Computes `VECTORS` vectors of columns from `col` on, and returns their width. `RAGGED` is
    /// for a last strip that is narrower than one vector.
    #[inline(always)]
    fn strip<I: Isa, const ROWS: usize, const VECTORS: usize, const RAGGED: bool>(
        &mut self,
        isa: I,
        col: usize,
    ) -> usize {
        let rows = self.product.a.rows;
        for tile in 0..rows / ROWS {
            self.tile::<I, ROWS, VECTORS, RAGGED>(isa, tile * ROWS, col);
        }
        for row in rows - rows % ROWS..rows {
            self.tile::<I, 1, VECTORS, RAGGED>(isa, row, col);
        }
        VECTORS * isa.f32().len()
    }

    #[inline(always)]
    fn tile<I: Isa, const ROWS: usize, const VECTORS: usize, const RAGGED: bool>(
        &mut self,
        isa: I,
        row: usize,
        col: usize,
    ) {
        let (ops, Thin { a, b, scale }) = (isa.f32(), self.product);
        let lanes = ops.len();
        let mask = ops.first_n_mask(lanes.min(b.cols - col));
        let mut sums = [[ops.zero(); VECTORS]; ROWS];
        // SAFETY: `eval` checked that all of a, b and out lie inside their slices, and `strip`
        // asks only for tiles inside them; the mask hides the lanes beyond the last column.
        unsafe {
            let a_tile = a.data.as_ptr().add(row * a.row_stride);
            for k in 0..a.cols {
                let mut b_row = [ops.zero(); VECTORS];
                for (v, vector) in b_row.iter_mut().enumerate() {
                    let at = b.data.as_ptr().add(k * b.row_stride + col + v * lanes);
                    *vector = if RAGGED { ops.load_ptr_mask(at, mask) } else { ops.load_ptr(at) };
                }
                for (r, sums) in sums.iter_mut().enumerate() {
                    let factor = ops.splat(*a_tile.add(r * a.row_stride + k * a.col_stride));
                    for v in 0..VECTORS {
                        sums[v] = ops.mul_add(factor, b_row[v], sums[v]);
                    }
                }
            }
            for (r, sums) in sums.into_iter().enumerate() {
                for (v, sum) in sums.into_iter().enumerate() {
                    let at = self.out.as_mut_ptr().add((row + r) * self.stride + col + v * lanes);
                    let old = match (self.accumulate, RAGGED) {
                        (false, _) => ops.zero(),
                        (true, false) => ops.load_ptr(at),
                        (true, true) => ops.load_ptr_mask(at, mask),
                    };
                    let new = ops.mul_add(sum, ops.splat(scale), old);
                    if RAGGED { ops.store_ptr_mask(new, at, mask) } else { ops.store_ptr(new, at) }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Matrix;
    use super::*;

    /// Small integers keep every sum exact, so the comparison needs no tolerance.
    fn integers(rows: usize, cols: usize) -> Matrix {
        Matrix::new((0..rows * cols).map(|i| (i * 7 % 11) as f32 - 5.0).collect(), cols)
    }

    #[test]
    fn equals_the_naive_product_for_every_tile_shape_and_touches_nothing_else() {
        for (m, k) in [(1, 1), (3, 5), (8, 16), (13, 33)] {
            for n in 1..=135 {
                let (a, b, before) = (integers(k, m), integers(k, n), integers(m, n + 3));
                let (mut out, mut expected) = (before.clone(), before);
                Thin::new(a.view().t(), b.view()).scaled(2.0).add_to(&mut out.data[2..], n + 3);
                for (row, col) in (0..m).flat_map(|row| (0..n).map(move |col| (row, col))) {
                    let sum: f32 = (0..k).map(|i| a.row(i)[row] * b.row(i)[col]).sum();
                    expected.row_mut(row)[col + 2] += 2.0 * sum;
                }
                assert_eq!(out, expected, "{m} x {k} x {n}");
            }
        }
    }
}
