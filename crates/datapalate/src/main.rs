//! The `datapalate` command.

use std::process::ExitCode;

/// Training frees and takes megabytes at every step, which the system's allocator would keep
/// returning to the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    datapalate::cli::main(std::env::args_os().collect(), std::env::current_exe().ok()).into()
}
