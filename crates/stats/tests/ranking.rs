//! The edges of the ranking metrics: ties, failed runs and limits.

use datapalate_stats::{Error, Ranking, RankingSummary, spearman_ceiling};

fn run(scores: &[f64]) -> Ranking {
    Ranking::new(scores, Some(2.0)).unwrap()
}

const PERFECT: [f64; 5] = [5.0, 4.0, 3.0, 2.0, 1.0];

#[test]
fn a_perfect_order_is_one_in_120() {
    let ranking = run(&PERFECT);
    assert_eq!((ranking.top, ranking.gain, ranking.spearman), (Some(5.0), Some(3.0), Some(1.0)));
    assert_eq!((ranking.best_group, ranking.p_value), (true, 1.0 / 120.0));
}

#[test]
fn scores_within_the_tolerance_tie() {
    for scale in [1e-3, 1.0, 100.0] {
        let step = f64::max(scale, 1.0);
        assert_eq!(run(&[scale, scale + 5e-15 * step, 0.0]), run(&[scale, scale, 0.0]));
        assert!(run(&[scale, scale + 5e-15 * step, 0.0]).best_group);
        assert!(!run(&[scale, scale + 2e-14 * step, 0.0]).best_group);
    }
}

#[test]
fn a_run_of_equal_scores_is_left_out_of_spearman_only() {
    let equal = run(&[3.0; 5]);
    assert_eq!((equal.spearman, equal.best_group, equal.p_value), (None, true, 1.0));

    let alone = RankingSummary::new(std::slice::from_ref(&equal)).unwrap();
    assert_eq!((alone.spearman, alone.p_value), (None, 1.0));

    let both = RankingSummary::new(&[equal, run(&PERFECT)]).unwrap();
    assert_eq!((both.top.unwrap().mean, both.best_groups), (4.0, 2));
    assert_eq!((both.spearman.unwrap().mean, both.p_value), (1.0, 1.0 / 120.0));
}

#[test]
fn a_failed_run_counts_as_the_base_model_and_the_worst_order() {
    let failed = Ranking::failed(5, Some(0.5), Some(2.0)).unwrap();
    assert_eq!((failed.top, failed.gain, failed.spearman), (Some(0.5), Some(-1.5), Some(-1.0)));
    assert_eq!((failed.best_group, failed.p_value), (false, 1.0));

    let both = RankingSummary::new(&[failed, run(&PERFECT)]).unwrap();
    let spearman = both.spearman.unwrap();
    assert_eq!((spearman.mean, spearman.low, spearman.high), (0.0, Some(-1.0), Some(1.0)));
    assert_eq!((both.failed, both.top.unwrap().mean), (1, 2.75));
    assert!(both.p_value > 0.5);
}

#[test]
fn a_failed_run_without_a_base_leaves_no_mean_top_group() {
    let runs = [Ranking::failed(5, None, Some(2.0)).unwrap(), run(&PERFECT)];
    let both = RankingSummary::new(&runs).unwrap();
    assert_eq!((both.top, both.gain), (None, None));
}

#[test]
fn a_hundred_perfect_runs_keep_an_exact_p_value() {
    let runs = RankingSummary::new(&vec![run(&PERFECT); 100]).unwrap();
    assert!(runs.p_value_exact);
    assert!((runs.p_value / 120_f64.powi(-100) - 1.0).abs() < 1e-9);
}

#[test]
fn a_hundred_runs_with_every_kind_of_tie_are_near_the_normal_limit() {
    // The digits of a scrambled number in base four tie in every way.
    let scores = |index: u64| {
        let digits = index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        [0, 2, 4, 6, 8].map(|shift| (digits >> shift & 3) as f64)
    };
    let runs =
        RankingSummary::new(&Vec::from_iter((1..=100).map(|index| run(&scores(index))))).unwrap();
    assert!(!runs.p_value_exact);

    // Whatever its ties, a correlation of five groups has variance 1/4 by chance.
    use statrs::distribution::{ContinuousCDF, Normal};
    let spearman = runs.spearman.unwrap();
    let normal = Normal::standard().sf(2.0 * spearman.mean * (spearman.count as f64).sqrt());
    assert!((runs.p_value - normal).abs() < 1e-3, "{} against {normal}", runs.p_value);
}

#[test]
fn refuses_what_it_cannot_rank() {
    let descending = |groups: usize| Vec::from_iter((0..groups).map(|group| -(group as f64)));
    assert_eq!(run(&descending(10)).p_value, 1.0 / 3_628_800.0);
    for groups in [0, 1, 11] {
        assert!(matches!(Ranking::new(&descending(groups), None), Err(Error::Count { .. })));
        assert!(matches!(Ranking::failed(groups, None, None), Err(Error::Count { .. })));
    }
    assert!(matches!(Ranking::new(&[1.0, f64::NAN], None), Err(Error::Unusable(_))));
    assert!(matches!(Ranking::new(&PERFECT, Some(f64::INFINITY)), Err(Error::Unusable(_))));
    assert!(matches!(Ranking::failed(5, Some(f64::NAN), None), Err(Error::Unusable(_))));
    assert!(matches!(RankingSummary::new(&[]), Err(Error::Count { .. })));
}

#[test]
fn a_stored_ranking_reads_back_the_same() {
    let ranking = run(&[3.0, 3.0, 4.0, 1.0, 3.0]);
    let mut stored = serde_json::to_value(&ranking).unwrap();
    assert_eq!(serde_json::from_value::<Ranking>(stored.clone()).unwrap(), ranking);
    stored["ranks"] = serde_json::json!([]);
    assert!(serde_json::from_value::<Ranking>(stored).is_err());
}

#[test]
fn the_ceiling_is_what_an_oracle_averages_in_simulation() {
    use rand::{RngExt, SeedableRng};

    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut normal = || (0..12).map(|_| rng.random::<f64>()).sum::<f64>() - 6.0;
    let truth = [9.0, 8.5, 6.0, 2.0, 0.5];
    let variance = truth.iter().map(|score| f64::powi(score - 5.2, 2)).sum::<f64>() / 4.0;
    for noise in [0.5, 2.0, 6.0] {
        let measured = |_| run(&truth.map(|score| score + noise * normal())).spearman.unwrap();
        let simulated = (0..4000).map(measured).sum::<f64>() / 4000.0;
        // Observed scores are spread by the noise as well.
        let observed = truth.map(|score| score * f64::sqrt(1.0 + noise * noise / variance));
        let ceiling = spearman_ceiling(&observed, noise).unwrap();
        assert!((ceiling - simulated).abs() < 0.02, "{noise}: {ceiling} and {simulated}");
    }
    assert_eq!(spearman_ceiling(&PERFECT, 0.0).unwrap(), 1.0);
    assert_eq!(spearman_ceiling(&PERFECT, 2.0).unwrap(), 0.0);
}
