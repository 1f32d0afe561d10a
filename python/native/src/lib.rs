//! `datapalate._native`: the commands, and tables from Python as Arrow files.

mod commands;
mod events;
mod table;

/// As in the `datapalate` command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::commands::{execute, main};
    #[pymodule_export]
    use crate::table::write_table;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
