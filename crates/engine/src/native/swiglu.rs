//! The MLP's activation, `silu(gate) ⊙ up`, on rows that hold `gate` and then `up`.

use rten_simd::SimdUnaryOp;
use rten_vecmath::{Sigmoid, Silu};

use super::kernels::Matrix;

pub fn forward(gate_up: &Matrix) -> Matrix {
    let mut hidden = Matrix::zeros(gate_up.rows, gate_up.cols / 2);
    hidden.for_rows(
        #[inline(always)]
        |row, hidden| {
            let (gate, up) = gate_up.row(row).split_at(hidden.len());
            hidden.copy_from_slice(gate);
            Silu {}.map_mut(hidden);
            hidden.iter_mut().zip(up).for_each(|(hidden, up)| *hidden *= up);
        },
    );
    hidden
}

/// Replaces `gate_up` with its gradient, using `spent`, the forward pass's output, as scratch.
pub fn backward(gate_up: &mut Matrix, mut spent: Matrix, d_hidden: &Matrix) {
    spent.for_rows(
        #[inline(always)]
        |row, sigmoid| {
            sigmoid.copy_from_slice(&gate_up.row(row)[..sigmoid.len()]);
            Sigmoid {}.map_mut(sigmoid);
        },
    );
    gate_up.for_rows(
        #[inline(always)]
        |row, gate_up| {
            let (gate, up) = gate_up.split_at_mut(d_hidden.cols);
            let given = d_hidden.row(row).iter().zip(spent.row(row));
            for ((gate, up), (d, sigmoid)) in gate.iter_mut().zip(up).zip(given) {
                let silu = *gate * sigmoid;
                (*gate, *up) = (d * *up * (sigmoid + silu * (1.0 - sigmoid)), d * silu);
            }
        },
    );
}
