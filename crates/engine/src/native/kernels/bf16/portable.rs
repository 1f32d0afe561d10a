//! The twin of every kernel: the same squares, widened again and multiplied in f32.

use super::{SIDE, Square, Sums};
use crate::native::kernels::{Thin, View, vectorised};

#[derive(Default)]
pub struct Scratch {
    a: Vec<f32>,
    b: Vec<f32>,
}

/// `b` has its terms in groups of `GROUP`.
pub fn multiply<const GROUP: usize>(
    [a, b]: [&[Square]; 2],
    height: usize,
    sums: &mut Sums,
    scratch: &mut Scratch,
) {
    let (terms, widen) = (a.len() * SIDE, |half: u16| f32::from_bits(u32::from(half) << 16));
    [&mut scratch.a, &mut scratch.b].into_iter().for_each(|all| all.resize(terms * SIDE, 0.0));
    let ((rows, _), (lines, _)) =
        (scratch.a.as_chunks_mut::<SIDE>(), scratch.b.as_chunks_mut::<SIDE>());
    vectorised(
        #[inline(always)]
        || {
            for (at, square) in a.iter().enumerate() {
                for (row, halves) in square.0.as_chunks::<SIDE>().0[..height].iter().enumerate() {
                    let wide = &mut rows[row * a.len() + at];
                    (0..SIDE).for_each(|term| wide[term] = widen(halves[term]));
                }
            }
            let groups = b.iter().flat_map(|square| square.0.chunks_exact(GROUP * SIDE));
            for (halves, lines) in groups.zip(lines.as_chunks_mut::<GROUP>().0) {
                for col in 0..SIDE {
                    (0..GROUP)
                        .for_each(|term| lines[term][col] = widen(halves[col * GROUP + term]));
                }
            }
        },
    );
    Thin::new(View::new(&scratch.a, height, terms), View::new(&scratch.b, terms, SIDE))
        .write(sums.0.as_flattened_mut(), SIDE);
}
