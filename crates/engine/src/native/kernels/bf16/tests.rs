use half::bf16;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Kernel;
use super::square::round;
use crate::native::kernels::{Matrix, Products};
use crate::native::tests::on_threads;

/// The twins everywhere, and whatever the processor offers, even if it fails its check.
fn kernels() -> impl Iterator<Item = Kernel> {
    Kernel::TWINS.into_iter().chain(Kernel::offered())
}

fn random(rows: usize, cols: usize) -> Matrix {
    let mut rng = ChaCha8Rng::seed_from_u64((rows * 1000 + cols) as u64);
    Matrix::new((0..rows * cols).map(|_| rng.random_range(-1.0..1.0)).collect(), cols)
}

#[test]
fn rounding_is_that_of_the_half_crate() {
    let ends = [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff];
    for bits in (0..=0xffff_u32).flat_map(|upper| ends.map(|lower| upper << 16 | lower)) {
        let value = f32::from_bits(bits);
        assert_eq!(round(value), bf16::from_f32(value).to_bits(), "{bits:x}");
    }
}

#[test]
fn a_product_is_that_of_the_rounded_factors_in_every_layout() {
    let wide = |value: f32| bf16::from_f32(value).to_f64();
    for (m, k, n) in [(1, 300, 70), (2, 1, 1), (17, 32, 64), (275, 609, 39), (35, 31, 420)] {
        let (a, b, before) = (random(m, k), random(k, n), random(m, n));
        let [a_t, b_t] = [&a, &b].map(|matrix| matrix.view().t().to_matrix());
        let sum = |at: usize| {
            let terms = a.row(at / n).iter().zip(b_t.row(at % n));
            terms.map(|(a, b)| wide(*a) * wide(*b)).sum::<f64>() as f32
        };
        let expected = Vec::from_iter((0..m * n).map(sum));
        for products in kernels().map(Products::Bf16) {
            for (left, right) in [(a.view(), b_t.view().t()), (a_t.view().t(), b.view())] {
                let (found, mut added) = (products.of(left, right), before.clone());
                products.add_to(&mut added, left, right);
                for (at, expected) in expected.iter().enumerate() {
                    // Without the rounding, the error would be a hundred times as large.
                    for found in [found.data[at], added.data[at] - before.data[at]] {
                        assert!((found - expected).abs() < 2e-4, "{products:?}: {m} x {k} x {n}");
                    }
                }
            }
        }
    }
}

#[test]
fn a_row_has_the_same_bits_in_any_batch_and_on_any_threads() {
    let (a, b) = (random(70, 700), random(700, 100));
    for products in kernels().map(Products::Bf16) {
        let whole = on_threads(1, || products.of(a.view(), b.view()));
        for rows in [0..70, 69..70, 3..6, 20..37, 5..45] {
            let part = on_threads(3, || products.of(a.view().rows(rows.clone()), b.view()));
            assert_eq!(part.data, whole.slice(rows), "{products:?}");
        }
    }
}

#[test]
fn the_check_passes_this_processor_and_fails_a_kernel_that_reads_another_order() {
    assert_eq!(Kernel::in_hardware(), Vec::from_iter(Kernel::offered()));
    let [pairs, fours] = Kernel::TWINS;
    assert!(pairs.agrees_with(pairs) && !pairs.agrees_with(fours));
}
