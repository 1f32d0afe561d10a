//! The ways in which the engine can compute. They round differently, so each has its own results.

use std::fmt;
use std::sync::LazyLock;

use super::kernels::{Kernel, Products};
use crate::Precision;

/// bf16 must be this much quicker than f32 to be worth its rounding.
const WORTHWHILE: f64 = 1.25;

/// Only one that this machine can compute in is ever made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arithmetic {
    pub(super) products: Products,
    /// Whether training computes a prefix once for all the rows that open with it, which sums its
    /// gradients in another order.
    pub(super) shares_prefixes: bool,
}

impl Arithmetic {
    pub const F32: Self = Self { products: Products::F32, shares_prefixes: false };
    /// The quickest that every machine has.
    pub const F32_SHARED: Self = Self { products: Products::F32, shares_prefixes: true };
    pub const BF16_PORTABLE: Self = Self::bf16(Kernel::PORTABLE);

    const fn bf16(kernel: Kernel) -> Self {
        Self { products: Products::Bf16(kernel), shares_prefixes: true }
    }

    /// Those of this machine's that `precision` allows.
    pub fn allowed(precision: Precision) -> Vec<Self> {
        let in_hardware = Kernel::in_hardware().iter().copied().map(Self::bf16);
        match precision {
            Precision::F32 => vec![Self::F32],
            Precision::Bf16 => in_hardware.chain([Self::BF16_PORTABLE]).collect(),
            Precision::Auto => in_hardware.chain([Self::F32_SHARED, Self::F32]).collect(),
        }
    }

    /// By a short timing, since some processors have bf16 instructions that are slower than f32's.
    pub fn quickest(precision: Precision) -> Self {
        static BEST: LazyLock<Option<(Kernel, f64)>> = LazyLock::new(|| {
            let gain = |kernel: &Kernel| (*kernel, Products::Bf16(*kernel).gain_over_f32());
            Kernel::in_hardware().iter().map(gain).max_by(|a, b| a.1.total_cmp(&b.1))
        });
        match precision {
            Precision::F32 => Self::F32,
            _ => Self::given(*BEST, precision),
        }
    }

    /// `best` is the quickest kernel in hardware, with its gain over f32.
    fn given(best: Option<(Kernel, f64)>, precision: Precision) -> Self {
        match (best, precision) {
            (None, Precision::Bf16) => Self::BF16_PORTABLE,
            (Some((kernel, gain)), _) if gain >= WORTHWHILE || precision == Precision::Bf16 => {
                Self::bf16(kernel)
            }
            _ => Self::F32_SHARED,
        }
    }

    /// The engine's name in the keys of trials and of cache entries.
    pub fn engine_id(self) -> String {
        match self {
            Self::F32 => super::Native::ID.into(),
            _ => format!("{}-{self}", super::Native::ID),
        }
    }

    pub fn shares_prefixes(self) -> bool {
        self.shares_prefixes
    }

    /// The best of a few timings of a typical product, in floating-point operations a second.
    pub fn peak_flops(self) -> f64 {
        static IN_F32: LazyLock<f64> = LazyLock::new(|| Products::F32.peak_flops());
        if self.products == Products::F32 { *IN_F32 } else { self.products.peak_flops() }
    }
}

impl fmt::Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.products {
            Products::Bf16(kernel) => kernel.name(),
            Products::F32 if self.shares_prefixes => "f32-shared",
            Products::F32 => "f32",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_takes_bf16_only_where_it_was_timed_as_quicker() {
        let kernel = Kernel::TWINS[1];
        let given = |gain: Option<f64>, precision| {
            Arithmetic::given(gain.map(|gain| (kernel, gain)), precision)
        };
        assert_eq!(given(Some(1.8), Precision::Auto), Arithmetic::bf16(kernel));
        assert_eq!(given(Some(0.7), Precision::Auto), Arithmetic::F32_SHARED);
        assert_eq!(given(None, Precision::Auto), Arithmetic::F32_SHARED);
        assert_eq!(given(Some(0.7), Precision::Bf16), Arithmetic::bf16(kernel));
        assert_eq!(given(None, Precision::Bf16), Arithmetic::BF16_PORTABLE);
    }
}
