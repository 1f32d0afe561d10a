//! A run trains its dataset once, and takes the noise of seeds from elsewhere.

use super::world::{Dataset, World};
use super::{affordable, assert_covered, contrast, covers, holds, rates};
use crate::{Items, Sample, SeedNoise, summary};

fn scores(items: &Items, sample: &Sample) -> Vec<f64> {
    sample.seeds.iter().map(|seed| items.mean(seed).unwrap()).collect()
}

/// Checks an agent's score, and its differences from random and from an expert that has one seed too.
fn assert_covered_by_references(count: usize, agent: Dataset, reference: Dataset) {
    let (world, agent) = (World::of(count), Dataset { seeds: 1, ..agent });
    let items = world.split();
    let name = format!(
        "one seed, noise from three [score, minus random, minus expert], {count} items, \
         {} ± {} against {} ± {}",
        agent.truth, agent.deviation, reference.truth, reference.deviation
    );
    assert_covered(rates(&name, affordable(count).max(600), |random| {
        let [submitted, expert, lender] =
            world.draw(&[agent, agent, reference], random).try_into().unwrap();
        let noise = SeedNoise::of_reference(&scores(&items, &lender));
        let [submitted, expert] = [submitted, expert].map(|sample| Sample { noise, ..sample });
        [
            holds(items.score(&submitted).unwrap(), agent.truth),
            covers(&contrast(&items, &submitted, &lender), agent.truth - reference.truth),
            covers(&contrast(&items, &submitted, &expert), 0.0),
        ]
    }));
}

#[test]
fn the_references_seeds_cover_one_seed() {
    for count in [100, 400, 1000] {
        for deviation in [0.0, 2.0, 4.0, 8.0] {
            let dataset = Dataset::new(50.0, deviation);
            assert_covered_by_references(count, dataset, dataset);
        }
    }
}

#[test]
fn references_near_the_floor_cover_a_noisier_seed_in_the_middle() {
    for (truth, deviation) in [(20.0, 3.0), (5.0, 1.5), (1.0, 0.5), (0.01, 0.0)] {
        assert_covered_by_references(400, Dataset::new(50.0, 4.0), Dataset::new(truth, deviation));
    }
}

#[test]
fn a_calibration_covers_one_seed() {
    let (world, dataset) = (World::of(400), Dataset::new(50.0, 4.0));
    let (items, once) = (world.split(), Dataset { seeds: 1, ..dataset });
    let name = "one seed, noise from a calibration [score, minus random, minus expert]";
    assert_covered(rates(name, 600, |random| {
        let datasets = [once, once, dataset, Dataset { seeds: 5, ..dataset }];
        let [submitted, expert, reference, calibration] =
            world.draw(&datasets, random).try_into().unwrap();
        let deviation = summary(&scores(&items, &calibration)).unwrap().deviation.unwrap();
        let noise = SeedNoise::Known { deviation, seeds: 5 };
        let [submitted, expert] = [submitted, expert].map(|sample| Sample { noise, ..sample });
        [
            holds(items.score(&submitted).unwrap(), 50.0),
            covers(&contrast(&items, &submitted, &reference), 0.0),
            covers(&contrast(&items, &submitted, &expert), 0.0),
        ]
    }));
}

#[test]
fn one_seed_alone_would_under_cover_and_so_gets_no_interval() {
    let (world, once) = (World::of(400), Dataset { seeds: 1, ..Dataset::new(50.0, 4.0) });
    let items = world.split();
    let [covered, shown] = rates("one seed each [covered by items, shown]", 200, |random| {
        let [a, b] = world.draw(&[once; 2], random).try_into().unwrap();
        [covers(&contrast(&items, &a, &b), 0.0), items.score(&a).unwrap().low.is_some()]
    });
    assert!(covered < 80.0 && shown == 0.0);
}
