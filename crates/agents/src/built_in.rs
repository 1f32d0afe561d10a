//! The list of built-in agents.

use datapalate_arena::{Selection, View};
use datapalate_records::Error;
use datapalate_tasks::{Spec, rng, subset};

use crate::{Selector, audit, negatives, questions, rankers, rules};

const RANDOM: &str = "random";

static BUILT_IN: [Selector; 17] = [
    Selector::writing(RANDOM, |_| true, random),
    rules::RULES,
    negatives::BM25,
    negatives::DENSE,
    negatives::DENSE_MARGIN,
    negatives::DENSE_STRING,
    questions::GENERIC,
    questions::GAPS,
    questions::HELPER,
    rankers::RANDOM,
    rankers::LENGTH,
    rankers::HIGH_LOSS,
    rankers::LOW_LOSS,
    rankers::CUES,
    rankers::COVERAGE,
    audit::CLEANER,
    audit::RANKER,
];

fn random(view: &View) -> Result<Selection, Error> {
    let drawn = || subset(view.pool(), view.count(), &mut rng("random agent", &[view.seed]));
    let rows = view.random_construction().unwrap_or_else(|| drawn().into_iter().cloned().collect());
    Ok(Selection::Rows(rows, None))
}

/// Those that can play this task.
pub fn selectors(spec: &Spec) -> impl Iterator<Item = &'static Selector> {
    BUILT_IN.iter().filter(|selector| selector.plays(spec))
}

/// What `calibrate` sets between random and the expert.
pub fn baselines(spec: &Spec) -> impl Iterator<Item = &'static Selector> {
    selectors(spec).filter(|selector| ![RANDOM, audit::NAME].contains(&selector.name))
}

/// What it sets there too, without the gate's limit on how good they may be.
pub fn methods(spec: &Spec) -> impl Iterator<Item = &'static Selector> {
    selectors(spec).filter(|selector| selector.name == audit::NAME)
}

pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|selector| selector.name == name)
}
