//! CSV and TSV: finds the separator, as the one that gives the best header.

use std::cmp::Reverse;

use super::cells::Cells;
use super::expected::Expected;
use super::header::{Header, SAMPLE_ROWS};
use super::table::{Grid, Table};
use super::text::{SAMPLE_BYTES, Text};
use super::{Container, Fault};

const DELIMITERS: [u8; 4] = *b",;\t|";

pub(super) fn open(
    text: Text,
    sample: &[u8],
    expected: &Expected,
    file: &str,
) -> Result<impl Container + use<>, Fault> {
    let mut readings: Vec<_> = DELIMITERS
        .iter()
        .filter_map(|&delimiter| Reading::of(sample, delimiter, expected, file))
        .collect();
    readings.sort_by_key(|reading| Reverse(reading.rank()));
    if let [best, second, ..] = &readings[..]
        && best.rank() == second.rank()
        && best.header.width() > 1
    {
        let [one, other] = [best, second].map(|reading| char::from(reading.delimiter));
        let message = format!(
            "either {one:?} or {other:?} could separate the columns; give the table a header with \
             its names in quotes"
        );
        return Err(Fault::ending_at(best.header.line.max(1), message));
    }
    // Without any, the file is empty or has no sound row: reading it will say which.
    let best = readings.into_iter().next();
    let (delimiter, header) = best.map_or((b',', Header::default()), |r| (r.delimiter, r.header));
    let cells = Cells::new(text, delimiter, has_quoting(sample, delimiter));
    Ok(Table::new(cells, header, expected))
}

/// Some TSV files, such as GLUE's, never quote. That shows where each line is a whole row, one has
/// a cell such as `"Hi," she said`, and no quote is doubled.
fn has_quoting(sample: &[u8], delimiter: u8) -> bool {
    if delimiter != b'\t' {
        return true;
    }
    let text = String::from_utf8_lossy(sample);
    let mut lines = Vec::from_iter(text.split(['\r', '\n']).filter(|line| !line.trim().is_empty()));
    lines.pop_if(|_| sample.len() == SAMPLE_BYTES);
    let tabs = |line: &str| line.matches('\t').count();
    let mut insides = lines
        .iter()
        .flat_map(|line| line.split('\t'))
        .filter_map(|cell| cell.strip_prefix('"'))
        .map(|rest| rest.strip_suffix('"').unwrap_or(rest));
    lines.iter().any(|line| tabs(line) == 0 || tabs(line) != tabs(lines[0]))
        || insides.clone().any(|inside| inside.contains("\"\""))
        || !insides.any(|inside| {
            inside.trim_start_matches('"').trim_end().trim_end_matches('"').contains('"')
        })
}

/// What one separator makes of the first rows.
struct Reading {
    delimiter: u8,
    header: Header,
    /// How many of the rows have a cell for each column.
    fitting: usize,
}

impl Reading {
    fn of(sample: &[u8], delimiter: u8, expected: &Expected, file: &str) -> Option<Self> {
        let mut cells = Cells::new(sample, delimiter, has_quoting(sample, delimiter));
        let rows: Vec<_> = (0..SAMPLE_ROWS).filter_map(|_| cells.next_line().ok()?).collect();
        let header = Header::find(&rows, expected, file)?;
        let fitting = rows.iter().filter(|(_, cells)| header.fits(cells)).count();
        Some(Self { delimiter, header, fitting })
    }

    /// The best header has known names, then several cells, and then is the earliest and widest.
    /// Without one, the rows must be alike, and a tab is the least likely to be part of a text.
    fn rank(&self) -> impl Ord + use<> {
        let Header { line, known, is_numbered, .. } = self.header;
        let width = self.header.width();
        let last = match is_numbered {
            true => (self.fitting, usize::from(self.delimiter == b'\t')),
            false => (known, width),
        };
        (known > 0, width > 1, Reverse(line), last)
    }
}
