//! Seeded simulations of coverage, power and false verdicts: the figures in `docs/method.md`.
//!
//! `DATAPALATE_TEST_REPLICATIONS` sets the number of experiments behind each figure.

mod looks;
mod one_seed;
mod world;

use world::{Dataset, Random, World};

use crate::basics::ALPHA;
use crate::difference::Contrast;
use crate::sample::Scale;
use crate::{Estimate, Items, Sample, SeedNoise, across_runs, overall, summary};

const LEAST_COVERAGE: f64 = 93.0;

fn replications(usual: usize) -> usize {
    match std::env::var("DATAPALATE_TEST_REPLICATIONS") {
        Ok(count) => count.parse().expect("DATAPALATE_TEST_REPLICATIONS must be a whole number"),
        Err(_) => usual,
    }
}

/// The percentage of experiments in which each of `N` things happened.
fn rates<const N: usize>(
    name: &str,
    replications: usize,
    mut experiment: impl FnMut(&mut Random) -> [bool; N],
) -> [f64; N] {
    let replications = self::replications(replications);
    let mut random = Random(
        name.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(31).wrapping_add(byte.into())),
    );
    let mut counts = [0_u32; N];
    for _ in 0..replications {
        for (count, happened) in counts.iter_mut().zip(experiment(&mut random)) {
            *count += u32::from(happened);
        }
    }
    let rates = counts.map(|count| 100.0 * f64::from(count) / replications as f64);
    println!("{name}: {rates:.1?} of {replications}");
    rates
}

/// Replications that keep the suite quick in a debug build.
fn affordable(items: usize) -> usize {
    (150_000 / items).max(300)
}

fn assert_covered<const N: usize>(rates: [f64; N]) {
    assert!(rates.iter().all(|&rate| rate >= LEAST_COVERAGE), "coverage is {rates:.1?}");
}

/// Stops short of a `Difference`, whose p-value would take most of the time.
fn contrast(items: &Items, a: &Sample, b: &Sample) -> Contrast {
    items.paired(a, b, Scale::Bounded).unwrap()
}

fn covers(contrast: &Contrast, truth: f64) -> bool {
    (contrast.difference - truth).abs() <= contrast.noise.margin(ALPHA)
}

fn holds(estimate: Estimate, truth: f64) -> bool {
    lies_in(estimate.low, estimate.high, truth)
}

fn lies_in(low: Option<f64>, high: Option<f64>, truth: f64) -> bool {
    (low.unwrap()..=high.unwrap()).contains(&truth)
}

/// Checks the intervals of a − b and of a alone.
fn assert_coverage(name: &str, world: World, a: Dataset, b: Dataset) {
    let items = world.split();
    let name = format!("coverage [difference, score], {} items, {name}", world.items);
    assert_covered(rates(&name, affordable(world.items), |random| {
        let samples = world.draw(&[a, b], random);
        [
            covers(&contrast(&items, &samples[0], &samples[1]), a.truth - b.truth),
            holds(items.score(&samples[0]).unwrap(), a.truth),
        ]
    }));
}

fn assert_coverage_at_each_deviation(items: usize) {
    for (deviation, seed_correlation) in
        [(0.0, 0.0), (1.0, 0.0), (2.0, 0.0), (4.0, 0.0), (2.0, 0.8), (4.0, 0.8)]
    {
        assert_coverage(
            &format!("deviation {deviation}, seed correlation {seed_correlation}"),
            World { seed_correlation, ..World::of(items) },
            Dataset::new(55.0, deviation),
            Dataset::new(45.0, deviation),
        );
    }
}

#[test]
fn intervals_cover_with_100_items() {
    assert_coverage_at_each_deviation(100);
}

#[test]
fn intervals_cover_with_400_items() {
    assert_coverage_at_each_deviation(400);
}

#[test]
fn intervals_cover_with_1000_items() {
    assert_coverage_at_each_deviation(1000);
}

#[test]
fn intervals_cover_with_clusters_and_categories() {
    let (a, b) = (Dataset::new(55.0, 2.0), Dataset::new(45.0, 2.0));
    assert_coverage("five categories", World { categories: true, ..World::of(100) }, a, b);
    assert_coverage("clusters of 10", World { cluster_size: 10, ..World::of(100) }, a, b);
    let both = World { cluster_size: 7, categories: true, ..World::of(400) };
    assert_coverage("clusters of 7 across five categories", both, a, b);
}

#[test]
fn intervals_cover_near_the_floor_and_the_ceiling() {
    for (items, a, b, deviation) in [
        (100, 1.0, 3.0, 0.5),
        (100, 98.0, 90.0, 1.0),
        (400, 3.0, 2.0, 1.0),
        (1000, 95.0, 97.0, 2.0),
    ] {
        let name = format!("scores {a} and {b}, deviation {deviation}");
        assert_coverage(
            &name,
            World::of(items),
            Dataset::new(a, deviation),
            Dataset::new(b, deviation),
        );
    }
}

#[test]
fn intervals_cover_when_the_datasets_differ_in_seeds_or_noise() {
    let world = World::of(1000);
    let (noisy, calm) = (Dataset::new(55.0, 4.0), Dataset::new(45.0, 0.0));
    assert_coverage("deviations 4 and 0", world, noisy, calm);
    assert_coverage(
        "deviations 4 and 0, 2 and 5 seeds",
        world,
        Dataset { seeds: 2, ..noisy },
        Dataset { seeds: 5, ..calm },
    );
    assert_coverage(
        "deviations 4 and 0, 5 seeds and none",
        World { steady: 1.0, ..world },
        Dataset { seeds: 5, ..noisy },
        Dataset { seeds: 1, ..calm },
    );
    assert_coverage(
        "deviations 4 and 0, 3 seeds and none",
        World { steady: 1.0, ..world },
        noisy,
        Dataset { seeds: 1, ..calm },
    );
}

#[test]
fn ignoring_seed_noise_under_covers() {
    let world = World::of(1000);
    let items = world.split();
    let [with, without] = rates(
        "1000 items, deviation 4 [with seed noise, items only]",
        affordable(1000),
        |random| {
            let samples = world.draw(&[Dataset::new(50.0, 4.0); 2], random);
            let mut contrast = contrast(&items, &samples[0], &samples[1]);
            let with = covers(&contrast, 0.0);
            contrast.noise.items += contrast.noise.interaction();
            contrast.noise.seeds.clear();
            [with, covers(&contrast, 0.0)]
        },
    );
    assert_covered([with]);
    assert!(without < 75.0);
}

#[test]
fn soft_intervals_cover_skewed_scores() {
    // Log-probabilities: minus an exponential item loss with mean 5, scaled by the dataset.
    for (count, deviation) in [(100, 0.05), (400, 0.5)] {
        let items = World::of(count).split();
        let name =
            format!("soft coverage [difference, score], {count} items, deviation {deviation}");
        assert_covered(rates(&name, affordable(count), |random| {
            let losses: Vec<f64> =
                (0..count).map(|_| -5.0 * (1.0 - random.uniform()).ln()).collect();
            let [a, b] = [0.9, 1.0].map(|scale| {
                let seed = |_| {
                    let luck = deviation * random.normal();
                    losses
                        .iter()
                        .map(|loss| luck - scale * loss * (0.8 + 0.4 * random.uniform()))
                        .collect()
                };
                Sample { seeds: (0..3).map(seed).collect(), noise: SeedNoise::Measured }
            });
            [
                covers(&items.paired(&a, &b, Scale::Soft).unwrap(), 0.5),
                holds(items.soft_score(&a).unwrap(), -4.5),
            ]
        }));
    }
}

#[test]
fn intervals_cover_when_seeds_are_the_only_noise() {
    // The hardest case for three seeds.
    let items = World::of(100).split();
    for ratio in [1.0, 0.5, 0.25, 0.1, 0.0] {
        let name = format!("seed noise alone, deviations 1 and {ratio} [at 95%, at 99.5%]");
        let [covered, _] = rates(&name, affordable(100), |random| {
            let [a, b] = [1.0, ratio].map(|deviation| {
                let seeds = (0..3).map(|_| vec![deviation * random.normal(); 100]).collect();
                Sample { seeds, noise: SeedNoise::Measured }
            });
            let contrast = items.paired(&a, &b, Scale::Soft).unwrap();
            [ALPHA, ALPHA / 10.0]
                .map(|alpha| contrast.difference.abs() <= contrast.noise.margin(alpha))
        });
        assert_covered([covered]);
    }
}

#[test]
fn intervals_cover_with_lopsided_categories() {
    let world = World::of(100);
    let ids: Vec<String> = (0..100).map(|item| item.to_string()).collect();
    let clusters = Vec::from_iter(ids.iter().map(String::as_str));
    for rare in [1, 3, 10] {
        let categories =
            Vec::from_iter((0..100).map(|item| if item < rare { "rare" } else { "common" }));
        let items = Items::new(&categories, &clusters).unwrap();
        let name = format!("coverage [difference, score], categories of {rare} and {}", 100 - rare);
        assert_covered(rates(&name, affordable(200), |random| {
            let samples = world.draw(&[Dataset::new(70.0, 2.0), Dataset::new(50.0, 2.0)], random);
            [
                covers(&contrast(&items, &samples[0], &samples[1]), 20.0),
                holds(items.score(&samples[0]).unwrap(), 70.0),
            ]
        }));
    }
}

#[test]
fn seeds_with_opposite_effects_are_not_covered() {
    let world = World { seed_correlation: -1.0, ..World::of(1000) };
    let items = world.split();
    let [covered] = rates(
        "coverage, 1000 items, deviation 4, seed correlation -1",
        affordable(1000),
        |random| {
            let samples = world.draw(&[Dataset::new(50.0, 4.0); 2], random);
            [covers(&contrast(&items, &samples[0], &samples[1]), 0.0)]
        },
    );
    assert!((80.0..LEAST_COVERAGE).contains(&covered), "update the limits in docs/method.md");
}

#[test]
fn gaps_between_splits_cover() {
    let (small, large) = (World::of(100), World::of(200));
    let (small_items, large_items) = (small.split(), large.split());
    for (truth, seeds) in [(50.0, 1), (50.0, 3), (95.0, 1)] {
        assert_covered(rates(
            &format!("gap coverage, score {truth}, {seeds} seeds"),
            100,
            |random| {
                let dataset = Dataset::new(truth, 2.0);
                let levels: Vec<f64> = (0..seeds).map(|_| dataset.level(random.normal())).collect();
                let [a, b] = [small, large].map(|world| {
                    let difficulties = world.difficulties(random);
                    let seeds =
                        levels.iter().map(|&level| world.evaluate(level, &difficulties, random));
                    Sample { seeds: seeds.collect(), noise: SeedNoise::Measured }
                });
                [covers(&small_items.unpaired(&a, &large_items, &b).unwrap(), 0.0)]
            },
        ));
    }
}

#[test]
fn the_overall_mean_covers_when_one_task_is_noisier() {
    assert_covered(rates("overall coverage, three tasks of three runs", 2_000, |random| {
        let tasks = [5.0, 1.0, 0.2]
            .map(|deviation| summary(&[0; 3].map(|_| deviation * random.normal())).unwrap());
        let overall = overall(&tasks).unwrap();
        [overall.low.unwrap() <= 0.0 && 0.0 <= overall.high.unwrap()]
    }));
}

#[test]
fn the_leaderboard_covers_both_the_items_and_the_runs() {
    for (count, runs, deviation) in [(100, 3, 1.0), (400, 2, 8.0), (400, 3, 4.0), (100, 10, 1.0)] {
        let world = World::of(count);
        let (items, name) = (world.split(), format!("{count} items, {runs} runs, {deviation}"));
        assert_covered(rates(&format!("leaderboard [task, overall], {name}"), 500, |random| {
            let tasks = [20.0, 50.0, 80.0].map(|truth| {
                let agent = Dataset { truth, deviation, seeds: runs };
                let alone = |scores| Sample { seeds: vec![scores], noise: SeedNoise::Measured };
                let each = world.draw(&[agent], random).remove(0).seeds.into_iter();
                across_runs(&Vec::from_iter(each.map(|run| items.score(&alone(run)).unwrap())))
                    .unwrap()
            });
            let all = overall(&tasks).unwrap();
            [lies_in(tasks[0].low, tasks[0].high, 20.0), lies_in(all.low, all.high, 50.0)]
        }));
    }
}

fn power(name: &str, world: World, gap: f64, replications: usize) -> f64 {
    let items = world.split();
    let datasets = [50.0 + gap / 2.0, 50.0 - gap / 2.0].map(|truth| Dataset::new(truth, 2.0));
    let name = format!("power, gap {gap:.1}, {} items, {name}", world.items);
    let [power] = rates(&name, replications, |random| {
        let samples = world.draw(&datasets, random);
        let contrast = contrast(&items, &samples[0], &samples[1]);
        [contrast.difference > contrast.noise.margin(ALPHA)]
    });
    power
}

#[test]
fn twelve_points_are_told_on_400_items() {
    assert!(power("realistic", World::of(400), 12.0, 500) >= 80.0);
}

#[test]
fn twelve_points_are_told_even_if_pairing_gains_nothing() {
    // The power is under two points above its target, so it takes many replications to tell.
    let world = World { shared: 0.0, ..World::of(400) };
    assert!(power("unrelated items", world, 12.0, 5_000) >= 80.0);
}

#[test]
fn twelve_points_are_at_the_limit_if_averaging_seeds_gains_nothing_either() {
    let world = World { shared: 0.0, steady: 1.0, ..World::of(400) };
    let power = power("unrelated items that seeds agree on", world, 12.0, 600);
    assert!((75.0..85.0).contains(&power), "update the limits in docs/method.md");
}

#[test]
fn the_detectable_difference_has_the_power_that_it_claims() {
    let world = World::of(400);
    let items = world.split();
    let mut random = Random(1);
    let squares = (0..200).map(|_| {
        let samples = world.draw(&[Dataset::new(55.0, 2.0), Dataset::new(45.0, 2.0)], &mut random);
        items.difference(&samples[0], &samples[1], 1).unwrap().detectable().powi(2)
    });
    // Variances are estimated without bias and deviations are not, so average the squares.
    let detectable = (squares.sum::<f64>() / 200.0).sqrt();
    let power = power("at the detectable difference", world, detectable, 1_000);
    assert!((75.0..90.0).contains(&power));
}

#[test]
fn equal_datasets_are_seldom_told_apart_among_six_pairs() {
    for (count, deviations) in [(100, [2.0; 4]), (1000, [4.0; 4]), (1000, [4.0, 2.0, 1.0, 0.0])] {
        let world = World::of(count);
        let items = world.split();
        let name =
            format!("any false verdict [corrected, not], {count} items, deviations {deviations:?}");
        let [corrected, uncorrected] = rates(&name, affordable(count), |random| {
            let samples =
                world.draw(&deviations.map(|deviation| Dataset::new(50.0, deviation)), random);
            let pairs = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
                .map(|(a, b)| contrast(&items, &samples[a], &samples[b]));
            [ALPHA / 6.0, ALPHA].map(|alpha| {
                pairs.iter().any(|pair| pair.difference.abs() > pair.noise.margin(alpha))
            })
        });
        assert!(corrected <= 5.0 && uncorrected > 5.0);
    }
}
