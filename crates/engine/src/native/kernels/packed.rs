//! A product's right-hand operand, cut into slabs that the kernel reads from start to end.

use std::ops::Range;
use std::sync::LazyLock;

use rayon::prelude::*;

use super::thin::most_vectors;
use super::{View, lanes, vectorised};

/// Terms are summed in runs of this length, so another value would round every result differently.
pub const DEPTH: usize = 256;
const CACHE_LINE: usize = 64;

/// Panels as wide as the widest tile, each row-major and padded with zeros.
pub struct Packed {
    panels: Panels,
    pub rows: usize,
    pub cols: usize,
}

enum Panels {
    Full(Vec<Aligned<f32>>),
    /// Half the memory to hold and to read, and not a bit lost.
    Halves(Vec<Aligned<u16>>),
}

impl Packed {
    pub fn new(b: View) -> Self {
        Self { panels: Panels::Full(panels(b, |value| value)), rows: b.rows, cols: b.cols }
    }

    /// For weights that are used many times. Most were published as bf16, and are kept so.
    pub fn compact(b: View) -> Self {
        let is_half = |part: &[f32]| part.iter().fold(0, |all, x| all | x.to_bits()) as u16 == 0;
        if !b.data.par_chunks(1 << 16).all(is_half) {
            return Self::new(b);
        }
        let halves = panels(b, |value| (value.to_bits() >> 16) as u16);
        Self { panels: Panels::Halves(halves), rows: b.rows, cols: b.cols }
    }

    /// What [`Self::slab`] needs.
    pub fn scratch(&self) -> Aligned<f32> {
        Aligned::new(if matches!(self.panels, Panels::Full(_)) { 0 } else { DEPTH * tile_width() })
    }

    /// Some rows of a panel, which are widened into `scratch` if they have to be.
    pub fn slab<'a>(
        &'a self,
        panel: usize,
        rows: Range<usize>,
        scratch: &'a mut [f32],
    ) -> View<'a> {
        let (width, elements) = (tile_width(), elements(&rows));
        let values = match &self.panels {
            Panels::Full(panels) => panels[panel].part(elements),
            Panels::Halves(panels) => {
                let pairs = scratch.iter_mut().zip(panels[panel].part(elements));
                vectorised(
                    #[inline(always)]
                    || pairs.for_each(|(x, y)| *x = f32::from_bits(u32::from(*y) << 16)),
                );
                scratch
            }
        };
        View::new(values, rows.len(), width).cols(0..width.min(self.cols - panel * width))
    }

    /// The memory that [`Self::slab`] will read.
    pub fn bytes(&self, panel: usize, rows: Range<usize>) -> &[u8] {
        let elements = elements(&rows);
        match &self.panels {
            Panels::Full(panels) => bytemuck::cast_slice(panels[panel].part(elements)),
            Panels::Halves(panels) => bytemuck::cast_slice(panels[panel].part(elements)),
        }
    }
}

pub fn tile_width() -> usize {
    static WIDTH: LazyLock<usize> = LazyLock::new(|| lanes() * most_vectors(lanes()));
    *WIDTH
}

/// Where some rows lie in a panel.
fn elements(rows: &Range<usize>) -> Range<usize> {
    rows.start * tile_width()..rows.end * tile_width()
}

fn panels<T: Copy + Default + Send>(b: View, convert: impl Fn(f32) -> T + Sync) -> Vec<Aligned<T>> {
    let width = tile_width();
    let panel = |first: usize| {
        let (part, mut panel) =
            (b.cols(first..b.cols.min(first + width)), Aligned::new(b.rows * width));
        part.copy_to(panel.values_mut(), width, &convert);
        panel
    };
    (0..b.cols).into_par_iter().step_by(width).map(panel).collect()
}

/// Zeros that start on a cache line, since a vector that straddles two is twice as slow to load.
pub struct Aligned<T> {
    room: Vec<T>,
    start: usize,
}

impl<T: Copy + Default> Aligned<T> {
    pub fn new(length: usize) -> Self {
        let room = vec![T::default(); length + CACHE_LINE];
        Self { start: room.as_ptr().align_offset(CACHE_LINE).min(CACHE_LINE), room }
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.room[self.start..]
    }

    fn part(&self, elements: Range<usize>) -> &[T] {
        &self.room[self.start..][elements]
    }
}
