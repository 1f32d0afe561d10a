//! Reads users' files into typed rows.
//!
//! A source names files; a container ([`records`]) cuts each into [`Record`]s; a [`Layout`] reads a
//! record's columns into a [`Row`] ([`rows`]). Both steps stream, and go on after a bad row.
//!
//! What could be read in two ways is refused with a [`Problem`], never guessed. Whether a row suits a
//! task, and how it becomes tokens, is decided elsewhere.

mod body;
mod columns;
mod container;
mod conversation;
mod field;
mod file_name;
mod json;
mod labels;
mod layout;
mod limits;
mod map;
mod problem;
pub mod rewrite;
mod row;
mod saved_folder;
mod source;

pub use body::{Body, Choice, Knowledge, Labelled, Passage, Qrel, Retrieval};
pub use container::{Record, Records, plain_text, records, records_with};
pub use conversation::{AcceptedCall, Call, Conversation, Message, Parameter, Role, Tool, Type};
pub use layout::{Layout, paper_tool_json};
pub use limits::{MAX_NESTING, MAX_ROW_BYTES};
pub use map::ColumnMap;
pub use problem::Problem;
pub use row::{Row, Rows, rows};
