//! Delimited text as rows of cells: the `csv` crate, made strict about quotes and size.

use std::collections::VecDeque;
use std::io::{self, Read};

use super::header::Line;
use super::table::Grid;
use super::text::{Lines, utf8, with_line_feeds};
use super::{Fault, Separator, Style};
use crate::limits::{MAX_ROW_BYTES, row_too_large};

pub(super) struct Cells<R> {
    reader: csv::Reader<Recorded<R>>,
    delimiter: char,
    /// If not, a quote is a character like any other.
    has_quoting: bool,
    lines: Lines,
}

impl<R: Read> Cells<R> {
    pub fn new(text: R, delimiter: u8, has_quoting: bool) -> Self {
        let reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .quoting(has_quoting)
            .has_headers(false)
            .flexible(true)
            .from_reader(Recorded { text, unclaimed: VecDeque::new() });
        Self { reader, delimiter: delimiter.into(), has_quoting, lines: Lines::default() }
    }

    /// The crate never refuses: it drops stray quotes, and lets an unclosed one swallow the rows
    /// below. So each cell is written out again and compared with the file.
    fn check(&self, written: &[u8], record: &csv::ByteRecord) -> Result<Vec<String>, String> {
        let mut rest = utf8(written)?;
        if self.delimiter == '\t' && may_be_several_rows(rest, record.len()) {
            return Err(
                "a quote opens here and closes on a later line, so this is either one row or \
                        several; put each cell that has a quote in quotes and double those inside \
                        it, or save the table as .csv"
                    .into(),
            );
        }
        let mut cells = Vec::with_capacity(record.len());
        for cell in record {
            let cell = utf8(cell)?;
            let after = match rest.strip_prefix('"').filter(|_| self.has_quoting) {
                Some(quoted) => quoted
                    .strip_prefix(&cell.replace('"', "\"\""))
                    .and_then(|r| r.strip_prefix('"')),
                None => rest.strip_prefix(cell),
            };
            let after = after.ok_or_else(|| {
                format!(
                    "cell {} opens a quote that does not close at its end; put the whole cell in \
                     quotes and double each quote inside it",
                    cells.len() + 1
                )
            })?;
            rest = after.strip_prefix(self.delimiter).unwrap_or(after);
            cells.push(with_line_feeds(cell));
        }
        Ok(cells)
    }
}

impl<R: Read + Send> Grid for Cells<R> {
    fn style(&self) -> Style {
        Style::Lines(Some(Separator { sign: self.delimiter, has_quoting: self.has_quoting }))
    }

    fn next_line(&mut self) -> Result<Option<Line>, Fault> {
        let mut record = csv::ByteRecord::new();
        loop {
            let start = self.reader.position().byte();
            if !self
                .reader
                .read_byte_record(&mut record)
                .map_err(|error| Fault::ending_at(self.lines.current(), error))?
            {
                return Ok(None);
            }
            let length = (self.reader.position().byte() - start) as usize;
            let written: Vec<u8> = self.reader.get_mut().unclaimed.drain(..length).collect();
            let blank = written.iter().take_while(|byte| b"\r\n".contains(byte)).count();
            self.lines.pass(&written[..blank]);
            let line = self.lines.current();
            self.lines.pass(&written[blank..]);
            let cells = self
                .check(&written[blank..], &record)
                .map_err(|message| Fault::in_row(line, message))?;
            if cells.iter().any(|cell| !cell.trim().is_empty()) {
                return Ok(Some((line, cells)));
            }
        }
    }

    fn advice(&self) -> String {
        format!(
            "give every column a cell and a name, and put quotes around cells that hold {:?} or a \
             line break",
            self.delimiter
        )
    }
}

/// Whether a row that runs over several lines starts and ends with lines that are whole rows too.
/// Many TSV files never quote, and there two stray quotes would swallow all that lies between them.
fn may_be_several_rows(written: &str, width: usize) -> bool {
    let is_row = |line: &str| {
        let cells = Vec::from_iter(line.split('\t').map(str::trim));
        cells.len() == width && !cells[0].is_empty() && !cells.contains(&"\"")
    };
    let mut lines = written.split(['\r', '\n']).filter(|line| !line.is_empty());
    // Only a writer that quotes would double a quote.
    width > 1
        && !written.contains("\"\"")
        && lines.next().is_some_and(is_row)
        && lines.next_back().is_some_and(is_row)
}

/// Keeps what the crate has read until a row claims it.
struct Recorded<R> {
    text: R,
    unclaimed: VecDeque<u8>,
}

impl<R: Read> Read for Recorded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unclaimed.len() > MAX_ROW_BYTES {
            return Err(io::Error::other(row_too_large()));
        }
        let count = self.text.read(buffer)?;
        self.unclaimed.extend(&buffer[..count]);
        Ok(count)
    }
}
