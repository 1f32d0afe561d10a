//! The kernels, and which of them this machine can be trusted with.

#![allow(unsafe_code, reason = "a kernel's instructions run only where they were found")]

use std::sync::LazyLock;

use super::portable::{self, Scratch};
use super::{SIDE, Square, Strips, Sums};
use crate::native::kernels::{Matrix, View};

/// Only one that this machine can run is ever made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel(Unit);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    Amx,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Bfmmla,
    /// The twin of the kernels that take their terms in pairs.
    Pairs,
    /// The twin of BFMMLA.
    #[cfg(any(test, target_arch = "aarch64"))]
    Fours,
}

impl Kernel {
    /// It runs everywhere, and is no quicker than f32.
    pub const PORTABLE: Self = Self(Unit::Pairs);
    #[cfg(test)]
    pub const TWINS: [Self; 2] = [Self(Unit::Pairs), Self(Unit::Fours)];

    /// Those that the processor has instructions for, and that agree with their twins.
    pub fn in_hardware() -> &'static [Self] {
        static SOUND: LazyLock<Vec<Kernel>> = LazyLock::new(|| {
            Kernel::offered().filter(|kernel| kernel.agrees_with(kernel.twin())).collect()
        });
        &SOUND
    }

    pub(super) fn offered() -> impl Iterator<Item = Self> {
        let found: &[(Unit, bool)] = &[
            #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
            (Unit::Amx, super::amx::is_granted()),
            #[cfg(target_arch = "x86_64")]
            (
                Unit::Avx512,
                is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bf16"),
            ),
            #[cfg(target_arch = "aarch64")]
            (Unit::Bfmmla, std::arch::is_aarch64_feature_detected!("bf16")),
        ];
        Vec::from_iter(found.iter().filter(|(_, is_there)| *is_there).map(|(unit, _)| Self(*unit)))
            .into_iter()
    }

    /// Kernels sum in different orders, so each has results of its own.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
            Unit::Amx => "bf16-amx",
            #[cfg(target_arch = "x86_64")]
            Unit::Avx512 => "bf16-avx512",
            #[cfg(target_arch = "aarch64")]
            Unit::Bfmmla => "bf16-bfmmla",
            _ => "bf16-portable",
        }
    }

    fn twin(self) -> Self {
        match self.0 {
            #[cfg(target_arch = "aarch64")]
            Unit::Bfmmla => Self(Unit::Fours),
            #[cfg(any(test, target_arch = "aarch64"))]
            Unit::Fours => self,
            _ => Self::PORTABLE,
        }
    }

    pub(super) fn strips(self, b: View) -> Strips {
        match self.twin() {
            Self::PORTABLE => Strips::of::<2>(b),
            _ => Strips::of::<4>(b),
        }
    }

    /// Whether both make the same of the same squares, at every height. The factors are small
    /// integers, so every sum is exact in any order.
    pub(super) fn agrees_with(self, other: Self) -> bool {
        let factors = |step: usize| {
            let values = (0..3 * SIDE * SIDE).map(|at| (at * step % 251) as f32 - 125.0);
            Matrix::new(values.collect(), SIDE)
        };
        let (a, b) = (Strips::of::<SIDE>(factors(37).view()), self.strips(factors(101).view()));
        (1..=SIDE).all(|height| {
            let [ours, theirs] = [self, other].map(|kernel| {
                let mut sums = Sums::ZERO;
                kernel.session().multiply(a.strip(0), b.strip(0), height, &mut sums);
                sums
            });
            ours.0[..height] == theirs.0[..height]
        })
    }

    /// A thread holds one at a time, and starts no parallel work meanwhile.
    pub(super) fn session(self) -> Session {
        Session {
            unit: self.0,
            scratch: Scratch::default(),
            #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
            // SAFETY: this kernel exists only once the unit is granted.
            tiles: (self.0 == Unit::Amx).then(|| unsafe { super::amx::Tiles::set_up() }),
        }
    }
}

/// A kernel that is ready on this thread.
pub(super) struct Session {
    unit: Unit,
    scratch: Scratch,
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    tiles: Option<super::amx::Tiles>,
}

impl Session {
    /// Fills at least the first `height` rows of `sums`.
    pub fn multiply(&mut self, a: &[Square], b: &[Square], height: usize, sums: &mut Sums) {
        match self.unit {
            #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
            Unit::Amx => self.tiles.iter_mut().for_each(|tiles| tiles.multiply(a, b, height, sums)),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this kernel exists only where its instructions were found.
            Unit::Avx512 => unsafe { super::avx512::multiply(a, b, height, sums) },
            #[cfg(target_arch = "aarch64")]
            // SAFETY: this kernel exists only where its instruction was found.
            Unit::Bfmmla => unsafe { super::bfmmla::multiply(a, b, height, sums) },
            Unit::Pairs => portable::multiply::<2>([a, b], height, sums, &mut self.scratch),
            #[cfg(any(test, target_arch = "aarch64"))]
            Unit::Fours => portable::multiply::<4>([a, b], height, sums, &mut self.scratch),
        }
    }
}
