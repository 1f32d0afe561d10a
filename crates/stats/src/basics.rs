//! The textbook pieces that the other modules combine.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The share of 95% intervals that may miss.
pub(crate) const ALPHA: f64 = 0.05;

/// The two-sided 95% quantile of the normal distribution.
pub(crate) const Z: f64 = 1.959_963_984_540_054;

pub(crate) fn square(value: f64) -> f64 {
    value * value
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The sample variance, over n − 1.
pub(crate) fn variance(values: &[f64]) -> Option<f64> {
    let [first, _, ..] = values else { return None };
    // Measured from the first value, so that equal values give exactly zero.
    let shifted: Vec<f64> = values.iter().map(|value| value - first).collect();
    let centre = mean(&shifted);
    let squares: f64 = shifted.iter().map(|value| square(value - centre)).sum();
    Some(squares / (values.len() - 1) as f64)
}

/// The value that Student's t exceeds in size with probability `alpha`.
pub(crate) fn t(alpha: f64, freedom: f64) -> f64 {
    // The inversion loses accuracy for huge freedoms; the cap widens an interval by 0.01%.
    let student = StudentsT::new(0.0, 1.0, freedom.clamp(1.0, 1e4));
    student.map_or(f64::MAX, |student| -student.inverse_cdf(alpha / 2.0))
}

/// Wilson's interval for a `share` from 0 to 1, seen in `count` trials.
pub(crate) fn wilson(share: f64, count: f64, quantile: f64) -> (f64, f64) {
    let pull = square(quantile) / count;
    let centre = (share + pull / 2.0) / (1.0 + pull);
    let margin = (pull * share * (1.0 - share) + square(pull / 2.0)).sqrt() / (1.0 + pull);
    ((centre - margin).clamp(0.0, share), (centre + margin).clamp(share, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn t_inverts_the_distribution_far_into_its_tail() {
        for freedom in (0..=40).map(|step| 10_f64.powf(f64::from(step) / 10.0)) {
            let student = StudentsT::new(0.0, 1.0, freedom).unwrap();
            // With under two degrees of freedom, the smallest levels need a t in the millions.
            let least = if freedom < 2.0 { 5e-7 } else { 1e-9_f64 };
            for alpha in (1..=40).map(|step| least.powf(f64::from(step) / 40.0)) {
                let error = 2.0 * student.sf(t(alpha, freedom)) / alpha - 1.0;
                assert!(error.abs() < 1e-5, "{error} at {alpha} with freedom {freedom}");
            }
        }
    }
}
