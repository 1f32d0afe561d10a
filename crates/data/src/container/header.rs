//! Finds a table's header among its first rows, or finds that it has none, and names each row's cells.

use serde_json::{Map, Value};

use super::expected::Expected;
use super::{Fault, trec};
use crate::map::same_name;

/// How many rows the header is looked for in.
pub(super) const SAMPLE_ROWS: usize = 12;

/// Names of columns that are as often the labels in one.
const ALSO_LABELS: [&str; 4] = ["positive", "negative", "pos", "neg"];

/// A row's line and its cells.
pub(super) type Line = (usize, Vec<String>);

#[derive(Default)]
pub(super) struct Header {
    /// 0 in a file without a header.
    pub line: usize,
    pub cells: Vec<String>,
    /// How many of the cells are names that a layout or the map looks for.
    pub known: usize,
    /// Whether the columns go by their places, and `cells` only says how many there are.
    pub is_numbered: bool,
}

impl Header {
    /// The header that these first rows of `file` have, or are given for want of one.
    pub fn find(rows: &[Line], expected: &Expected, file: &str) -> Option<Self> {
        let count_known = |cells: &[String]| cells.iter().filter(|c| expected.knows(c)).count();
        let top = rows.iter().find(|(_, cells)| filled(cells) > 1);
        if expected.is_numbered() && !top.is_some_and(|(_, cells)| has_numbers(cells, expected)) {
            let widths = || rows.iter().map(|(_, cells)| cells.len());
            let usual = widths().max_by_key(|&width| widths().filter(|&w| w == width).count())?;
            let cells = (1..=usual).map(|place| place.to_string()).collect();
            return Some(Self { cells, is_numbered: true, ..Self::default() });
        }
        let known: Vec<_> = rows.iter().map(|(_, cells)| count_known(cells)).collect();
        let width = |index: usize| filled(&rows[index].1);
        // A title is narrower than the table under it, or is only padded to its width.
        let is_no_title = |index: usize| {
            width(index) > 1 && (index + 1 == rows.len() || width(index) >= width(index + 1))
        };
        let first = |test: &dyn Fn(usize) -> bool| (0..rows.len()).find(|&index| test(index));
        let index = first(&|index| known[index] > 1 || (known[index] == 1 && is_no_title(index)))
            .or_else(|| first(&|index| known[index] == 1 && width(index) > 1))
            .or_else(|| first(&|index| known[index] == 1))
            .or_else(|| first(&is_no_title))
            .or_else(|| first(&|_| true))?;
        let (line, cells) = rows[index].clone();
        let implied = implied_names(rows, file)
            .filter(|_| index == 0 && known[0] == 0 && !expected.has_labels);
        Some(match implied {
            Some(names) => {
                Self { cells: names.iter().map(|&name| name.into()).collect(), ..Self::default() }
            }
            None => Self { line, cells, known: known[index], is_numbered: false },
        })
    }

    pub fn width(&self) -> usize {
        filled(&self.cells)
    }

    /// Refuses a header that may be a row, or that has a name twice.
    pub fn check(&self, expected: &Expected) -> Result<(), Fault> {
        let names: Vec<_> = names(&self.cells).collect();
        let is_named = |name: &&str| is_name(name, expected) || expected.nearly_maps(name);
        if expected.is_for_rows && self.known < 2 && !names.iter().any(is_named) {
            let listed = Vec::from_iter(names.iter().take(12).map(|name| format!("`{name:.40}`")));
            let by_name = match expected.has_labels {
                true => "--map text=COLUMN --map label=COLUMN",
                false => {
                    "--map prompt=COLUMN --map completion=COLUMN, or for labelled text --map text=COLUMN --map label=COLUMN"
                }
            };
            let message = format!(
                "if the table has no header, add one, or {}; if this line is its header, no known \
                 layout has these columns ({}), so name them, as in {by_name}",
                expected.numbering_advice(),
                listed.join(", ")
            );
            return Err(Fault::ending_at(self.line, message));
        }
        match names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
            Some((_, name)) => Err(Fault::ending_at(
                self.line,
                format!("two columns are named `{name:.60}` in the header; rename or remove one"),
            )),
            None => Ok(()),
        }
    }

    pub fn is_repeated_in(&self, cells: &[String]) -> bool {
        let names = self.cells.iter().map(String::as_str);
        !self.is_numbered
            && self.width() > 1
            && cells.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(names)
    }

    /// How many cells a row must have.
    pub fn columns(&self) -> usize {
        self.cells.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1)
    }

    pub fn fits(&self, cells: &[String]) -> bool {
        cells.get(self.columns()..).is_some_and(|beyond| filled(beyond) == 0)
    }

    pub fn name(&self, cells: Vec<String>) -> Result<Map<String, Value>, String> {
        let names = &self.cells[..self.columns()];
        // Spaces around the header's names show that spaces around cells are layout, not text.
        let is_spaced = names.len() > 1
            && names.windows(2).all(|pair| pair[0].ends_with(' ') || pair[1].starts_with(' '));
        let mut fields = Map::new();
        for (index, (name, cell)) in names.iter().zip(cells).enumerate() {
            if is_spaced && cell.starts_with(' ') && cell.trim_start().starts_with('"') {
                return Err(format!(
                    "cell {} has a space before its opening quote; remove it",
                    index + 1
                ));
            }
            let name = match name.trim() {
                "" => format!("column {}", index + 1),
                name => name.to_owned(),
            };
            fields
                .insert(name, if is_spaced { cell.trim_matches(' ').into() } else { cell.into() });
        }
        Ok(fields)
    }
}

pub(super) fn filled(cells: &[String]) -> usize {
    names(cells).count()
}

fn names(cells: &[String]) -> impl Iterator<Item = &str> {
    cells.iter().map(|cell| cell.trim()).filter(|name| !name.is_empty())
}

/// Whether a cell speaks for its row being a header.
fn is_name(cell: &str, expected: &Expected) -> bool {
    expected.knows(cell) && !ALSO_LABELS.iter().any(|label| same_name(label, cell))
}

/// Whether a row is nothing but names, of which some are known, or which count up, as `v1,v2`.
pub(super) fn looks_like_one(cells: &[String], expected: &Expected) -> bool {
    let is_word = |cell: &str| cell.split_whitespace().count() <= 3 && cell.parse::<f64>().is_err();
    let stem = names(cells)
        .next()
        .and_then(|first| first.strip_suffix('1'))
        .filter(|stem| !stem.is_empty());
    let is_series = |stem: &str| {
        filled(cells) > 1
            && names(cells).zip(1..).all(|(cell, place)| cell == format!("{stem}{place}"))
    };
    names(cells).all(is_word)
        && (names(cells).any(|cell| is_name(cell, expected)) || stem.is_some_and(is_series))
}

/// Whether a row is a header that has the map's numbers as names, as pandas writes `0,1,2`.
fn has_numbers(cells: &[String], expected: &Expected) -> bool {
    let counts_from = |first: usize| names(cells).zip(first..).all(|(a, b)| a == b.to_string());
    let has_name = |cell: &str| !expected.maps(cell) && is_name(cell, expected);
    expected.mapped_columns().all(|number| names(cells).any(|cell| cell == number))
        && (counts_from(0) || counts_from(1) || names(cells).any(has_name))
}

/// Retrieval sets often come without headers, and then their first lines are not to be lost.
fn implied_names(rows: &[Line], file: &str) -> Option<&'static [&'static str]> {
    // An id has digits, and what else it has is the same in every row.
    let shape = |(_, cells): &Line| match &cells[..] {
        [id, _] if id.contains(char::is_numeric) => Some(id.replace(char::is_numeric, "")),
        _ => None,
    };
    let has_ids = rows.len() > 1
        && shape(&rows[0])
            .is_some_and(|first| rows.iter().all(|row| shape(row).as_ref() == Some(&first)));
    let holds_texts = ["corpus", "queries"].iter().any(|word| file.to_lowercase().contains(word));
    trec::columns(&rows[0].1).or((has_ids && holds_texts).then_some(&["_id", "text"]))
}
