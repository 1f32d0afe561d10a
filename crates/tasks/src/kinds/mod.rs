//! One module for each kind.

pub mod chat;
pub mod classification;
pub mod knowledge;
pub mod multi_turn;
mod planted;
pub mod retrieval;
pub(crate) mod staged;
pub mod terminal;
pub mod tool_calls;

use datapalate_data::Problem;

use self::chat::Chat;
use self::classification::Classification;
use self::knowledge::Knowledge;
use self::multi_turn::MultiTurn;
use self::retrieval::Retrieval;
use self::terminal::Terminal;
use self::tool_calls::ToolCalls;
use crate::{Error, Kind};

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

pub static KINDS: [&dyn Kind; 7] =
    [&ToolCalls, &Chat, &Classification, &Retrieval, &Knowledge, &MultiTurn, &Terminal];

pub fn kind_named(name: &str) -> Result<&'static dyn Kind, Error> {
    KINDS.into_iter().find(|kind| kind.info().name == name).ok_or_else(|| {
        let known = KINDS.map(|kind| kind.info().name).join(", ");
        Error::Input(format!("there is no kind `{name}`; the kinds are {known}"))
    })
}
