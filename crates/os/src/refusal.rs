//! What Windows cannot do.

use std::io;

/// Fails on Windows. `feature` starts the sentence that says so.
pub fn needs_unix(feature: &str) -> io::Result<()> {
    if cfg!(unix) {
        return Ok(());
    }
    let message = format!("{feature} needs Linux or macOS; on Windows, use WSL");
    Err(io::Error::new(io::ErrorKind::Unsupported, message))
}
