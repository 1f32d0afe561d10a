//! Operands as squares of bf16 values.

use rayon::prelude::*;

use crate::native::kernels::{View, vectorised};

pub const SIDE: usize = 32;

/// [`SIDE`] terms for each of as many columns. The terms go in groups, and each group has all its
/// columns in turn. With groups of [`SIDE`], that is a left-hand operand's rows, one after another.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Square(pub [u16; SIDE * SIDE]);

#[repr(C, align(64))]
pub struct Sums(pub [[f32; SIDE]; SIDE]);

impl Sums {
    pub const ZERO: Self = Self([[0.0; SIDE]; SIDE]);
}

/// A matrix as strips of columns, padded with zeros. Its rows are the terms.
pub struct Strips {
    squares: Vec<Square>,
    /// The squares in a strip.
    pub depth: usize,
}

impl Strips {
    pub fn of<const GROUP: usize>(matrix: View) -> Self {
        let depth = matrix.rows.div_ceil(SIDE);
        let square = |at: usize| {
            let [row, col] = [at % depth, at / depth].map(|place| place * SIDE);
            let part = matrix.rows(row..matrix.rows.min(row + SIDE));
            let part = part.cols(col..matrix.cols.min(col + SIDE));
            vectorised(
                #[inline(always)]
                || Square::of::<GROUP>(part),
            )
        };
        let places = (0..depth * matrix.cols.div_ceil(SIDE)).into_par_iter();
        Self { squares: places.with_min_len(16).map(square).collect(), depth }
    }

    pub fn strip(&self, index: usize) -> &[Square] {
        &self.squares[index * self.depth..][..self.depth]
    }
}

impl Square {
    #[inline(always)]
    fn of<const GROUP: usize>(part: View) -> Self {
        let mut square = Self([0; SIDE * SIDE]);
        let (groups, _) = square.0.as_chunks_mut::<GROUP>();
        if part.col_stride == 1 {
            let rows = rounded(part);
            for (rows, groups) in rows.as_chunks::<GROUP>().0.iter().zip(groups.chunks_mut(SIDE)) {
                for (col, group) in groups.iter_mut().enumerate() {
                    *group = std::array::from_fn(|term| rows[term][col]);
                }
            }
        } else {
            for (col, terms) in rounded(part.t()).iter().enumerate() {
                for (at, group) in terms.as_chunks::<GROUP>().0.iter().enumerate() {
                    groups[at * SIDE + col] = *group;
                }
            }
        }
        square
    }
}

/// Of a part whose rows are contiguous.
#[inline(always)]
fn rounded(part: View) -> [[u16; SIDE]; SIDE] {
    assert_eq!(part.col_stride, 1);
    let mut rows = [[0; SIDE]; SIDE];
    for (index, row) in rows[..part.rows].iter_mut().enumerate() {
        let values = &part.data[index * part.row_stride..][..part.cols];
        match <&[f32; SIDE]>::try_from(values) {
            Ok(whole) => (0..SIDE).for_each(|col| row[col] = round(whole[col])),
            Err(_) => row.iter_mut().zip(values).for_each(|(slot, value)| *slot = round(*value)),
        }
    }
    rows
}

/// As `half::bf16::from_f32`, but without the branches that keep it out of vectors.
#[inline(always)]
pub fn round(value: f32) -> u16 {
    let bits = value.to_bits();
    let nearest_even = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (if value.is_nan() { bits | 0x40_0000 } else { nearest_even } >> 16) as u16
}
