//! Simulated experiments whose true scores are known exactly.
//!
//! A checkpoint has a level, which is its dataset's true score plus a seed effect. It solves an
//! item if the item's difficulty, uniform from 0 to 100, is below that level. Datasets, seeds and
//! the items of a cluster resemble each other by sharing difficulties, which leaves each uniform.

use crate::{Items, Sample, SeedNoise};

/// SplitMix64, because the library generators are too slow in a debug build for 10⁸ draws.
pub struct Random(pub u64);

impl Random {
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) >> 11) as f64 / (1_u64 << 53) as f64
    }

    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.uniform()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.uniform()).cos()
    }

    /// `difficulty` with probability `keep`, or else a fresh one.
    fn keep_or_redraw(&mut self, difficulty: f64, keep: f64) -> f64 {
        let draw = self.uniform();
        if draw < keep { difficulty } else { 100.0 * (draw - keep) / (1.0 - keep) }
    }
}

#[derive(Clone, Copy)]
pub struct Dataset {
    pub truth: f64,
    /// The deviation of the seed effect that all items share. Single items vary on top of it.
    pub deviation: f64,
    pub seeds: usize,
}

#[derive(Clone, Copy)]
pub struct World {
    pub items: usize,
    pub cluster_size: usize,
    /// Five categories of unequal size and difficulty, which clusters then span; or just one.
    pub categories: bool,
    /// The chance that an item is as hard for a dataset as it is in general.
    pub shared: f64,
    /// The chance that an item is as hard for a seed as it is for that seed's dataset.
    pub steady: f64,
    /// Between the seed effects of the first dataset and the others.
    pub seed_correlation: f64,
}

/// The chance that an item is as hard as its cluster.
const CLUSTERED: f64 = 0.7;

/// Each category's name and its distance from the true score, repeated along the items.
const CATEGORIES: [(&str, f64); 10] = [
    ("a", 20.0),
    ("b", 10.0),
    ("a", 20.0),
    ("c", 0.0),
    ("a", 20.0),
    ("b", 10.0),
    ("d", -10.0),
    ("a", 20.0),
    ("c", 0.0),
    ("e", -20.0),
];

impl World {
    /// Near a score of 50, two seeds disagree on 18% of the items and two datasets on 34%.
    pub const fn of(items: usize) -> World {
        World {
            items,
            cluster_size: 1,
            categories: false,
            shared: 0.7,
            steady: 0.8,
            seed_correlation: 0.0,
        }
    }

    pub fn split(&self) -> Items {
        let ids: Vec<String> =
            (0..self.items).map(|item| (item / self.cluster_size).to_string()).collect();
        let categories: Vec<&str> = (0..self.items).map(|item| self.category(item).0).collect();
        Items::new(&categories, &Vec::from_iter(ids.iter().map(String::as_str))).unwrap()
    }

    /// Draws fresh items and fresh seeds, and scores each dataset on them.
    pub fn draw(&self, datasets: &[Dataset], random: &mut Random) -> Vec<Sample> {
        let general = self.difficulties(random);
        let most_seeds = datasets.iter().map(|dataset| dataset.seeds).max().unwrap();
        let common_luck: Vec<f64> = (0..most_seeds).map(|_| random.normal()).collect();
        let sample = |(index, dataset): (usize, &Dataset)| {
            let sign = if index == 0 { self.seed_correlation.signum() } else { 1.0 };
            let strength = self.seed_correlation.abs();
            let mut difficulties = self.difficulties(random);
            for (difficulty, general) in difficulties.iter_mut().zip(&general) {
                if random.uniform() < self.shared {
                    *difficulty = *general;
                }
            }
            let seed = |common: &f64| {
                let luck =
                    sign * strength.sqrt() * common + (1.0 - strength).sqrt() * random.normal();
                self.evaluate(dataset.level(luck), &difficulties, random)
            };
            let seeds = common_luck[..dataset.seeds].iter().map(seed).collect();
            Sample { seeds, noise: SeedNoise::Measured }
        };
        datasets.iter().enumerate().map(sample).collect()
    }

    pub fn difficulties(&self, random: &mut Random) -> Vec<f64> {
        let mut difficulties = vec![0.0; self.items];
        if self.cluster_size == 1 {
            difficulties.fill_with(|| 100.0 * random.uniform());
            return difficulties;
        }
        for cluster in difficulties.chunks_mut(self.cluster_size) {
            let source = 100.0 * random.uniform();
            cluster.fill_with(|| random.keep_or_redraw(source, CLUSTERED));
        }
        difficulties
    }

    pub fn evaluate(&self, level: f64, difficulties: &[f64], random: &mut Random) -> Vec<f64> {
        let mut scores = difficulties.to_vec();
        for (item, score) in scores.iter_mut().enumerate() {
            let solved = random.keep_or_redraw(*score, self.steady) < level + self.category(item).1;
            *score = if solved { 100.0 } else { 0.0 };
        }
        scores
    }

    fn category(&self, item: usize) -> (&'static str, f64) {
        if self.categories { CATEGORIES[item % CATEGORIES.len()] } else { ("all", 0.0) }
    }
}

impl Dataset {
    pub const fn new(truth: f64, deviation: f64) -> Dataset {
        Dataset { truth, deviation, seeds: 3 }
    }

    /// The seed effect is log-normal in the distance to the nearer bound: almost normal in the
    /// middle, and skewed near the floor and the ceiling, as it has to be.
    pub fn level(&self, luck: f64) -> f64 {
        let room = self.truth.min(100.0 - self.truth);
        let variance = (self.deviation / room).powi(2).ln_1p();
        let distance = |luck: f64| room * (variance.sqrt() * luck - variance / 2.0).exp();
        if self.truth <= 50.0 { distance(luck) } else { 100.0 - distance(-luck) }
    }
}
