//! TREC's relevance judgements: `query iteration document relevance`, separated by white space.

use std::io::{BufRead, Read};

use super::text::{Text, utf8};
use super::{Container, Fault, NextRow};
use crate::limits::{MAX_ROW_BYTES, row_too_large};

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
    fn next_row(&mut self) -> NextRow {
        loop {
            self.line += 1;
            let mut bytes = Vec::new();
            let read =
                self.text.by_ref().take(MAX_ROW_BYTES as u64 + 1).read_until(b'\n', &mut bytes);
            match read.map_err(|error| Fault::ending_at(self.line, error))? {
                0 => return Ok(None),
                count if count > MAX_ROW_BYTES => {
                    return Err(Fault::ending_at(self.line, row_too_large()));
                }
                _ => {}
            }
            let text = utf8(&bytes).map_err(|message| Fault::in_row(self.line, message))?;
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
