//! Agents that are other programs. They reach the tools through a socket, as commands or over MCP.

mod access;
mod agent_sandbox;
pub(crate) mod attach;
#[path = "../../client/client.rs"]
mod client;
mod dispatcher;
mod fingerprint;
mod listener;
mod locate;
mod masks;
mod mcp;
mod program;
mod relay;
mod socket;

pub(crate) use access::Access;
pub(crate) use agent_sandbox::AgentSandbox;
pub use attach::socket_of;
pub use client::Request;
pub(crate) use fingerprint::program_sha256;
pub(crate) use program::{Program, Source};
