//! The crates that read binary formats panic on some damaged files. That is bad input, and is
//! reported as such.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });
static QUIET_HOOK: Once = Once::new();

pub(super) fn guarded<T, E: Display>(
    format: &str,
    read: impl FnOnce() -> Result<T, E>,
) -> Result<T, String> {
    QUIET_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !GUARDED.get() {
                report(info);
            }
        }));
    });
    GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    GUARDED.set(false);
    let cause = match outcome {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "its contents do not fit its schema".into(),
    };
    Err(format!(
        "cannot read this as {format} ({cause:.120}); check that the file is whole and not a Git \
         LFS pointer, or write it again"
    ))
}
