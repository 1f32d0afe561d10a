//! What is read from one position's logits: a log-probability, a gradient or a next token.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Exp, MaxNum, Softmax, Sum};

use super::kernels::{dot, vectorised};
use crate::{Decoding, Error};

/// Smaller gradients would be subnormal within the next product, which some CPUs compute slowly.
const NEGLIGIBLE: f32 = 1e-25;
const CHUNK: usize = 1024;

/// What turns one position's logits into log-probabilities.
pub struct Normaliser {
    max: f32,
    log_sum: f32,
}

impl Normaliser {
    pub fn of(logits: &[f32]) -> Self {
        let max = MaxNum::new(logits).dispatch();
        // `rten_vecmath::SumExpSub` does the same, but is not inlined into vector code.
        let (mut scratch, mut sum) = ([0.0; CHUNK], 0.0);
        for part in logits.chunks(CHUNK) {
            let shifted = &mut scratch[..part.len()];
            shifted.iter_mut().zip(part).for_each(|(shifted, logit)| *shifted = logit - max);
            Exp {}.map_mut(shifted);
            sum += Sum::new(shifted).dispatch();
        }
        Self { max, log_sum: sum.ln() }
    }

    #[inline(always)]
    pub fn log_prob(&self, logit: f32) -> f32 {
        logit - self.max - self.log_sum
    }
}

pub fn log_prob(logits: &[f32], token: u32) -> f32 {
    Normaliser::of(logits).log_prob(logits[token as usize])
}

/// Returns the cross-entropy, and replaces the logits with `weight` times its gradient.
pub fn cross_entropy(logits: &mut [f32], target: u32, weight: f32) -> f32 {
    let loss = -log_prob(logits, target);
    Softmax::new_mut(logits).dispatch();
    logits[target as usize] -= 1.0;
    vectorised(
        #[inline(always)]
        || logits.iter_mut().for_each(|d| *d = weighted(*d, weight)),
    );
    loss
}

/// Returns the KL divergence of `logits` from `taught`, which it uses up, and replaces the logits
/// with `weight` times its gradient.
pub fn divergence(logits: &mut [f32], taught: &mut [f32], weight: f32) -> f32 {
    let (student, teacher) = (Normaliser::of(logits), Normaliser::of(taught));
    let (mut log_ratios, mut loss) = ([0.0; CHUNK], 0.0);
    vectorised(
        #[inline(always)]
        || {
            for (q, p) in logits.chunks_mut(CHUNK).zip(taught.chunks_mut(CHUNK)) {
                for ((q, p), log_ratio) in q.iter_mut().zip(p.iter_mut()).zip(&mut log_ratios) {
                    (*q, *p) = (student.log_prob(*q), teacher.log_prob(*p));
                    *log_ratio = *p - *q;
                }
                Exp {}.map_mut(q);
                Exp {}.map_mut(p);
                loss += dot(p, &log_ratios[..p.len()]);
                q.iter_mut().zip(p).for_each(|(q, p)| *q = weighted(*q - *p, weight));
            }
        },
    );
    loss
}

#[inline(always)]
pub fn weighted(gradient: f32, weight: f32) -> f32 {
    if gradient.abs() < NEGLIGIBLE { 0.0 } else { gradient * weight }
}

/// The next token. Ties go to the lowest id.
pub fn choose(logits: &[f32], decoding: &Decoding, rng: &mut ChaCha8Rng) -> Result<u32, Error> {
    let max = MaxNum::new(logits).dispatch();
    let best = logits.iter().position(|logit| *logit == max).filter(|_| max.is_finite());
    let best = best.ok_or(Error::NotFinite)? as u32;
    if decoding.temperature == 0.0 {
        return Ok(best);
    }
    let weight = |logit: &f32| f64::from(((logit - max) / decoding.temperature).exp());
    let mut candidates: Vec<(f64, u32)> = logits.iter().map(weight).zip(0..).collect();
    let likeliest_first = |a: &(f64, u32), b: &(f64, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    if (1..candidates.len()).contains(&decoding.top_k) {
        candidates.select_nth_unstable_by(decoding.top_k, likeliest_first);
        candidates.truncate(decoding.top_k);
    }
    if decoding.top_p < 1.0 {
        candidates.sort_unstable_by(likeliest_first);
        candidates.truncate(reach(&candidates, f64::from(decoding.top_p)) + 1);
    }
    Ok(candidates[reach(&candidates, rng.random())].1)
}

/// The index at which the running weight first exceeds `share` of the total.
fn reach(candidates: &[(f64, u32)], share: f64) -> usize {
    let mut left = share * candidates.iter().map(|(weight, _)| weight).sum::<f64>();
    let reached = candidates.iter().position(|(weight, _)| {
        left -= weight;
        left < 0.0
    });
    reached.unwrap_or(candidates.len() - 1)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn frequencies(decoding: &Decoding) -> [f32; 4] {
        let logits = [0.1_f32, 0.4, 0.2, 0.3].map(f32::ln);
        let (mut rng, mut shares) = (ChaCha8Rng::seed_from_u64(1), [0.0; 4]);
        for _ in 0..20_000 {
            shares[choose(&logits, decoding, &mut rng).unwrap() as usize] += 1.0 / 20_000.0;
        }
        shares
    }

    #[test]
    fn samples_follow_temperature_top_k_and_top_p() {
        let plain = Decoding { temperature: 1.0, ..Decoding::default() };
        for (decoding, expected) in [
            (Decoding::default(), [0.0, 1.0, 0.0, 0.0]),
            (plain.clone(), [0.1, 0.4, 0.2, 0.3]),
            (Decoding { temperature: 0.5, ..plain }, [1.0, 16.0, 4.0, 9.0].map(|x| x / 30.0)),
            (Decoding { top_k: 2, ..plain }, [0.0, 4.0 / 7.0, 0.0, 3.0 / 7.0]),
            (Decoding { top_p: 0.8, ..plain }, [0.0, 4.0 / 9.0, 2.0 / 9.0, 3.0 / 9.0]),
        ] {
            for (found, expected) in frequencies(&decoding).into_iter().zip(expected) {
                assert!((found - expected).abs() < 0.012, "{decoding:?}: {found} for {expected}");
            }
        }
    }

    #[test]
    fn a_nan_logit_is_an_error_and_not_a_token() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        assert!(choose(&[1.0, f32::NAN, 0.0], &Decoding::default(), &mut rng).is_err());
    }
}
