//! A dense row-major matrix, and strided views of one.

use std::ops::Range;

use rayon::prelude::*;

use super::{add, vectorised};

/// Fewer elements than this are not worth handing to another thread.
const ELEMENTS_PER_TASK: usize = 16 * 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matrix {
    pub data: Vec<f32>,
    pub rows: usize,
    pub cols: usize,
}

impl Matrix {
    pub fn new(data: Vec<f32>, cols: usize) -> Self {
        Self { rows: data.len() / cols, cols, data }
    }

    pub fn zeros(rows: usize, cols: usize) -> Self {
        Self { data: vec![0.0; rows * cols], rows, cols }
    }

    pub fn view(&self) -> View<'_> {
        View::new(&self.data, self.rows, self.cols)
    }

    pub fn row(&self, row: usize) -> &[f32] {
        self.slice(row..row + 1)
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.data[row * self.cols..][..self.cols]
    }

    pub fn slice(&self, rows: Range<usize>) -> &[f32] {
        &self.data[rows.start * self.cols..rows.end * self.cols]
    }

    /// Calls `work` with each row and its index, on all cores. Mark it `#[inline(always)]`.
    pub fn for_rows(&mut self, work: impl Fn(usize, &mut [f32]) + Sync) {
        let (cols, rows) = (self.cols, ELEMENTS_PER_TASK.div_ceil(self.cols));
        self.data.par_chunks_mut(rows * cols).enumerate().for_each(|(task, block)| {
            vectorised(
                #[inline(always)]
                || {
                    for (offset, row) in block.chunks_exact_mut(cols).enumerate() {
                        work(task * rows + offset, row);
                    }
                },
            );
        });
    }

    /// Cuts the rows into consecutive blocks of the given heights.
    pub fn blocks_mut(&mut self, heights: impl Iterator<Item = usize>) -> Vec<&mut [f32]> {
        let (cols, mut rest) = (self.cols, self.data.as_mut_slice());
        heights.filter_map(|height| rest.split_off_mut(..height * cols)).collect()
    }

    pub fn add(&mut self, other: &Self) {
        self.for_rows(
            #[inline(always)]
            |index, row| add(row, other.row(index)),
        );
    }

    pub fn gather(&self, rows: &[usize]) -> Self {
        Self::new(rows.iter().map(|row| self.row(*row)).collect::<Vec<_>>().concat(), self.cols)
    }

    /// The backward pass of [`Matrix::gather`]: each row gets the sum of those that it gave.
    pub fn scatter(&self, rows: &[usize], height: usize) -> Self {
        let mut full = Self::zeros(height, self.cols);
        for (from, to) in rows.iter().enumerate() {
            add(full.row_mut(*to), self.row(from));
        }
        full
    }
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(super) data: &'a [f32],
    pub rows: usize,
    pub cols: usize,
    pub(super) row_stride: usize,
    pub(super) col_stride: usize,
}

impl<'a> View<'a> {
    pub fn new(data: &'a [f32], rows: usize, cols: usize) -> Self {
        Self { data, rows, cols, row_stride: cols, col_stride: 1 }
    }

    pub fn t(self) -> Self {
        let Self { data, rows, cols, row_stride, col_stride } = self;
        Self { data, rows: cols, cols: rows, row_stride: col_stride, col_stride: row_stride }
    }

    pub fn rows(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.rows);
        Self { data: &self.data[range.start * self.row_stride..], rows: range.len(), ..self }
    }

    pub fn cols(self, range: Range<usize>) -> Self {
        self.t().rows(range).t()
    }

    pub fn to_matrix(self) -> Matrix {
        let mut matrix = Matrix::zeros(self.rows, self.cols);
        self.copy_to(&mut matrix.data, self.cols, |value| value);
        matrix
    }

    /// Into rows that start `stride` apart.
    pub(super) fn copy_to<T>(self, out: &mut [T], stride: usize, convert: impl Fn(f32) -> T) {
        if self.col_stride == 1 {
            for row in 0..self.rows {
                let values = &self.data[row * self.row_stride..][..self.cols];
                out[row * stride..].iter_mut().zip(values).for_each(|(x, y)| *x = convert(*y));
            }
            return;
        }
        // A few columns at a time, whose lines stay in the cache from one row to the next.
        const COLS: usize = 8;
        assert_eq!(self.row_stride, 1);
        let column = |col: usize| &self.data[col * self.col_stride..][..self.rows];
        for first in (0..self.cols / COLS).map(|block| block * COLS) {
            let columns: [&[f32]; COLS] = std::array::from_fn(|offset| column(first + offset));
            for row in 0..self.rows {
                let out = &mut out[row * stride + first..][..COLS];
                out.iter_mut().zip(columns).for_each(|(x, column)| *x = convert(column[row]));
            }
        }
        for col in self.cols - self.cols % COLS..self.cols {
            out.iter_mut()
                .skip(col)
                .step_by(stride)
                .zip(column(col))
                .for_each(|(x, y)| *x = convert(*y));
        }
    }

    /// Whether every element lies inside `data`.
    pub(super) fn fits(self) -> bool {
        self.rows == 0
            || self.cols == 0
            || (self.rows - 1) * self.row_stride + (self.cols - 1) * self.col_stride
                < self.data.len()
    }
}
