//! The signals that a selection followed: how its rows differ from random ones.

use std::collections::HashSet;

use datapalate_records::Error;
use datapalate_records::signals::{Measure, Signal, Signals};
use datapalate_stats::{Summary, summary};
use datapalate_tasks::changes::Changes;
use datapalate_tasks::{Dataset, Row, normalised, rng, subset};
use rayon::prelude::*;

use crate::Arena;

/// Of each selection. These cost a forward pass each, and the random rows get twice as many.
const LOSS_ROWS: usize = 32;
const DIVERSITY_ROWS: usize = 200;
/// A smaller shift, in deviations of the random rows, does not stand out however sure it is.
const NOTABLE: f64 = 0.3;

/// There is at least one selection. Nothing here is charged to the agent.
pub fn signals(arena: &Arena, selections: &[&Dataset], random: &Dataset) -> Signals {
    let (bench, task, view) = (&arena.bench, &arena.bench.task, arena.view(0));
    let sample = |rows: &[Row], count| -> Vec<Row> {
        subset(rows, count, &mut rng("signals", &[])).into_iter().cloned().collect()
    };
    let all = || [random].into_iter().chain(selections.iter().copied());

    let lengths = all().map(|selection| {
        let length = |row: &Vec<_>| crate::view::tokens(row) as f64;
        selection.examples.iter().map(length).collect()
    });
    let size = all().map(|selection| selection.rows.len()).fold(DIVERSITY_ROWS, usize::min);
    let distances = all().map(|selection| {
        let words = |row: &Row| format!("{} {}", task.kind.request(row), task.kind.answer(row));
        nearest_distances(&Vec::from_iter(sample(&selection.rows, size).iter().map(words)))
    });
    let losses = all().enumerate().map(|(place, selection)| {
        let rows = sample(&selection.rows, if place == 0 { 2 * LOSS_ROWS } else { LOSS_ROWS });
        Ok(view.losses(&rows)?.iter().filter_map(|row| row.loss).collect())
    });
    // Under Slurm this machine may not hold the model, and a document may not fit its context.
    let has_loss = !task.kind.info().only_reads()
        && !bench.site.is_slurm()
        && task.spec.recipe.pretraining.is_none();
    let losses = if has_loss { losses.collect() } else { Ok(Vec::new()) };
    let losses = losses.unwrap_or_else(|cause: Error| {
        bench
            .lab
            .progress
            .note(&format!("The selection's loss is left out of the report: {cause}"));
        Vec::new()
    });
    Signals {
        length: signal(lengths.collect()),
        loss: signal(losses),
        diversity: signal(distances.collect()),
        from_pool: Changes::between(task.kind, &task.rows.pool, &selections[0].rows).counts(),
    }
}

/// Takes the random rows' values, and then each selection's. Nothing if any has none.
fn signal(values: Vec<Vec<f64>>) -> Option<Signal> {
    let summaries: Vec<Summary> =
        values.iter().map(|sample| summary(sample).ok()).collect::<Option<_>>()?;
    let (random, selections) = summaries.split_first()?;
    let margin = |summary: &Summary| summary.high.map_or(0.0, |high| high - summary.mean);
    let measure = |summary: &Summary| {
        let least =
            (margin(summary) + margin(random)).max(NOTABLE * random.deviation.unwrap_or(0.0));
        Measure {
            summary: *summary,
            stands_out: summary.count.min(random.count) > 1
                && (summary.mean - random.mean).abs() > least + 1e-9,
        }
    };
    Some(Signal { random: *random, selections: selections.iter().map(measure).collect() })
}

/// For each text, the Jaccard distance between its words and those of the nearest other.
fn nearest_distances(texts: &[String]) -> Vec<f64> {
    let plain: Vec<String> = texts.iter().map(|text| normalised(text)).collect();
    let words: Vec<HashSet<&str>> = plain.iter().map(|text| text.split(' ').collect()).collect();
    let distance = |a: &HashSet<&str>, b: &HashSet<&str>| {
        let shared = a.intersection(b).count();
        1.0 - shared as f64 / (a.len() + b.len() - shared) as f64
    };
    let nearest = |(place, text)| {
        let others = words.iter().enumerate().filter(|(other, _)| *other != place);
        others.map(|(_, other)| distance(text, other)).min_by(f64::total_cmp)
    };
    words.par_iter().enumerate().filter_map(nearest).collect()
}
