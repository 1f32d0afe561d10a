//! Seeded generators of the built-in tasks' rows.

mod hard_negatives;
mod intent_labels;
mod job_titles;
mod knowledge;
mod multi_turn;
mod real_text;
mod slot_repair;
mod terminal;
mod tool_repair;
mod vocabulary;

use serde::Serialize;

use crate::kinds::classification::Classification;
use crate::kinds::knowledge::Knowledge;
use crate::kinds::multi_turn::MultiTurn;
use crate::kinds::retrieval::Retrieval;
use crate::kinds::terminal::Terminal;
use crate::kinds::tool_calls::ToolCalls;
use crate::{Error, Kind, Spec, TaskFiles};

/// Where a generator's text comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Text {
    /// People wrote it, and it is public with its right answers.
    Real,
    /// It is new at each data seed.
    Templates,
}

type Generate = fn(seed: u64) -> Result<TaskFiles, Error>;

static GENERATORS: [(&str, &dyn Kind, Text, Generate); 8] = [
    ("intent-labels", &Classification, Text::Real, intent_labels::generate),
    ("slot-repair", &ToolCalls, Text::Real, slot_repair::generate),
    ("job-titles", &Retrieval, Text::Real, job_titles::generate),
    ("tool-repair", &ToolCalls, Text::Templates, tool_repair::generate),
    ("hard-negatives", &Retrieval, Text::Templates, hard_negatives::generate),
    ("knowledge", &Knowledge, Text::Templates, knowledge::generate),
    ("multi-turn", &MultiTurn, Text::Templates, multi_turn::generate),
    ("terminal", &Terminal, Text::Templates, terminal::generate),
];

/// Nothing for a task without a generator.
pub fn text_of(spec: &Spec) -> Option<Text> {
    let name = spec.data.generator.as_deref()?;
    GENERATORS.iter().find(|(known, ..)| *known == name).map(|(_, _, text, _)| *text)
}

pub fn generate(name: &str, kind: &dyn Kind, seed: u64) -> Result<TaskFiles, Error> {
    let kind = kind.info().name;
    match GENERATORS.iter().find(|(known, of, ..)| (*known, of.info().name) == (name, kind)) {
        Some((.., generate)) => generate(seed),
        None => Err(Error::Input(format!(
            "there is no generator `{name}` for the `{kind}` kind; `datapalate tasks list` shows \
             each generator with its kind"
        ))),
    }
}
