//! Paired seeds that are added until the answer is clear, the items are the limit, or time is up.

use super::world::{Dataset, Random, World};
use super::{assert_covered, rates};
use crate::sample::Scale;
use crate::{Items, Look, Sample, SeedNoise};

/// The difference and its margin, when the work ends.
fn ending(items: &Items, all: &[Sample], scale: Scale, within: f64) -> (f64, f64) {
    let most = all[0].seeds.len();
    let at = |seeds: usize| {
        let first = |of: &Sample| Sample { seeds: of.seeds[..seeds].to_vec(), noise: of.noise };
        let found = items.paired_by_seed(&first(&all[0]), &first(&all[1]), scale).unwrap();
        let (size, margin) = (found.difference.abs(), |look: Look| found.noise.margin(look.level));
        let early = Look::early(seeds).map(margin);
        match seeds == most || found.noise.is_limited_by_items() {
            true => Some(margin(Look::last(seeds))),
            false => early.filter(|margin| size > *margin || size + margin < within),
        }
        .map(|margin| (found.difference, margin))
    };
    (Look::FEWEST_SEEDS..=most).find_map(at).unwrap()
}

/// Whether the interval holds the truth. If that is 0, a miss is a false alarm.
fn covered(name: &str, world: World, [gap, deviation]: [f64; 2], seeds: usize) -> [f64; 1] {
    let (items, of) = (world.split(), |truth| Dataset { truth, deviation, seeds });
    let name = format!("coverage with stopping, {name}, gap {gap}, deviation {deviation}");
    rates(&format!("{name}, up to {seeds} seeds"), 300, |random| {
        let samples = world.draw(&[of(50.0 + gap), of(50.0)], random);
        let (found, margin) = ending(&items, &samples, Scale::Bounded, 6.0);
        [(found - gap).abs() <= margin]
    })
}

#[test]
fn stopping_early_keeps_false_alarms_and_coverage() {
    for (name, world) in [
        ("100 items", World::of(100)),
        ("400 items, paired luck", World { seed_correlation: 0.8, ..World::of(400) }),
        ("400 items, opposite luck", World { seed_correlation: -0.8, ..World::of(400) }),
        ("400 items, alike for both", World { shared: 1.0, ..World::of(400) }),
    ] {
        for (deviation, seeds) in [(0.0, 20), (2.0, 3), (2.0, 20), (4.0, 6)] {
            let [quiet] = covered(name, world, [0.0, deviation], seeds);
            assert!(quiet >= 95.0 - slack(), "{name}: {:.1}% false alarms", 100.0 - quiet);
            assert_covered(
                covered(name, world, [8.0, deviation], seeds).map(|rate| rate + slack()),
            );
        }
    }
}

/// Two standard errors of a rate near 95%. `docs/method.md` has the rates from many more experiments.
fn slack() -> f64 {
    2.0 * (95.0 * 5.0 / super::replications(300) as f64).sqrt()
}

#[test]
fn stopping_early_holds_where_seeds_are_the_only_noise() {
    let items = World::of(20).split();
    let [quiet] = rates("coverage with stopping, seeds alone", 2000, |random: &mut Random| {
        let mut sample = || {
            let seeds = (0..Look::MOST_SEEDS).map(|_| vec![random.normal(); 20]).collect();
            Sample { seeds, noise: SeedNoise::Measured }
        };
        let (found, margin) = ending(&items, &[sample(), sample()], Scale::Soft, 0.0);
        [found.abs() <= margin]
    });
    assert!(quiet >= 94.0, "{:.1}% false alarms", 100.0 - quiet);
}

#[test]
fn luck_that_both_datasets_share_cancels() {
    let world = World { seed_correlation: 1.0, ..World::of(2000) };
    let (items, of) = (world.split(), |truth| Dataset { truth, deviation: 5.0, seeds: 6 });
    let [paired, apart] = rates("power [paired, unpaired]", 100, |random| {
        let samples = world.draw(&[of(49.0), of(44.0)], random);
        [Items::paired_by_seed, Items::paired].map(|contrast| {
            let found = contrast(&items, &samples[0], &samples[1], Scale::Bounded).unwrap();
            found.difference > found.noise.margin(Look::ONLY.level)
        })
    });
    assert!(paired > 85.0 && apart < 40.0, "{paired} and {apart}");
}
