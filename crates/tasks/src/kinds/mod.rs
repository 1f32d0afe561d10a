//! One module for each kind.

pub mod chat;
pub mod knowledge;
pub mod multi_turn;
mod planted;
pub mod retrieval;
pub(crate) mod staged;
pub mod terminal;
pub mod tool_calls;

use datapalate_data::Problem;

/// The `meta.group` that [`crate::Row::to_json`] writes.
fn saved_group(row: &datapalate_data::Row) -> Option<String> {
    row.fields.get("meta")?.get("group")?.as_str().map(String::from)
}

fn wrong_body(expected: &str, row: &datapalate_data::Row) -> Problem {
    Problem::new(format!(
        "expected {expected}, found {} ({} layout); use a task of another kind, or name the \
         columns with --map",
        row.body.describe(),
        row.layout
    ))
}
