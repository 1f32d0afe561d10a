//! The GEMM crate at its best, which training steps are measured against.

use std::time::Instant;

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB};
use rten_tensor::{AsView, NdTensor};

/// The quickest of many products on all cores, with the weights already packed, in floating-point
/// operations a second.
pub fn best_flops() -> f64 {
    let gemm: GemmExecutor = GemmExecutor::new();
    let best_of = |[rows, depth, cols]: [usize; 3]| {
        let (a, b) = (NdTensor::full([rows, depth], 0.5), NdTensor::full([depth, cols], 0.5));
        let (b, mut out) = (gemm.prepack_b(b.view()), vec![0.0; rows * cols]);
        let timings = (0..40).map(|_| {
            let (clock, a) = (Instant::now(), GemmInputA::Unpacked(a.view()));
            gemm.gemm(&mut out, a, GemmInputB::Packed(&b), Default::default()).unwrap();
            clock.elapsed().as_secs_f64()
        });
        (2 * rows * depth * cols) as f64 / timings.fold(f64::INFINITY, f64::min)
    };
    [[512, 576, 1536], [1024, 576, 3072], [1024, 1024, 1024]]
        .map(best_of)
        .into_iter()
        .fold(0.0, f64::max)
}
