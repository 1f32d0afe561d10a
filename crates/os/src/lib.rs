//! The calls in which Unix and Windows differ. `unix` says what each is for.
//!
//! On Windows no agent's program runs, so nothing there has to withstand one.

mod refusal;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use refusal::needs_unix;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;
