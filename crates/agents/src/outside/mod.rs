//! Agents that are other programs. They reach the tools through a socket, as commands or over MCP.

mod access;
pub(crate) mod attach;
#[path = "../../client/client.rs"]
mod client;
mod desk;
mod fingerprint;
mod listener;
mod locate;
mod masks;
mod mcp;
mod program;
mod relay;
mod room;
mod rule;

pub(crate) use access::Access;
pub use attach::socket_of;
pub use client::Request;
pub(crate) use fingerprint::program_sha256;
pub(crate) use program::{Program, Source};
pub(crate) use room::Room;
pub(crate) use rule::Rule;
