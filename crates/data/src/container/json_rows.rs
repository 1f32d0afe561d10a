//! JSON Lines, JSON arrays and single documents, which may hold a whole table.
//!
//! Rows are cut out by their brackets and then parsed one by one. That streams an array of any
//! length, knows each row's line, and finds the next row after a bad one.

use std::io::BufRead;

use serde_json::{Map, Value};

use super::expected::Expected;
use super::json_table::Shape;
use super::text::{Lines, Text, utf8};
use super::{Container, Fault, NextRow, Style};
use crate::field::describe;
use crate::json;
use crate::limits::{MAX_DOCUMENT_BYTES, MAX_ROW_BYTES, document_too_large, row_too_large};

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    /// Among objects that follow one another: JSON Lines, or a single document.
    Sequence,
    ArrayStart,
    AfterElement,
    AfterArray,
}

pub(super) struct JsonRows {
    text: Text,
    place: Place,
    lines: Lines,
    row: Vec<u8>,
    expected: Expected,
    /// Whether the next row is the file's first, and may turn out to be all of a table.
    may_be_table: bool,
    /// The rows of such a table. They are known by their numbers, since they may share a line.
    table: std::vec::IntoIter<Result<Map<String, Value>, String>>,
    shape: Option<Shape>,
    number: usize,
}

impl JsonRows {
    pub(super) fn new(text: Text, expected: &Expected) -> Self {
        Self {
            text,
            place: Place::Start,
            lines: Lines::default(),
            row: Vec::new(),
            expected: expected.clone(),
            may_be_table: expected.is_for_rows,
            table: Vec::new().into_iter(),
            shape: None,
            number: 0,
        }
    }

    /// A file that is named as JSON Lines has a row on its line, even if it has only one.
    pub(super) fn without_table(self) -> Self {
        Self { may_be_table: false, ..self }
    }

    /// Skips white space, and returns the byte after it without consuming it.
    fn peek(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            let buffer = self
                .text
                .fill_buf()
                .map_err(|error| Fault::ending_at(self.lines.current(), error))?;
            let blank = buffer.iter().take_while(|byte| byte.is_ascii_whitespace()).count();
            self.lines.pass(&buffer[..blank]);
            let next = buffer.get(blank).copied();
            self.text.consume(blank);
            if next.is_some() || blank == 0 {
                return Ok(next);
            }
        }
    }

    /// Moves to the start of the next row, if there is one.
    fn seek_row(&mut self) -> Result<bool, Fault> {
        let fault = loop {
            match (self.place, self.peek()?) {
                (Place::Start, Some(b'[')) => self.place = Place::ArrayStart,
                (Place::Start | Place::Sequence, next) => {
                    self.place = Place::Sequence;
                    return Ok(next.is_some());
                }
                (Place::AfterArray, None) => return Ok(false),
                (Place::AfterArray, Some(_)) => {
                    break "more follows the array's closing `]`; save one array of objects, \
                           or one object on each line";
                }
                (_, None) => break "the array has no closing `]`; check that the file is whole",
                (_, Some(b']')) => self.place = Place::AfterArray,
                (Place::ArrayStart, Some(_)) => {
                    self.place = Place::AfterElement;
                    return Ok(true);
                }
                // A comma before the closing bracket is not JSON, but can mean only one thing.
                (Place::AfterElement, Some(b',')) => self.place = Place::ArrayStart,
                (Place::AfterElement, Some(_)) => {
                    break "expected `,` or `]` after a row of the array; add the missing comma";
                }
            }
            self.text.consume(1);
        };
        Err(Fault::ending_at(self.lines.current(), fault))
    }

    /// Moves one row's bytes into `self.row`, and says whether its quotes and brackets were closed.
    fn cut_row(&mut self, may_be_table: bool) -> Result<bool, Fault> {
        let mut scan = Scan { in_array: self.place != Place::Sequence, ..Scan::default() };
        self.row.clear();
        loop {
            let buffer = self
                .text
                .fill_buf()
                .map_err(|error| Fault::ending_at(self.lines.current(), error))?;
            let end = buffer.iter().position(|&byte| scan.ends_before(byte));
            let taken = end.unwrap_or(buffer.len());
            self.row.extend_from_slice(&buffer[..taken]);
            self.text.consume(taken);
            if self.row.len() > MAX_DOCUMENT_BYTES {
                return Err(Fault::ending_at(self.lines.current(), document_too_large()));
            }
            if self.row.len() > MAX_ROW_BYTES && !may_be_table {
                return Err(Fault::ending_at(self.lines.current(), row_too_large()));
            }
            if end.is_some() || taken == 0 {
                self.lines.pass(&self.row);
                return Ok(scan.depth == 0 && !scan.in_string);
            }
        }
    }

    /// The file's first object, or if it is the only one and holds a table, that table's first row.
    fn first_row(&mut self, line: usize, object: Map<String, Value>) -> NextRow {
        let is_large = std::mem::take(&mut self.row).len() > MAX_ROW_BYTES;
        let shape = match Shape::of(&object, &self.expected) {
            Some(shape) if self.peek()?.is_none() => shape,
            _ if is_large => return Err(Fault::ending_at(line, row_too_large())),
            _ => return Ok(Some((line, object))),
        };
        let mut rows = self.shape.insert(shape).rows(object);
        let size = |row: &Map<_, _>| serde_json::to_vec(row).map_or(0, |bytes| bytes.len());
        for row in &mut rows {
            if is_large && row.as_ref().is_ok_and(|row| size(row) > MAX_ROW_BYTES) {
                *row = Err(row_too_large());
            }
        }
        self.table = rows.into_iter();
        self.next_row()
    }
}

impl Container for JsonRows {
    fn style(&self) -> Style {
        Style::Json(self.shape.clone())
    }

    fn next_row(&mut self) -> NextRow {
        if let Some(row) = self.table.next() {
            self.number += 1;
            let fields = row.map_err(|message| Fault::in_row(self.number, message))?;
            return Ok(Some((self.number, fields)));
        }
        if !self.seek_row()? {
            return Ok(None);
        }
        let line = self.lines.current();
        let may_be_table = std::mem::take(&mut self.may_be_table) && self.place == Place::Sequence;
        let closed = self.cut_row(may_be_table)?;
        // Only a line break marks the next row for certain once the brackets are out of step.
        let lost = !closed && (self.place != Place::Sequence || self.lines.current() > line + 1);
        let fault = |line, message| Fault { ends_file: lost, ..Fault::in_row(line, message) };
        let text = utf8(&self.row).map_err(|message| {
            let good_lines =
                self.row.split(|&byte| byte == b'\n').take_while(|line| utf8(line).is_ok());
            fault(line + good_lines.count(), message)
        })?;
        // Joining files with `cat` leaves their byte-order marks in the middle.
        match json::parse(text.trim_start_matches('\u{feff}').trim_end(), line) {
            Ok(Value::Object(fields)) if may_be_table => self.first_row(line, fields),
            Ok(Value::Object(fields)) => Ok(Some((line, fields))),
            Ok(Value::Array(cells)) if self.expected.is_numbered() => {
                Ok(Some((line, self.expected.number(cells))))
            }
            Ok(Value::Array(cells))
                if self.expected.is_for_rows && !cells.iter().all(Value::is_object) =>
            {
                let advice = self.expected.numbering_advice();
                let message = format!(
                    "expected a row, found a list of values with no header; write each row as an \
                     object, or {advice}"
                );
                Err(fault(line, message))
            }
            Ok(other) => Err(fault(
                line,
                format!(
                    "expected a row, found {}; write each row as an object, such as \
                     {{\"messages\": […]}}",
                    describe(&other)
                ),
            )),
            Err(message) => Err(fault(line, message)),
        }
    }
}

/// Follows quotes and brackets to the end of a row. It always takes the first byte.
#[derive(Default)]
struct Scan {
    in_array: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
    at_line_start: bool,
    /// The last byte outside strings that was not white space.
    last: Option<u8>,
}

impl Scan {
    fn ends_before(&mut self, byte: u8) -> bool {
        if self.in_string {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
            return byte == b'\n';
        }
        let ends = match (self.depth, self.last) {
            (_, None) => false,
            (0, _) if self.in_array => matches!(byte, b',' | b']' | b'{'),
            (0, Some(last)) => byte == b'\n' || (last == b'}' && byte == b'{'),
            // No valid JSON goes on like this, so the row was cut off and the next one starts here.
            (_, Some(last)) => byte == b'{' && self.at_line_start && !b"[,:".contains(&last),
        };
        if ends {
            return true;
        }
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.at_line_start = byte == b'\n';
        if !byte.is_ascii_whitespace() {
            self.last = Some(byte);
        }
        false
    }
}
