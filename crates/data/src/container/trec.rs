//! TREC's relevance judgements: `query iteration document relevance`, separated by white space.

use super::text::{Text, read_line};
use super::{Container, Fault, NextRow, Style};

/// The columns of a line of judgements, in TREC's form or BEIR's, or `None` if it is not one.
pub(super) fn columns(cells: &[impl AsRef<str>]) -> Option<&'static [&'static str]> {
    let is_id = |cell: &str| !cell.is_empty() && !cell.contains(char::is_whitespace);
    cells
        .last()?
        .as_ref()
        .parse::<i32>()
        .ok()
        .filter(|_| cells.iter().all(|cell| is_id(cell.as_ref())))?;
    match cells.len() {
        3 => Some(&["query-id", "corpus-id", "score"]),
        4 => Some(&["query-id", "iteration", "corpus-id", "score"]),
        _ => None,
    }
}

pub(super) struct Trec {
    text: Text,
    line: usize,
}

impl Trec {
    pub(super) fn new(text: Text) -> Self {
        Self { text, line: 0 }
    }
}

impl Container for Trec {
    fn style(&self) -> Style {
        Style::Lines(None)
    }

    fn next_row(&mut self) -> NextRow {
        loop {
            self.line += 1;
            let Some(text) = read_line(&mut self.text, self.line)? else { return Ok(None) };
            let cells: Vec<_> = text.split_whitespace().collect();
            if cells.is_empty() || cells == ["query-id", "corpus-id", "score"] {
                continue;
            }
            let names = columns(&cells).ok_or_else(|| {
                let message = "expected `QUERY 0 DOCUMENT RELEVANCE`, the last a whole number; correct or \
                     remove the line";
                Fault::in_row(self.line, message)
            })?;
            let fields =
                names.iter().zip(cells).map(|(&name, cell)| (name.to_owned(), cell.into()));
            return Ok(Some((self.line, fields.collect())));
        }
    }
}
