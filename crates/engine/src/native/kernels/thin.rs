//! Matrix products with one short side, as in attention and LoRA, on one core.
//!
//! Packing such operands would take longer than multiplying them, so they are read where they lie.

#![allow(unsafe_code, reason = "bounds are checked once, outside the inner loop")]

use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};

use super::View;
use super::tile::{Fetch, Out, Tile};

pub(super) const TILE_ROWS: usize = 6;

/// A tile four vectors wide needs 32 registers, which AVX2 lacks.
pub(super) const fn most_vectors(lanes: usize) -> usize {
    if lanes == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// `scale · a · b`, where the rows of `b` are contiguous.
#[derive(Clone, Copy)]
pub struct Thin<'a> {
    a: View<'a>,
    b: View<'a>,
    scale: f32,
    next: &'a [u8],
}

impl<'a> Thin<'a> {
    pub fn new(a: View<'a>, b: View<'a>) -> Self {
        Self { a, b, scale: 1.0, next: &[] }
    }

    pub fn scaled(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// Brings `next` into the cache meanwhile. The pace suits a product that is one tile wide.
    pub(super) fn fetching(self, next: &'a [u8]) -> Self {
        Self { next, ..self }
    }

    /// Writes the product into `out`, whose rows start `stride` apart.
    pub fn write(self, out: &mut [f32], stride: usize) {
        self.store_in(out, stride, false);
    }

    pub fn add_to(self, out: &mut [f32], stride: usize) {
        self.store_in(out, stride, true);
    }

    fn store_in(self, out: &mut [f32], stride: usize, accumulate: bool) {
        assert!(View { row_stride: stride, ..View::new(out, self.a.rows, self.b.cols) }.fits());
        // SAFETY: the product fits in `out`, which is borrowed whole.
        unsafe { self.store(Out { start: out.as_mut_ptr(), stride, accumulate }) }
    }

    /// # Safety
    ///
    /// `out` has room for the product, which nothing else uses meanwhile. If it is to be added
    /// to, it is initialised.
    pub(super) unsafe fn store(self, out: Out) {
        let Self { a, b, next, .. } = self;
        assert!(a.cols == b.rows && b.col_stride == 1 && a.fits() && b.fits());
        let fetch = match next {
            [] => Fetch { next: b.data.as_ptr().cast(), step: 0 },
            _ => Fetch {
                next: next.as_ptr(),
                step: next.len() / (a.rows.div_ceil(TILE_ROWS) * a.cols).max(1),
            },
        };
        Op { product: self, out, fetch }.dispatch();
    }
}

struct Op<'a> {
    product: Thin<'a>,
    out: Out,
    fetch: Fetch,
}

impl SimdOp for Op<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(mut self, isa: I) {
        let (b, lanes) = (self.product.b, isa.f32().len());
        let mut col = 0;
        while col < b.cols {
            col += match b.cols - col {
                left if most_vectors(lanes) == 4 && left >= 4 * lanes => {
                    self.strip::<I, TILE_ROWS, 4, false>(isa, col)
                }
                left if left >= 2 * lanes => self.strip::<I, TILE_ROWS, 2, false>(isa, col),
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
        let (rows, mut row) = (self.product.a.rows, 0);
        while row < rows {
            row += match rows - row {
                left if left >= ROWS => self.tile::<I, ROWS, VECTORS, RAGGED>(isa, row, col),
                4.. => self.tile::<I, 4, VECTORS, RAGGED>(isa, row, col),
                2.. => self.tile::<I, 2, VECTORS, RAGGED>(isa, row, col),
                _ => self.tile::<I, 1, VECTORS, RAGGED>(isa, row, col),
            };
        }
        VECTORS * isa.f32().len()
    }

    /// Returns its height.
    #[inline(always)]
    fn tile<I: Isa, const ROWS: usize, const VECTORS: usize, const RAGGED: bool>(
        &mut self,
        isa: I,
        row: usize,
        col: usize,
    ) -> usize {
        let (ops, Thin { a, b, scale, .. }, out) = (isa.f32(), self.product, self.out.at(row, col));
        let (lanes, width) = (ops.len(), VECTORS * ops.len());
        for r in 0..ROWS {
            for v in 0..VECTORS {
                ops.prefetch(out.at(r, v * lanes).start);
            }
        }
        let mut tile = Tile::<I, ROWS, VECTORS, RAGGED> {
            isa,
            a: a.data.as_ptr().wrapping_add(row * a.row_stride),
            b: b.data.as_ptr().wrapping_add(col),
            mask: ops.first_n_mask(lanes.min(b.cols - col)),
            sums: [[ops.zero(); VECTORS]; ROWS],
        };
        // SAFETY: `store` checked that a and b lie inside their slices, its caller answers for
        // out, and `strip` asks only for tiles inside them.
        unsafe {
            // The arms do the same, but a stride that the compiler knows costs no instruction.
            match [a.row_stride, a.col_stride, b.row_stride] {
                [a_row, 1, b_row] if b_row == width => {
                    tile.add_terms::<4>(a.cols, [a_row, 1, width], &mut self.fetch)
                }
                [1, a_col, b_row] => {
                    tile.add_terms::<2>(a.cols, [1, a_col, b_row], &mut self.fetch)
                }
                strides => tile.add_terms::<1>(a.cols, strides, &mut self.fetch),
            }
            tile.store(scale, out);
        }
        ROWS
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
