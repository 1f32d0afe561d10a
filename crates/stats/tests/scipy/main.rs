//! Agreement with SciPy, on the cases that `scipy_reference.py` wrote to `expected.json`.

#[path = "../common/mod.rs"]
mod common;

use common::{assert_close, plain, solving, trained, untrained};
use datapalate_stats::{Ranking, RankingSummary, summary};
use serde::de::DeserializeOwned;
use serde_json::Value;

fn cases(section: &str) -> Vec<Value> {
    let cases: Vec<Value> =
        field(&serde_json::from_str(include_str!("expected.json")).unwrap(), section);
    assert!(!cases.is_empty());
    cases
}

fn field<T: DeserializeOwned>(case: &Value, name: &str) -> T {
    serde_json::from_value(case[name].clone()).unwrap()
}

#[test]
fn one_ranking_matches_spearmanr_and_permutation_test() {
    for case in cases("rankings") {
        let ranking = Ranking::new(&field::<Vec<f64>>(&case, "scores"), None).unwrap();
        assert_close(ranking.spearman.unwrap(), field(&case, "spearman"), 1e-12);
        assert_close(ranking.p_value, field(&case, "p_value"), 1e-12);
    }
}

#[test]
fn several_rankings_match_a_list_of_every_order() {
    for case in cases("several_runs") {
        let runs: Vec<Vec<f64>> = field(&case, "runs");
        let runs: Vec<Ranking> = runs.iter().map(|run| Ranking::new(run, None).unwrap()).collect();
        let together = RankingSummary::new(&runs).unwrap();
        assert_close(together.spearman.unwrap().mean, field(&case, "spearman"), 1e-12);
        assert_close(together.p_value, field(&case, "p_value"), 1e-12);
        assert!(together.p_value_exact);
    }
}

#[test]
fn summaries_and_soft_scores_match_the_t_interval() {
    for case in cases("summaries") {
        let values: Vec<f64> = field(&case, "values");
        let runs = summary(&values).unwrap();
        assert_close(runs.deviation.unwrap(), field(&case, "deviation"), 1e-12);
        assert_close(runs.low.unwrap(), field(&case, "low"), 1e-9);
        assert_close(runs.high.unwrap(), field(&case, "high"), 1e-9);

        let items = plain(values.len()).soft_score(&untrained(values)).unwrap();
        assert_close(items.low.unwrap(), field(&case, "low"), 1e-9);
        assert_close(items.high.unwrap(), field(&case, "high"), 1e-9);
    }
}

#[test]
fn shares_match_wilson() {
    for case in cases("wilson") {
        let (successes, count) = (field(&case, "successes"), field(&case, "count"));
        let (low, high): (f64, f64) = (field(&case, "low"), field(&case, "high"));
        let run = |score| Ranking::new(&[score, 50.0], None).unwrap();
        let runs =
            RankingSummary::new(&Vec::from_iter(solving(successes, count).into_iter().map(run)))
                .unwrap();
        assert_close(runs.best_group_low, low, 1e-12);
        assert_close(runs.best_group_high, high, 1e-12);

        // A score uses t and n − 1 where Wilson uses z and n, which at 400 items is 0.4% wider.
        if count == 400 {
            let score = plain(count).score(&untrained(solving(successes, count))).unwrap();
            assert!(
                score.low.unwrap() <= 100.0 * low + 1e-9
                    && score.high.unwrap() >= 100.0 * high - 1e-9
            );
            assert_close(
                (score.high.unwrap() - score.low.unwrap()) / (100.0 * (high - low)),
                1.0,
                0.01,
            );
        }
    }
}

#[test]
fn with_seed_noise_alone_a_difference_matches_welch() {
    // With this many items that all move together, the imagined ones weigh nothing.
    const ITEMS: usize = 20_000;
    let items = plain(ITEMS);
    for case in cases("welch") {
        let [a, b] = ["a", "b"].map(|side| {
            trained(
                field::<Vec<f64>>(&case, side)
                    .into_iter()
                    .map(|score| vec![score; ITEMS])
                    .collect(),
            )
        });
        let difference = items.soft_difference(&a, &b, 1).unwrap();
        assert_close(difference.low.unwrap(), field(&case, "low"), 1e-5);
        assert_close(difference.high.unwrap(), field(&case, "high"), 1e-5);
        assert_close(
            difference.p_value.unwrap() / field::<f64>(&case, "p_value").max(1e-9),
            1.0,
            1e-4,
        );
    }
}

#[test]
fn items_and_seeds_split_as_in_an_analysis_of_variance() {
    for case in cases("crossed") {
        let sample = trained(field(&case, "seeds"));
        let score = plain(sample.seeds[0].len()).soft_score(&sample).unwrap();
        assert_close(score.low.unwrap(), field(&case, "low"), 1e-9);
        assert_close(score.high.unwrap(), field(&case, "high"), 1e-9);
    }
}
