//! Parts of datasets: for equal tokens, for a curve, and where time does not allow for all rows.

use datapalate_records::Error;
use datapalate_records::comparison::Plan;
use datapalate_stats::Look;
use datapalate_tasks::dataset::supervised_tokens;
use datapalate_tasks::{Dataset, Recipe, normalised, paired_order, rng};
use rand::seq::SliceRandom;

use super::arms::Round;
use super::curve::PARTS;
use crate::Bench;
use crate::cost::Size;

/// However short the time, a smaller sample would say nothing of the file.
const FEWEST_ROWS: usize = 200;
/// With fewer, an interval is mostly doubt about the noise itself.
const WANTED_SEEDS: usize = 5;

/// The time may be exceeded by this factor, where keeping to it would cost most of the rows.
const OVERRUN: f64 = 1.5;

pub struct Sampler<'a> {
    bench: &'a Bench,
    rows: usize,
    tokens: usize,
    /// In a proof, the original's rows. The others give samples that are as much smaller as they are.
    original: Option<usize>,
    /// Whether equal tokens are taken from the start.
    in_order: bool,
}

impl<'a> Sampler<'a> {
    pub fn new(
        bench: &'a Bench,
        Plan { options, sample_rows, .. }: &Plan,
        all: &[Dataset],
    ) -> Self {
        let least = |size: &dyn Fn(&Dataset) -> usize| all.iter().map(size).min();
        let rows = sample_rows.unwrap_or(usize::MAX);
        let tokens =
            least(&|whole| scaled(whole, rows).supervised).filter(|_| options.equal_tokens);
        let in_order = options.keep_order && options.equal_tokens && sample_rows.is_none();
        let original = all.iter().map(|whole| whole.rows.len()).max().filter(|_| options.is_proof);
        Self { bench, rows, tokens: tokens.unwrap_or(usize::MAX), original, in_order }
    }

    fn rows_of(&self, whole: &Dataset) -> usize {
        self.original.map_or(self.rows, |all| self.rows.min(all) * whole.rows.len() / all)
    }

    /// Without so many rows, drawn at random.
    pub fn less(&self, whole: &Dataset, rows: usize, seed: u64) -> Result<Dataset, Error> {
        let mut places = Vec::from_iter(0..whole.rows.len());
        places.shuffle(&mut rng("control", &[seed]));
        self.picked(whole, places.split_off(rows.min(places.len() - 1)))
    }

    pub fn takes_all(&self, whole: &Dataset) -> bool {
        whole.rows.len() <= self.rows_of(whole) && whole.supervised_tokens() <= self.tokens
    }

    /// One `part`th of the rows that the limits allow, in the file's order. With one seed, a smaller
    /// part lies within a larger, and the requests that datasets share are drawn in one order.
    pub fn part(&self, whole: &Dataset, part: usize, seed: u64) -> Result<Dataset, Error> {
        let request = |row| normalised(&self.bench.task.kind.request(row));
        let mut places = match self.in_order {
            true => Vec::from_iter(0..whole.rows.len()),
            false => paired_order(
                &Vec::from_iter(whole.rows.iter().map(request)),
                &mut rng("sample", &[seed]),
            ),
        };
        let mut taken = 0;
        let fitting = places.iter().take(self.rows_of(whole)).take_while(|place| {
            taken += supervised_tokens(&whole.examples[**place]);
            taken <= self.tokens
        });
        places.truncate(fitting.count().div_ceil(part).max(1));
        self.picked(whole, places)
    }

    fn picked(&self, whole: &Dataset, mut places: Vec<usize>) -> Result<Dataset, Error> {
        places.sort_unstable();
        Ok(self
            .bench
            .checker
            .dataset(places.iter().map(|place| whole.rows[*place].clone()).collect())?)
    }
}

/// Of a sample of at most so many rows.
fn scaled(whole: &Dataset, rows: usize) -> Size {
    Size::of_dataset(whole).sampled(rows)
}

/// The size of the samples, if the whole datasets would take longer than the plan allows.
pub fn rows_in_time(bench: &Bench, plan: &Plan, all: &[Dataset]) -> Result<Option<usize>, Error> {
    let Some(minutes) =
        plan.options.minutes.filter(|_| plan.options.may_sample && bench.is_timed())
    else {
        return Ok(None);
    };
    let largest = all.iter().map(|whole| whole.rows.len()).max().unwrap_or(0);
    if largest <= FEWEST_ROWS {
        return Ok(None);
    }
    let first = Round::first(bench, plan, all)?.arms;
    if bench.estimate(&first)? <= 60.0 * minutes {
        return Ok(None);
    }
    let sizes = Vec::from_iter(all.iter().map(Size::of_dataset));
    let of_pool =
        first.last().filter(|_| !bench.task.rows.pool.is_empty() && !plan.options.is_proof);
    let random = of_pool.and_then(|arm| arm.datasets().next()).map(Size::of_dataset);
    let parts = if plan.options.curve { PARTS.as_slice() } else { &[] };
    let seconds = |rows: usize, seeds: usize| {
        let trial = |size: Size| bench.cost.training(size) + bench.scoring_seconds(true);
        let of_parts =
            |size: Size| parts.iter().map(move |part| size.sampled(size.sequences.div_ceil(*part)));
        let samples = sizes.iter().map(|size| size.sampled(rows));
        let once = samples.clone().flat_map(of_parts).chain(random.map(|size| size.sampled(rows)));
        bench.scoring_seconds(false)
            + seeds as f64 * samples.map(trial).sum::<f64>()
            + plan.options.seeds as f64 * once.map(trial).sum::<f64>()
    };
    // Where scoring alone overruns the time, the fewest rows would save little more.
    let mut allowed = (60.0 * minutes).max(OVERRUN * seconds(FEWEST_ROWS, Look::FEWEST_SEEDS));
    // A recipe that repeats small datasets takes thousands of rows in the time of a few hundred.
    let Recipe { min_steps, batch, accumulation, .. } = bench.task.spec.recipe;
    let unrepeated = seconds(min_steps.unwrap_or(0) * batch * accumulation, Look::FEWEST_SEEDS);
    if min_steps.is_some() && unrepeated <= OVERRUN * 60.0 * minutes {
        allowed = allowed.max(unrepeated);
    }
    if seconds(largest, Look::FEWEST_SEEDS) <= allowed {
        return Ok(None);
    }
    // In round hundreds, since an estimate is no finer than that.
    let steps = Vec::from_iter((FEWEST_ROWS..largest).step_by(100));
    let fitting = |seeds| {
        steps[steps.partition_point(|rows| seconds(*rows, seeds) <= allowed).saturating_sub(1)]
    };
    // More seeds are worth half the rows, and no more.
    let choices = (Look::FEWEST_SEEDS..=WANTED_SEEDS).map(fitting);
    let rows = choices.filter(|rows| 2 * rows >= fitting(Look::FEWEST_SEEDS));
    let sizes = all
        .iter()
        .filter(|_| !plan.options.is_proof)
        .map(|whole| whole.rows.len().max(FEWEST_ROWS));
    Ok(rows.chain(sizes).min())
}
