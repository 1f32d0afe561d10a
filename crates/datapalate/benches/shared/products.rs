//! How quickly PyTorch multiplies matrices on this machine.

use datapalate_engine::Precision;
use serde::Deserialize;

/// In floating-point operations a second.
#[derive(Deserialize)]
pub struct Products {
    pub f32: f64,
    pub bf16: f64,
}

impl Products {
    pub fn of_pytorch() -> Self {
        let threads = std::thread::available_parallelism().unwrap().get();
        let found: Self = super::peer::run("shared/products.py", &threads);
        println!(
            "PyTorch's best product: {:.0} GFLOPS in f32, {:.0} in bf16",
            found.f32 / 1e9,
            found.bf16 / 1e9
        );
        found
    }

    /// Those in which a peer could be at its quickest. Where bf16 is emulated, a trial in it takes hours.
    pub fn precisions(&self) -> Vec<Precision> {
        [Precision::F32]
            .into_iter()
            .chain((2.0 * self.bf16 > self.f32).then_some(Precision::Bf16))
            .collect()
    }
}
