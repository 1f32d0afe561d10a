//! The MLP's activation, `x · Φ(x)`, where Φ is the normal distribution function.

use std::f32::consts::{FRAC_1_SQRT_2, TAU};

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdUnaryOp};
use rten_vecmath::{Erf, Exp, Gelu};

use crate::native::kernels::Matrix;

pub fn forward(x: &mut Matrix) {
    x.for_rows(|_, x| Gelu {}.map_mut(x));
}

/// Replaces the activation's input with its gradient.
pub fn backward(x: &mut Matrix, d_output: &Matrix) {
    x.for_rows(
        #[inline(always)]
        |row, x| {
            Derivative.map_mut(x);
            x.iter_mut().zip(d_output.row(row)).for_each(|(slope, d)| *slope *= d);
        },
    );
}

/// `Φ(x) + x · Φ′(x)`
struct Derivative;

impl SimdUnaryOp<f32> for Derivative {
    #[inline(always)]
    fn eval<I: Isa>(&self, isa: I, x: I::F32) -> I::F32 {
        let ops = isa.f32();
        let half = ops.splat(0.5);
        let erf = Erf {}.eval(isa, ops.mul(x, ops.splat(FRAC_1_SQRT_2)));
        let bell = Exp {}.eval(isa, ops.mul(ops.mul(x, x), ops.splat(-0.5)));
        let scaled = ops.mul(x, ops.splat(TAU.sqrt().recip()));
        ops.mul_add(scaled, bell, ops.mul_add(erf, half, half))
    }
}
