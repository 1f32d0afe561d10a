//! Seeded generators of the built-in tasks' rows.

mod hard_negatives;
mod knowledge;
mod multi_turn;
mod terminal;
mod tool_repair;
mod vocabulary;

use crate::{Error, Kind, TaskFiles};

pub fn generate(name: &str, kind: &dyn Kind, seed: u64) -> Result<TaskFiles, Error> {
    match (name, kind.name()) {
        ("tool-repair", "tool-calls") => tool_repair::generate(seed),
        ("hard-negatives", "retrieval") => hard_negatives::generate(seed),
        ("knowledge", "knowledge") => knowledge::generate(seed),
        ("multi-turn", "multi-turn") => multi_turn::generate(seed),
        ("terminal", "terminal") => terminal::generate(seed),
        (name, kind) => Err(Error::Input(format!(
            "there is no generator `{name}` for the `{kind}` kind; `datapalate tasks list` shows \
             each generator with its kind"
        ))),
    }
}
