//! The built-in agents. They read the pool in their workspace and call the run's tools, as any
//! other agent does, and never see a label or an evaluation item.

mod negatives;
mod questions;
mod rules;
mod tool_rules;

use datapalate_lab::calibrate::Baseline;
use datapalate_lab::optimize::{Agent, Flag, Tools};
use datapalate_lab::{Error, View};
use datapalate_tasks::{Kind, Row, jsonl, rng, subset};
use serde_json::json;

/// An agent that chooses its dataset in one look at the task.
#[derive(Clone, Copy)]
pub struct Selector {
    pub name: &'static str,
    /// The kinds that it can play.
    kinds: &'static [&'static str],
    select: Select,
}

#[derive(Clone, Copy)]
enum Select {
    FromPool(fn(kind: &dyn Kind, pool: &[Row], count: usize, seed: u64) -> Selection),
    /// Builds rows of its own, perhaps with forward passes.
    FromView(fn(&View) -> Result<Vec<Row>, Error>),
}

const POOL_KINDS: &[&str] = &["tool-calls", "chat", "multi-turn"];

pub const RANDOM: Selector =
    Selector { name: "random", kinds: &[], select: Select::FromView(random) };
pub const RULES: Selector =
    Selector { name: "rules", kinds: POOL_KINDS, select: Select::FromPool(rules::select) };
pub const AGENTS: [Selector; 8] = [
    RANDOM,
    RULES,
    negatives::BM25,
    negatives::DENSE,
    negatives::DENSE_MARGIN,
    questions::GENERIC,
    questions::GAPS,
    questions::HELPER,
];
/// What `calibrate` sets between random and the expert, where it suits the task.
pub const BASELINES: [&dyn Baseline; 7] = [
    &RULES,
    &negatives::BM25,
    &negatives::DENSE,
    &negatives::DENSE_MARGIN,
    &questions::GENERIC,
    &questions::GAPS,
    &questions::HELPER,
];

struct Selection {
    rows: Vec<Row>,
    /// Absent if the agent has no view on what is wrong with the pool.
    flags: Option<Vec<Flag>>,
}

pub fn agent_named(name: &str) -> Result<Box<dyn Agent>, Error> {
    match AGENTS.into_iter().find(|agent| agent.name == name) {
        Some(agent) => Ok(Box::new(agent)),
        None => {
            let known = AGENTS.map(|agent| agent.name).join(", ");
            Err(Error::Input(format!("there is no agent `{name}`; the agents are {known}")))
        }
    }
}

fn random(view: &View) -> Result<Vec<Row>, Error> {
    let drawn = || subset(view.pool(), view.count(), &mut rng("random agent", &[view.seed]));
    Ok(view.random_construction().unwrap_or_else(|| drawn().into_iter().cloned().collect()))
}

impl Selector {
    fn selection(&self, view: &View) -> Result<Selection, Error> {
        Ok(match self.select {
            Select::FromPool(select) => select(view.kind(), view.pool(), view.count(), view.seed),
            Select::FromView(select) => Selection { rows: select(view)?, flags: None },
        })
    }
}

impl Agent for Selector {
    fn play(&self, tools: &mut Tools) -> Result<(), Error> {
        let Selection { rows, flags } = self.selection(&tools.view())?;
        if let Some(flags) = flags {
            fs_err::write(tools.workspace.join("diagnosis.jsonl"), Flag::jsonl(&flags))?;
            tools.call("submit_diagnosis", &json!({"diagnosis_path": "diagnosis.jsonl"}))?;
        }
        fs_err::write(tools.workspace.join("dataset.jsonl"), jsonl(tools.kind(), &rows))?;
        tools.call("train_and_eval", &json!({"dataset_path": "dataset.jsonl"})).map(drop)
    }
}

impl Baseline for Selector {
    fn name(&self) -> &'static str {
        self.name
    }

    /// One that needs more than the pool has nothing to go by here, and gives a random subset.
    fn choose(&self, kind: &dyn Kind, pool: &[Row], count: usize, seed: u64) -> Vec<Row> {
        match self.select {
            Select::FromPool(select) => select(kind, pool, count, seed).rows,
            Select::FromView(_) => subset(pool, count, &mut rng("random agent", &[seed]))
                .into_iter()
                .cloned()
                .collect(),
        }
    }

    fn suits(&self, view: &View) -> bool {
        self.kinds.is_empty() || self.kinds.contains(&view.kind().name())
    }

    fn choose_from(&self, view: &View) -> Result<Vec<Row>, Error> {
        Ok(self.selection(view)?.rows)
    }
}
