//! Scores, differences and summaries, on cases that can be worked out by hand.

mod common;

use common::{assert_close, plain, solving, trained, untrained};
use datapalate_stats::{
    Difference, Error, Items, Needed, Sample, SeedNoise, across_runs, overall, separation, summary,
};
use proptest::prelude::*;

/// Three seeds on 400 items, with these many solved.
fn seeds_solving(solved: [usize; 3]) -> Sample {
    trained(solved.map(|solved| solving(solved, 400)).to_vec())
}

#[test]
fn categories_weigh_equally_whatever_their_size() {
    let items = Items::new(&["b", "a", "b", "b"], &["1", "2", "3", "4"]).unwrap();
    let values = [100.0, 100.0, 50.0, 0.0];
    assert_eq!(items.mean(&values), Ok(75.0));
    assert_eq!(items.by_category(&values), Ok(vec![("a".into(), 100.0), ("b".into(), 50.0)]));
}

#[test]
fn the_spread_between_categories_is_not_noise() {
    let items = Items::new(&["a", "a", "b", "b"], &["1", "2", "3", "4"]).unwrap();
    let score = items.soft_score(&untrained(vec![1.0, 3.0, 101.0, 103.0])).unwrap();
    // Each mean has variance 1, their mean 1/2; t is 4.303 on 4 − 2 degrees of freedom.
    assert_close(score.high.unwrap() - 52.0, 4.302_652_73 * 0.5_f64.sqrt(), 1e-7);
}

#[test]
fn copies_within_a_cluster_add_no_information() {
    let values = [3.0, 9.0, 4.0, 8.0];
    let once = plain(4).soft_score(&untrained(values.to_vec())).unwrap();
    for categories in [["a"; 8], ["a", "a", "a", "a", "b", "b", "b", "b"]] {
        let items = Items::new(&categories, &["1", "2", "3", "4"].repeat(2)).unwrap();
        let twice = items.soft_score(&untrained(values.repeat(2))).unwrap();
        assert_close(twice.high.unwrap(), once.high.unwrap(), 1e-9);
    }
}

#[test]
fn categories_of_one_item_are_measured_against_each_other() {
    let sample = untrained(vec![3.0, 9.0, 4.0]);
    let items = Items::new(&["a", "b", "c"], &["1", "2", "3"]).unwrap();
    assert_close(
        items.soft_score(&sample).unwrap().high.unwrap(),
        plain(3).soft_score(&sample).unwrap().high.unwrap(),
        1e-9,
    );
}

#[test]
fn a_score_keeps_a_width_when_all_items_agree() {
    for value in [0.0, 50.0, 100.0] {
        let score = plain(100).score(&trained(vec![vec![value; 100]; 3])).unwrap();
        let [low, high] = score.interval().unwrap();
        assert!(0.0 <= low && high <= 100.0 && high - low > 3.0, "{score:?}");
    }
}

#[test]
fn there_is_an_interval_and_a_verdict_only_where_seeds_are_covered() {
    let items = plain(400);
    let (base, single) = (untrained(solving(100, 400)), trained(vec![solving(200, 400)]));
    let known = Sample { noise: SeedNoise::Known { deviation: 2.0, seeds: 5 }, ..single.clone() };
    let several = seeds_solving([190, 200, 210]);
    for (sample, covered) in [(&base, true), (&single, false), (&known, true), (&several, true)] {
        let score = items.score(sample).unwrap();
        assert_eq!([score.covers_seeds, score.low.is_some(), score.high.is_some()], [covered; 3]);
        for (a, b) in [(sample, &several), (&base, sample)] {
            let found = items.difference(a, b, 1).unwrap();
            assert_eq!(
                [found.low, found.high, found.p_value].map(|value| value.is_some()),
                [covered; 3]
            );
            assert_eq!([found.covers_seeds, found.distinguishable.is_some()], [covered; 2]);
        }
    }
    assert_eq!(items.difference(&known, &base, 1).unwrap().seed_variance, 4.0);
    let both = Sample { noise: known.noise, ..several.clone() };
    assert_eq!(items.score(&both), items.score(&several));
}

#[test]
fn it_takes_six_flipped_items_as_in_the_sign_test() {
    for count in [2, 3, 4, 5, 6, 10, 100, 1000] {
        for flips in 0..=count.min(7) {
            let (a, b) = (trained(vec![solving(flips, count); 3]), untrained(solving(0, count)));
            let (hard, soft) =
                (plain(count).difference(&a, &b, 1), plain(count).soft_difference(&a, &b, 1));
            assert_eq!(hard.unwrap().distinguishable, Some(flips >= 6), "{flips} of {count}");
            assert_eq!(soft.unwrap().distinguishable, Some(flips >= 6), "{flips} of {count}");
        }
    }
}

#[test]
fn a_flipped_cluster_counts_as_one_flip() {
    let ids: Vec<String> = (0..1000).map(|item| (item / 10).to_string()).collect();
    let items =
        Items::new(&["all"; 1000], &Vec::from_iter(ids.iter().map(String::as_str))).unwrap();
    let flipping =
        |flips| items.difference(&untrained(solving(flips, 1000)), &untrained(solving(0, 1000)), 1);
    assert!(!flipping(50).unwrap().distinguishable.unwrap());
    assert!(flipping(60).unwrap().distinguishable.unwrap());
}

#[test]
fn rounding_errors_are_not_told_apart() {
    // (0.1 + 0.1 + 0.1) / 3 is not 0.1.
    let (a, b) = (trained(vec![vec![0.1; 1000]; 3]), untrained(vec![0.1; 1000]));
    assert!(!plain(1000).soft_difference(&a, &b, 1).unwrap().distinguishable.unwrap());
}

#[test]
fn more_comparisons_multiply_the_p_value_and_widen_the_interval() {
    let (a, b) = (seeds_solving([216, 220, 224]), seeds_solving([196, 200, 204]));
    let [one, ten] = [1, 10].map(|pairs| plain(400).difference(&a, &b, pairs).unwrap());
    assert_close(ten.p_value.unwrap() / one.p_value.unwrap(), 10.0, 1e-4);
    assert!(one.distinguishable.unwrap() && !ten.distinguishable.unwrap() && ten.high > one.high);
}

#[test]
fn a_gap_cancels_what_a_checkpoint_adds_to_both_splits() {
    let items = plain(400);
    let together = items
        .gap(&seeds_solving([200, 240, 280]), &items, &seeds_solving([140, 180, 220]))
        .unwrap();
    let crossed = items
        .gap(&seeds_solving([200, 240, 280]), &items, &seeds_solving([220, 180, 140]))
        .unwrap();
    assert_close(together.difference, 15.0, 1e-9);
    assert!(together.distinguishable.unwrap() && !crossed.distinguishable.unwrap());
}

#[test]
fn a_gap_adds_the_variances_of_its_splits() {
    let gap = |a, a_count, b, b_count| {
        plain(a_count)
            .gap(
                &trained(vec![solving(a, a_count)]),
                &plain(b_count),
                &trained(vec![solving(b, b_count)]),
            )
            .unwrap()
    };
    let halves = gap(50, 100, 100, 200);
    assert_close(halves.item_variance, 2500.0 / 99.0 + 2500.0 / 199.0 + 0.5 + 0.125, 1e-9);
    assert!(
        !gap(3, 3, 0, 3).distinguishable.unwrap() && !gap(4, 200, 0, 200).distinguishable.unwrap()
    );
}

#[test]
fn the_needed_items_match_the_textbook_count() {
    // 60 gains and 40 losses in 400: (1.96 + 0.84)² × variance 0.2475 / 0.05² is 777 items.
    let mut b = solving(100, 400);
    b[..60].fill(0.0);
    let difference = plain(400).difference(&untrained(solving(60, 400)), &untrained(b), 1).unwrap();
    let Needed { seeds: None, items: Some(items), .. } = difference.needed() else { panic!() };
    assert_close(items as f64, 777.0, 20.0);
}

#[test]
fn the_needed_seeds_match_the_textbook_count() {
    // Two groups that lie one deviation apart need 17 each, and no number of items helps.
    let [a, b] = [[50.0, 52.0, 54.0], [48.0, 50.0, 52.0]]
        .map(|scores| trained(scores.map(|score| vec![score; 1000]).to_vec()));
    let needed = plain(1000).soft_difference(&a, &b, 1).unwrap().needed();
    assert_eq!(needed, Needed { seeds: Some(17), items: None, both: None });
}

#[test]
fn no_number_of_seeds_makes_up_for_too_few_items() {
    let difference =
        plain(400).difference(&seeds_solving([203; 3]), &seeds_solving([200; 3]), 1).unwrap();
    assert!(matches!(difference.needed(), Needed { seeds: None, items: Some(401..), .. }));
}

#[test]
fn where_neither_would_do_alone_both_grow() {
    // A difference of 1, with a variance of 1 from 100 items and of 1 from four seeds. It takes
    // (1.96 + 0.84)² × 2 times as many of each, and a little more for Student's t.
    let luck = [-1.0, -1.0, 1.0, 1.0].map(|sign| sign * 3_f64.sqrt());
    let seed = |luck| (0..100).map(|item| 1.0 + luck + [9.95, -9.95][item % 2]).collect();
    let (a, b) = (trained(luck.map(seed).to_vec()), untrained(vec![0.0; 100]));
    let needed = plain(100).soft_difference(&a, &b, 1).unwrap().needed();
    let Needed { seeds: None, items: None, both: Some([seeds, items]) } = needed else {
        panic!("{needed:?}")
    };
    assert_close(seeds as f64, 4.0 * 15.7 + 1.0, 1.5);
    assert_eq!(items, 25 * seeds);
}

#[test]
fn runs_that_show_no_noise_get_no_interval() {
    let (one, equal) = (summary(&[0.1]).unwrap(), summary(&[0.1; 3]).unwrap());
    assert_eq!((one.deviation, one.low, one.high), (None, None, None));
    assert_eq!((equal.deviation, equal.low, equal.high), (Some(0.0), None, None));
}

#[test]
fn one_run_keeps_its_interval_and_several_need_no_borrowed_noise() {
    let run = |solved, noise| {
        plain(400).score(&Sample { seeds: vec![solving(solved, 400)], noise }).unwrap()
    };
    let borrowed = SeedNoise::of_reference(&[40.0, 50.0, 60.0]);
    let (only, alone) = (run(200, borrowed), across_runs(&[run(200, borrowed)]).unwrap());
    assert_eq!((alone.low, alone.high), (only.low, only.high));
    // t is 4.303 for three seeds, and Wilson's arm 4.9 for 400 items.
    assert_close(only.high.unwrap() - 50.0, 43.027_f64.hypot(4.9), 0.01);
    assert_eq!(across_runs(&[run(200, SeedNoise::Measured)]).unwrap().low, None);

    let three = |noise| across_runs(&[196, 200, 204].map(|solved| run(solved, noise))).unwrap();
    assert_eq!(three(borrowed), three(SeedNoise::Measured));
    assert_close(three(borrowed).high.unwrap() - 50.0, (4.303 / 3_f64.sqrt()).hypot(4.9), 0.02);
}

#[test]
fn tasks_weigh_equally_in_the_overall_mean() {
    let (three, two) = (summary(&[9.0, 10.0, 11.0]).unwrap(), summary(&[29.0, 31.0]).unwrap());
    let both = overall(&[three, two]).unwrap();
    assert_eq!(both.mean, 20.0);
    assert_close(
        both.high.unwrap() - 20.0,
        (4.302_653 / 3_f64.sqrt()).hypot(12.706_205) / 2.0,
        1e-5,
    );
    assert_eq!(overall(&[three, summary(&[30.0]).unwrap()]).unwrap().high, None);
}

#[test]
fn separation_uses_sample_variances_and_one_item_as_its_floor() {
    // The variances are 1 and 49, so the deviation is 5.
    assert_eq!(separation(&[59.0, 60.0, 61.0], &[33.0, 40.0, 47.0], 400), Some(4.0));
    assert_eq!(separation(&[60.0; 3], &[40.0; 3], 50), Some(10.0));
    assert_eq!(separation(&[60.0], &[40.0, 41.0], 50), None);
    assert_eq!(separation(&[60.0, f64::NAN], &[40.0, 41.0], 50), None);
    assert_eq!(separation(&[60.0; 3], &[40.0; 3], 0), None);
}

#[test]
fn refuses_what_it_cannot_measure() {
    let (items, good) = (plain(2), untrained(vec![0.0, 100.0]));
    let known =
        |deviation, seeds| Sample { noise: SeedNoise::Known { deviation, seeds }, ..good.clone() };
    assert!(matches!(Items::new(&[], &[]), Err(Error::Empty(_))));
    assert!(matches!(Items::new(&["a"], &["1", "2"]), Err(Error::Length { .. })));
    assert!(matches!(items.mean(&[1.0]), Err(Error::Length { .. })));
    assert!(matches!(items.score(&trained(vec![])), Err(Error::Empty(_))));
    assert!(matches!(items.score(&untrained(vec![0.0, 101.0])), Err(Error::OutOfBounds(_))));
    assert!(matches!(
        items.soft_score(&untrained(vec![0.0, f64::NEG_INFINITY])),
        Err(Error::Unusable(_))
    ));
    for bad in [known(1.0, 1), known(-1.0, 5), known(f64::NAN, 5)] {
        assert!(matches!(items.score(&bad), Err(Error::Calibration { .. })));
    }
    let twice = Sample { seeds: vec![vec![0.0; 2]; 2], noise: SeedNoise::Absent };
    assert!(matches!(items.score(&twice), Err(Error::Length { .. })));
    assert!(matches!(items.gap(&good, &items, &trained(twice.seeds)), Err(Error::Length { .. })));
    assert!(matches!(items.difference(&good, &good, 0), Err(Error::Count { .. })));
    assert_eq!(Items::new(&["a", "b"], &["1", "1"]).unwrap().score(&good), Err(Error::OneCluster));
    assert!(matches!(summary(&[]), Err(Error::Empty(_))));
    assert!(matches!(overall(&[]), Err(Error::Empty(_))));
}

fn any_sample(count: usize) -> impl Strategy<Value = Sample> {
    let value = prop_oneof![Just(0.0), Just(100.0), 0.0..100.0];
    let scale = prop_oneof![Just(0.0), Just(1e-200), Just(0.1), Just(1.0)];
    (prop::collection::vec(prop::collection::vec(value, count), 1..5), scale).prop_map(
        |(mut seeds, scale)| {
            seeds.iter_mut().flatten().for_each(|value| *value *= scale);
            Sample { seeds, noise: SeedNoise::of_reference(&[0.0, 40.0 * scale]) }
        },
    )
}

fn any_comparison() -> impl Strategy<Value = (Items, Sample, Sample)> {
    let items =
        prop::collection::vec(("[a-c]", "[a-z]"), 2..40).prop_filter_map("one cluster", |labels| {
            let (categories, clusters): (Vec<&str>, Vec<&str>) =
                labels.iter().map(|(a, b)| (a.as_str(), b.as_str())).unzip();
            clusters
                .iter()
                .any(|cluster| *cluster != clusters[0])
                .then(|| Items::new(&categories, &clusters).unwrap())
        });
    items.prop_flat_map(|items| {
        (Just(items.clone()), any_sample(items.count()), any_sample(items.count()))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::with_cases(100) })]

    #[test]
    fn interval_p_value_and_verdict_agree((items, a, b) in any_comparison(), pairs in 1..20_usize) {
        let score = items.score(&a).unwrap();
        prop_assert!([0.0, score.low.unwrap(), score.score, score.high.unwrap(), 100.0].is_sorted());

        for method in [Items::difference, Items::soft_difference] {
            let found = method(&items, &a, &b, pairs).unwrap();
            prop_assert_eq!(found.distinguishable, Some(found.is_gain() || found.is_loss()));
            prop_assert_eq!(found.distinguishable, Some(found.p_value.unwrap() < 0.05));
            prop_assert!(found.detectable().is_finite());
            // JSON has no NaN or infinity, so this also shows that every field is finite.
            let stored = serde_json::to_string(&found).unwrap();
            prop_assert_eq!(&serde_json::from_str::<Difference>(&stored).unwrap(), &found);

            let reversed = method(&items, &b, &a, pairs).unwrap();
            assert_close(reversed.low.unwrap(), -found.high.unwrap(), 1e-6 * found.high.unwrap().abs());

            let itself = method(&items, &a, &a, pairs).unwrap();
            prop_assert!(!itself.distinguishable.unwrap() && itself.p_value == Some(1.0));
            prop_assert_eq!(itself.needed(), Needed { seeds: None, items: None, both: None });
        }
    }
}
