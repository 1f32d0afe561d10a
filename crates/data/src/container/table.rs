//! A table's rows, from delimited text or from a sheet: passes over titles and the header.

use serde_json::Value;

use super::expected::Expected;
use super::header::{self, Header, Line};
use super::{Container, Fault, NextRow, Style};

/// Rows of cells.
pub(super) trait Grid: Send {
    /// The next row that has something in it.
    fn next_line(&mut self) -> Result<Option<Line>, Fault>;

    /// How to mend a row that has too few cells or too many.
    fn advice(&self) -> String;

    fn style(&self) -> Style;
}

pub(super) struct Table<G> {
    grid: G,
    header: Header,
    expected: Expected,
    /// Whether a row has been given out.
    has_begun: bool,
}

impl<G: Grid> Table<G> {
    pub fn new(grid: G, header: Header, expected: &Expected) -> Self {
        Self { grid, header, expected: expected.clone(), has_begun: false }
    }

    fn row(&mut self, line: usize, mut cells: Vec<String>) -> NextRow {
        let Self { header, expected, .. } = self;
        if header.is_numbered && !self.has_begun && header::looks_like_one(&cells, expected) {
            let message = "this looks like a header, but --map names columns by number, which is \
                           for tables without one; map the names, or remove the line";
            return Err(Fault::ending_at(line, message));
        }
        if !header.fits(&cells) {
            let model = if header.line == 0 { "other rows" } else { "header" };
            let (count, found, fix) = (header.columns(), cells.len(), self.grid.advice());
            let message = format!("expected {count} cells as in the {model}, found {found}; {fix}");
            return Err(Fault::in_row(line, message));
        }
        self.has_begun = true;
        cells.truncate(header.columns());
        let fields = match header.is_numbered {
            true => expected.number(cells.into_iter().map(Value::from)),
            false => header.name(cells).map_err(|message| Fault::in_row(line, message))?,
        };
        Ok(Some((line, fields)))
    }
}

impl<G: Grid> Container for Table<G> {
    fn style(&self) -> Style {
        self.grid.style()
    }

    fn next_row(&mut self) -> NextRow {
        loop {
            match self.grid.next_line() {
                // A title need not be sound CSV. Above an unknown header, it may be the real one.
                Err(fault)
                    if !fault.ends_file
                        && self.header.known > 0
                        && fault.line < Some(self.header.line) => {}
                Ok(Some((line, _))) if line == self.header.line => {
                    self.header.check(&self.expected)?;
                }
                // Titles, and the header again where files were joined.
                Ok(Some((line, cells)))
                    if line < self.header.line || self.header.is_repeated_in(&cells) => {}
                row => return row?.map_or(Ok(None), |(line, cells)| self.row(line, cells)),
            }
        }
    }
}
