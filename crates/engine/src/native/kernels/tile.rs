//! The innermost loop of every product: a block of sums that stays in registers.

#![allow(unsafe_code, reason = "bounds are checked once, outside the inner loop")]

use rten_simd::Isa;
use rten_simd::ops::{BitOps, NumOps};

/// Where a product goes: rows that start `stride` apart.
#[derive(Clone, Copy)]
pub(super) struct Out {
    pub start: *mut f32,
    pub stride: usize,
    pub accumulate: bool,
}

// SAFETY: it is only an address. Whoever stores through it answers for being alone there.
unsafe impl Sync for Out {}

impl Out {
    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> Self {
        Self { start: self.start.wrapping_add(row * self.stride + col), ..self }
    }
}

/// The next byte to bring into the cache, and how far that moves with each term. A prefetch may
/// name any address.
pub(super) struct Fetch {
    pub next: *const u8,
    pub step: usize,
}

/// `ROWS` rows of `a` times `VECTORS` vectors of `b`'s columns. If it is `RAGGED`, `mask` hides the
/// lanes beyond the last column.
pub(super) struct Tile<I: Isa, const ROWS: usize, const VECTORS: usize, const RAGGED: bool> {
    pub isa: I,
    pub a: *const f32,
    pub b: *const f32,
    pub mask: I::M32,
    pub sums: [[I::F32; VECTORS]; ROWS],
}

impl<I: Isa, const ROWS: usize, const VECTORS: usize, const RAGGED: bool>
    Tile<I, ROWS, VECTORS, RAGGED>
{
    /// `strides` are those of `a`'s rows, `a`'s columns and `b`'s rows.
    ///
    /// # Safety
    ///
    /// `a` has `count` columns, and `b` as many rows.
    #[inline(always)]
    pub unsafe fn add_terms<const AT_ONCE: usize>(
        &mut self,
        count: usize,
        strides: [usize; 3],
        fetch: &mut Fetch,
    ) {
        for turn in 0..count / AT_ONCE {
            for offset in 0..AT_ONCE {
                if offset % 2 == 0 && AT_ONCE > 1 {
                    self.isa.f32().prefetch(fetch.next.cast());
                    fetch.next = fetch.next.wrapping_add(2 * fetch.step);
                }
                // SAFETY: the term is below `count`.
                unsafe { self.add_term(turn * AT_ONCE + offset, strides) }
            }
        }
        for term in count - count % AT_ONCE..count {
            // SAFETY: so is this.
            unsafe { self.add_term(term, strides) }
        }
    }

    #[inline(always)]
    unsafe fn add_term(&mut self, term: usize, [a_row, a_col, b_row]: [usize; 3]) {
        let ops = self.isa.f32();
        let mut factors = [ops.zero(); VECTORS];
        // SAFETY: the caller knows that both operands have this term.
        unsafe {
            for (v, factor) in factors.iter_mut().enumerate() {
                *factor = self.load(self.b.add(term * b_row + v * ops.len()));
            }
            for (r, sums) in self.sums.iter_mut().enumerate() {
                let a = ops.splat(*self.a.add(r * a_row + term * a_col));
                for v in 0..VECTORS {
                    sums[v] = ops.mul_add(a, factors[v], sums[v]);
                }
            }
        }
    }

    /// # Safety
    ///
    /// `out` has room for the tile, and is initialised if it is added to.
    #[inline(always)]
    pub unsafe fn store(&self, scale: f32, out: Out) {
        let ops = self.isa.f32();
        for r in 0..ROWS {
            for v in 0..VECTORS {
                let at = out.at(r, v * ops.len()).start;
                // SAFETY: this is inside the tile.
                unsafe {
                    let old = if out.accumulate { self.load(at) } else { ops.zero() };
                    let new = ops.mul_add(self.sums[r][v], ops.splat(scale), old);
                    if RAGGED {
                        ops.store_ptr_mask(new, at, self.mask)
                    } else {
                        ops.store_ptr(new, at)
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn load(&self, at: *const f32) -> I::F32 {
        let ops = self.isa.f32();
        // SAFETY: the callers name only vectors of the tile.
        unsafe { if RAGGED { ops.load_ptr_mask(at, self.mask) } else { ops.load_ptr(at) } }
    }
}
