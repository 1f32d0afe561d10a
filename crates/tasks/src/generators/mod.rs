//! Seeded generators of the built-in tasks' rows.

mod hard_negatives;
mod knowledge;
mod multi_turn;
mod terminal;
mod tool_repair;
mod vocabulary;

use crate::kinds::knowledge::Knowledge;
use crate::kinds::multi_turn::MultiTurn;
use crate::kinds::retrieval::Retrieval;
use crate::kinds::terminal::Terminal;
use crate::kinds::tool_calls::ToolCalls;
use crate::{Error, Kind, TaskFiles};

type Generate = fn(seed: u64) -> Result<TaskFiles, Error>;

static GENERATORS: [(&str, &dyn Kind, Generate); 5] = [
    ("tool-repair", &ToolCalls, tool_repair::generate),
    ("hard-negatives", &Retrieval, hard_negatives::generate),
    ("knowledge", &Knowledge, knowledge::generate),
    ("multi-turn", &MultiTurn, multi_turn::generate),
    ("terminal", &Terminal, terminal::generate),
];

pub fn generate(name: &str, kind: &dyn Kind, seed: u64) -> Result<TaskFiles, Error> {
    let kind = kind.info().name;
    match GENERATORS.iter().find(|(known, of, _)| (*known, of.info().name) == (name, kind)) {
        Some((.., generate)) => generate(seed),
        None => Err(Error::Input(format!(
            "there is no generator `{name}` for the `{kind}` kind; `datapalate tasks list` shows \
             each generator with its kind"
        ))),
    }
}
