//! What a selector chooses in one look at a task, and how that is handed in.

use std::collections::HashSet;

use datapalate_records::Error;
use datapalate_tasks::{GROUPS, Protocol, Row, jsonl};
use serde_json::json;

use crate::assignment::{ASSIGNMENT_FILE, Assignment, METHOD_FILE};
use crate::{Flag, Tools, View};

const NO_VIEW: &str = "It has no view on the score, so this is the middle of the scale.";

pub enum Selection {
    /// Positions in the pool, best first.
    Order(Vec<usize>),
    /// Rows that were mended or written, with the pool's faults if the selector has a view on them.
    Rows(Vec<Row>, Option<Vec<Flag>>),
}

impl Selection {
    /// What is trained on: the dataset or, under `rank`, the top group.
    pub fn rows(self, view: &View) -> Result<Vec<Row>, Error> {
        let chosen = |rows: &[usize], count| {
            rows.iter().take(count).map(|row| view.kind().as_chosen(&view.pool()[*row])).collect()
        };
        match (self, view.protocol()) {
            (Self::Order(order), Protocol::Rank) => Ok(chosen(&order, view.group_size())),
            (Self::Order(order), Protocol::Optimize) => {
                view.shortened(chosen(&order, view.count()))
            }
            (Self::Rows(rows, _), _) => view.shortened(rows),
        }
    }

    /// Plays the run with it. `method` says how it was chosen.
    pub fn hand_in(self, tools: &Tools, method: &str) -> Result<(), Error> {
        let view = tools.view();
        let write = |name, content: String| fs_err::write(tools.workspace.join(name), content);
        match &self {
            Self::Order(order) => {
                refuse_unsound(order, view.pool().len())?;
                if view.protocol() == Protocol::Rank {
                    let groups =
                        order.chunks(view.group_size()).take(GROUPS).map(Vec::from).collect();
                    write(
                        ASSIGNMENT_FILE,
                        Assignment { groups, predicted: None }.csv(view.pool()),
                    )?;
                    return Ok(write(METHOD_FILE, format!("{method}\n"))?);
                }
            }
            Self::Rows(_, Some(flags)) => {
                write("diagnosis.jsonl", Flag::jsonl(flags))?;
                tools.call("submit_diagnosis", &json!({"diagnosis_path": "diagnosis.jsonl"}))?;
            }
            Self::Rows(_, None) => {}
        }
        write("dataset.jsonl", jsonl(view.kind(), &self.rows(&view)?))?;
        let mut call = json!({"dataset_path": "dataset.jsonl"});
        if tools.settings().overrides.forecast {
            call["forecast"] = json!({"score": 50, "low": 10, "high": 90, "rationale": NO_VIEW});
        }
        tools.call("train_and_eval", &call).map(drop)
    }
}

fn refuse_unsound(order: &[usize], pool: usize) -> Result<(), Error> {
    let mut seen = HashSet::new();
    match order.iter().find(|row| **row >= pool || !seen.insert(**row)) {
        Some(row) => Err(Error::Agent(format!(
            "position {row} comes twice, or is not among the pool's {pool} rows"
        ))),
        None => Ok(()),
    }
}
