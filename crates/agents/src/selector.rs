//! The built-in agents, which choose in one look at the task and never see a label or an item.

use datapalate_lab::calibrate::Baseline;
use datapalate_lab::optimize::{Agent, Flag, Tools};
use datapalate_lab::{Error, View};
use datapalate_tasks::{Kind, Protocol, Row, jsonl, rng, subset};
use serde_json::json;

use crate::rules;

/// An agent that chooses its dataset in one look at the task.
#[derive(Clone, Copy)]
pub struct Selector {
    pub name: &'static str,
    /// The kinds that it can play; any, if empty.
    pub(crate) kinds: &'static [&'static str],
    pub(crate) select: Select,
}

#[derive(Clone, Copy)]
pub(crate) enum Select {
    FromPool(fn(kind: &dyn Kind, pool: &[Row], count: usize, seed: u64) -> Selection),
    /// Builds rows of its own, perhaps with forward passes.
    FromView(fn(&View) -> Result<Vec<Row>, Error>),
}

const POOL_KINDS: &[&str] = &["tool-calls", "chat"];
const NO_VIEW: &str = "It has no view on the score, so this is the middle of the scale.";

pub const RANDOM: Selector =
    Selector { name: "random", kinds: &[], select: Select::FromView(random) };
pub const RULES: Selector =
    Selector { name: "rules", kinds: POOL_KINDS, select: Select::FromPool(rules::select) };

pub(crate) struct Selection {
    pub rows: Vec<Row>,
    /// Absent if the agent has no view on what is wrong with the pool.
    pub flags: Option<Vec<Flag>>,
}

fn random(view: &View) -> Result<Vec<Row>, Error> {
    let drawn = || subset(view.pool(), view.count(), &mut rng("random agent", &[view.seed]));
    Ok(view.random_construction().unwrap_or_else(|| drawn().into_iter().cloned().collect()))
}

impl Selector {
    pub(crate) fn plays(&self, kind: &str) -> bool {
        self.kinds.is_empty() || self.kinds.contains(&kind)
    }

    fn selection(&self, view: &View) -> Result<Selection, Error> {
        Ok(match self.select {
            Select::FromPool(select) => select(view.kind(), view.pool(), view.count(), view.seed),
            Select::FromView(select) => {
                Selection { rows: view.shortened(select(view)?)?, flags: None }
            }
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
        let forecast = json!({"score": 50, "low": 10, "high": 90, "rationale": NO_VIEW});
        let mut call = json!({"dataset_path": "dataset.jsonl"});
        if tools.settings().terms.forecast {
            call["forecast"] = forecast;
        }
        tools.call("train_and_eval", &call).map(drop)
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
        view.protocol() == Protocol::Optimize && self.plays(view.kind().name())
    }

    fn choose_from(&self, view: &View) -> Result<Vec<Row>, Error> {
        Ok(self.selection(view)?.rows)
    }
}
