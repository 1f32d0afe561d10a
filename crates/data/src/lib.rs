//! Reads users' files into typed rows.

mod conversation;
mod problem;

pub use conversation::{AcceptedCall, Call, Conversation, Message, Parameter, Role, Tool, Type};
pub use problem::Problem;
