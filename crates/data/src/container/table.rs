//! CSV and TSV: finds the header and its separator, and names each row's cells.

use std::cmp::Reverse;
use std::io::{Chain, Cursor, Read};

use serde_json::Value;

use super::cells::Cells;
use super::text::Text;
use super::{Container, Fault, NextRow, trec};
use crate::map::same_name;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// How far into a file the header is looked for.
const SAMPLE_BYTES: u64 = 64 << 10;
const SAMPLE_ROWS: usize = 12;

pub(super) struct Table {
    cells: Cells<Chain<Cursor<Vec<u8>>, Text>>,
    header: Header,
}

struct Header {
    delimiter: u8,
    /// 0 in a file without a header.
    line: usize,
    cells: Vec<String>,
    /// How many of the cells are names that a layout or the map looks for.
    known: usize,
}

impl Table {
    pub(super) fn open(mut text: Text, expected_columns: &[String]) -> Result<Self, Fault> {
        let mut sample = Vec::new();
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(Fault::whole_file)?;
        let header = find_header(&sample, expected_columns)?;
        let names: Vec<_> =
            header.cells.iter().map(|cell| cell.trim()).filter(|name| !name.is_empty()).collect();
        if let Some((_, name)) =
            names.iter().enumerate().find(|(index, name)| names[..*index].contains(name))
        {
            let message = format!("two columns are named `{name:.60}`; rename or remove one");
            return Err(Fault::ending_at(header.line, message));
        }
        Ok(Self { cells: Cells::new(Cursor::new(sample).chain(text), header.delimiter), header })
    }
}

impl Container for Table {
    fn next_row(&mut self) -> NextRow {
        loop {
            match self.cells.next_row() {
                // A title need not be sound CSV. Above an unknown header, it may be the real one.
                Err(fault)
                    if !fault.ends_file
                        && self.header.known > 0
                        && fault.line < Some(self.header.line) => {}
                // Titles, the header, and the header again where files were joined.
                Ok(Some((line, cells)))
                    if line <= self.header.line || self.header.is_repeated_in(&cells) => {}
                row => {
                    let Some((line, cells)) = row? else { return Ok(None) };
                    let fields =
                        self.header.name(cells).map_err(|message| Fault::in_row(line, message))?;
                    return Ok(Some((line, fields)));
                }
            }
        }
    }
}

impl Header {
    fn width(&self) -> usize {
        filled(&self.cells)
    }

    fn is_repeated_in(&self, cells: &[String]) -> bool {
        let names = self.cells.iter().map(String::as_str);
        self.width() > 1 && cells.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(names)
    }

    fn name(&self, cells: Vec<String>) -> Result<serde_json::Map<String, Value>, String> {
        let expected =
            self.cells.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1);
        if cells.len() < expected || filled(&cells[expected..]) > 0 {
            return Err(format!(
                "expected {expected} cells as in the header, found {}; give every column a cell and a \
                 name, and put quotes around cells that hold {:?} or a line break",
                cells.len(),
                char::from(self.delimiter)
            ));
        }
        // Spaces around the header's names show that spaces around cells are layout, not text.
        let is_spaced = expected > 1
            && self.cells[..expected]
                .windows(2)
                .all(|pair| pair[0].ends_with(' ') || pair[1].starts_with(' '));
        let mut fields = serde_json::Map::new();
        for (index, (name, cell)) in self.cells[..expected].iter().zip(cells).enumerate() {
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

fn filled(cells: &[String]) -> usize {
    cells.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// The best header that any separator gives: the one with known names, then with several cells,
/// then the earliest and widest.
fn find_header(sample: &[u8], expected_columns: &[String]) -> Result<Header, Fault> {
    let rank = |header: &Header| {
        (header.known > 0, header.width() > 1, Reverse(header.line), header.known, header.width())
    };
    let mut headers: Vec<_> = DELIMITERS
        .iter()
        .filter_map(|&delimiter| header_with(sample, delimiter, expected_columns))
        .collect();
    headers.sort_by_key(|header| Reverse(rank(header)));
    if let [best, second, ..] = &headers[..]
        && rank(best) == rank(second)
        && best.width() > 1
    {
        let [one, other] = [best, second].map(|header| char::from(header.delimiter));
        let message = format!(
            "either {one:?} or {other:?} could separate the columns; put the names in quotes"
        );
        return Err(Fault::ending_at(best.line, message));
    }
    // The file is empty, or has no sound row: reading it will say which.
    let none = Header { delimiter: b',', line: 0, cells: Vec::new(), known: 0 };
    Ok(headers.into_iter().next().unwrap_or(none))
}

fn header_with(sample: &[u8], delimiter: u8, expected_columns: &[String]) -> Option<Header> {
    let mut cells = Cells::new(sample, delimiter);
    let is_known =
        |cell: &&String| expected_columns.iter().any(|name| same_name(name, cell.trim()));
    let mut rows: Vec<_> = (0..SAMPLE_ROWS)
        .filter_map(|_| cells.next_row().ok()?)
        .map(|(line, cells)| Header {
            delimiter,
            line,
            known: cells.iter().filter(is_known).count(),
            cells,
        })
        .collect();

    // A title is narrower than the table under it, or is only padded to its width.
    let is_no_title = |index: usize| {
        let width = rows[index].width();
        width > 1 && rows.get(index + 1).is_none_or(|next| width >= next.width())
    };
    let first = |test: &dyn Fn(usize) -> bool| (0..rows.len()).find(|&index| test(index));
    let index =
        first(&|index| rows[index].known > 1 || (rows[index].known == 1 && is_no_title(index)))
            .or_else(|| first(&|index| rows[index].known == 1 && rows[index].width() > 1))
            .or_else(|| first(&|index| rows[index].known == 1))
            .or_else(|| first(&is_no_title))
            .or_else(|| first(&|_| true))?;
    let header = rows.swap_remove(index);
    // Relevance judgements often have no header, and then their first line is not to be lost.
    match trec::columns(&header.cells).filter(|_| index == 0 && header.known == 0) {
        Some(names) => Some(Header {
            line: 0,
            cells: names.iter().map(|&name| name.into()).collect(),
            ..header
        }),
        None => Some(header),
    }
}
