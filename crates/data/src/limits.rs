//! Limits on input, each well above real data, so that a wrong file is refused quickly.

/// The most bytes that one row may take. The longest agent trajectories take a few MiB.
pub const MAX_ROW_BYTES: usize = 32 << 20;

/// The most bytes of a file that is held in memory whole: a workbook, or a table in one JSON object.
pub const MAX_DOCUMENT_BYTES: usize = 1 << 30;

/// The most levels of lists and objects in one JSON value.
pub const MAX_NESTING: usize = 64;

/// The most bytes that one compressed file may expand to.
pub const MAX_DECOMPRESSED_BYTES: u64 = 64 << 30;

/// The most that a compressed file may grow, as a multiple of its size, once it has expanded beyond
/// [`MAX_ROW_BYTES`]. Text grows about fivefold, and rows that share a long prompt a few hundredfold.
pub const MAX_EXPANSION: u64 = 5000;

/// The same for a workbook. Its XML grows about twentyfold, and no zip archive beyond a thousandfold.
pub const MAX_WORKBOOK_EXPANSION: u64 = 500;

pub(crate) fn row_too_large() -> String {
    format!(
        "the row is larger than the limit of {} MiB; look for an unclosed quote or bracket, \
         or split it into smaller rows",
        MAX_ROW_BYTES >> 20
    )
}

pub(crate) fn document_too_large() -> String {
    format!(
        "the file is held in memory whole, and expands beyond the limit of {} GiB or, for a \
         workbook, {MAX_WORKBOOK_EXPANSION} times its size; save the rows as .jsonl, .csv or .parquet",
        MAX_DOCUMENT_BYTES >> 30
    )
}

pub(crate) fn too_deep() -> String {
    format!("lists and objects nest deeper than the limit of {MAX_NESTING} levels; flatten them")
}
