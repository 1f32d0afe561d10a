//! Seeded generators of the built-in tasks' rows.

mod tool_repair;
mod vocabulary;

use crate::{Error, Kind, TaskFiles};

pub fn generate(name: &str, kind: &dyn Kind, seed: u64) -> Result<TaskFiles, Error> {
    match (name, kind.name()) {
        ("tool-repair", "tool-calls") => tool_repair::generate(seed),
        (name, kind) => Err(Error::Input(format!(
            "there is no generator `{name}` for the `{kind}` kind; `tool-repair` makes \
             `tool-calls` rows"
        ))),
    }
}
