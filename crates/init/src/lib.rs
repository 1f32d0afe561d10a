//! Makes task folders from a user's files, and corpora from trajectories.

mod cases;
mod conversations;
mod detection;
mod fit;
mod folder;
mod grouping;
mod importers;
mod intake;
mod knowledge;
mod labels;
pub mod mix;
mod multi_turn;
mod prepared;
mod request;
mod retrieval;
mod shaping;
mod splitting;
mod terminal;

pub use detection::detected_kind;
pub use importers::init;
pub use prepared::{prepared, prepared_folder};
pub use request::{NewTask, Request, SetOptions, Source};
