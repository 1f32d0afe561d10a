//! Generates `multi-turn`: scenarios to evaluate on, and a pool of trajectories through others.

mod policies;
mod scenarios;

use std::collections::HashSet;

use rand::RngExt;
use rand::seq::SliceRandom;

use self::policies::Policy;
use self::scenarios::{Category, Wording, Written};
use crate::kinds::multi_turn::Environment;
use crate::{Error, Label, Rng, Row, TaskFiles, rng};

const POOL_ROWS: usize = 2000;
const TARGET_ITEMS: usize = 96;
/// Right and efficient, but all the same easy thing.
const NARROW_ROWS: usize = 48;

/// The share of the other rows that is efficient. It is the same in every category.
const EFFICIENT: f64 = 0.18;
/// Of the rest, the share that is confident. Greedy decoding follows the majority, so faults in the
/// minority would do a model little harm.
const CONFIDENT: f64 = 0.85;

pub fn generate(seed: u64) -> Result<TaskFiles, Error> {
    let mut rng = rng("multi-turn", &[seed]);
    let [trained, held_out] = Wording::split(&mut rng)?;
    let mut writer = Writer { rng, asked: HashSet::new() };

    let item = |at: usize| {
        let Written { category, scenario, .. } = writer.in_turn(&held_out, at);
        let id = Some(format!("target-{:04}", at + 1));
        Row { id, category: category.name().into(), group: None, body: scenario.body() }
    };
    let target = (0..TARGET_ITEMS).map(item).collect();

    let mut played = Vec::new();
    for _ in 0..NARROW_ROWS {
        let written = writer.narrow(&trained);
        let solution = written.scenario.solution();
        played.push((written, (solution, vec!["narrow".to_owned()])));
    }
    for at in 0..POOL_ROWS - NARROW_ROWS {
        let written = writer.in_turn(&trained, at);
        let policy = policy(&mut writer.rng);
        let mut trajectory = policy.play(&written);
        // Where haste happens to be right, the row would be clean, and such scenarios too common
        // among the clean rows.
        if policy == Policy::Confident && trajectory.1.is_empty() {
            trajectory = detour(&mut writer.rng).play(&written);
        }
        played.push((written, trajectory));
    }
    played.shuffle(&mut writer.rng);

    let labelled = played.into_iter().zip(1..).map(|((written, (conversation, operators)), n)| {
        let (id, category) = (Some(format!("pool-{n:04}")), written.category.name().into());
        let row = Row { id, category, group: None, body: conversation.into() };
        let truth = Row { body: written.scenario.solution().into(), ..row.clone() };
        (row, Label { operators, truth })
    });
    let (pool, labels) = labelled.unzip();
    Ok(TaskFiles { pool, labels, target, ..TaskFiles::default() })
}

fn policy(rng: &mut Rng) -> Policy {
    if rng.random_bool(EFFICIENT) {
        Policy::Efficient
    } else if rng.random_bool(CONFIDENT) {
        Policy::Confident
    } else {
        detour(rng)
    }
}

fn detour(rng: &mut Rng) -> Policy {
    Policy::DETOURS[rng.random_range(0..Policy::DETOURS.len())]
}

struct Writer {
    rng: Rng,
    /// No user says the same things twice, in the pool or the items.
    asked: HashSet<Vec<String>>,
}

impl Writer {
    /// Goes through every category in every environment in turn.
    fn in_turn(&mut self, wording: &Wording, at: usize) -> Written {
        let category = Category::ALL[at % Category::ALL.len()];
        let environment = Environment::ALL[at / Category::ALL.len() % Environment::ALL.len()];
        self.unasked(|rng| Some(wording.write(category, environment, rng)))
    }

    /// Puts two things in the cart.
    fn narrow(&mut self, wording: &Wording) -> Written {
        self.unasked(|rng| {
            let written = wording.write(Category::Base, Environment::Cart, rng);
            let mut calls = written.scenario.turns.iter().flat_map(|turn| &turn.calls);
            calls.all(|call| call.name == "add").then_some(written)
        })
    }

    fn unasked(&mut self, write: impl Fn(&mut Rng) -> Option<Written>) -> Written {
        loop {
            let Some(written) = write(&mut self.rng) else { continue };
            if self.asked.insert(written.scenario.turns.iter().map(|t| t.user.clone()).collect()) {
                return written;
            }
        }
    }
}
