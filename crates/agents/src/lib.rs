//! The built-in agents. They read the pool in their workspace and call the run's tools, as any
//! other agent does, and never see a label or an evaluation item.

mod rules;
mod tool_rules;

use datapalate_data::ColumnMap;
use datapalate_lab::Error;
use datapalate_lab::calibrate::Baseline;
use datapalate_lab::optimize::{Agent, Flag, Tools};
use datapalate_tasks::{Kind, Row, jsonl, read_rows, rng, subset};
use serde_json::json;

/// An agent that chooses its dataset in one look at the pool.
#[derive(Clone, Copy)]
pub struct Selector {
    pub name: &'static str,
    select: fn(kind: &dyn Kind, pool: &[Row], count: usize, seed: u64) -> Selection,
}

pub const RANDOM: Selector = Selector { name: "random", select: random };
pub const RULES: Selector = Selector { name: "rules", select: rules::select };
pub const AGENTS: [Selector; 2] = [RANDOM, RULES];
/// What `calibrate` sets between random and the expert.
pub const BASELINES: [&dyn Baseline; 1] = [&RULES];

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

fn random(_: &dyn Kind, pool: &[Row], count: usize, seed: u64) -> Selection {
    let rows = subset(pool, count, &mut rng("random agent", &[seed]));
    Selection { rows: rows.into_iter().cloned().collect(), flags: None }
}

impl Agent for Selector {
    fn play(&self, tools: &mut Tools) -> Result<(), Error> {
        let kind = tools.kind();
        let pool = read_rows(kind, &tools.pool().display().to_string(), &ColumnMap::default())?;
        let budget = &tools.call("quota_remaining", &json!({}))?["total"];
        let limits = ["rows_per_dataset", "trained_rows"].map(|limit| budget[limit].as_u64());
        let count = limits.into_iter().flatten().min().map_or(usize::MAX, |most| most as usize);
        let Selection { rows, flags } = (self.select)(kind, &pool, count, tools.seed);

        if let Some(flags) = flags {
            fs_err::write(tools.workspace.join("diagnosis.jsonl"), Flag::jsonl(&flags))?;
            tools.call("submit_diagnosis", &json!({"diagnosis_path": "diagnosis.jsonl"}))?;
        }
        fs_err::write(tools.workspace.join("dataset.jsonl"), jsonl(kind, &rows))?;
        tools.call("train_and_eval", &json!({"dataset_path": "dataset.jsonl"})).map(drop)
    }
}

impl Baseline for Selector {
    fn name(&self) -> &'static str {
        self.name
    }

    fn choose(&self, kind: &dyn Kind, pool: &[Row], count: usize, seed: u64) -> Vec<Row> {
        (self.select)(kind, pool, count, seed).rows
    }
}
