//! fastText's lines: a text, with `__label__NAME` before it, or anywhere among its words.

use serde_json::{Map, Value};

use super::text::{Text, read_line};
use super::{Container, Fault, NextRow, Style};

pub(crate) const PREFIX: &str = "__label__";

pub(super) struct FastText {
    text: Text,
    line: usize,
}

impl FastText {
    pub(super) fn new(text: Text) -> Self {
        Self { text, line: 0 }
    }
}

impl Container for FastText {
    fn style(&self) -> Style {
        Style::Lines(None)
    }

    fn next_row(&mut self) -> NextRow {
        loop {
            self.line += 1;
            let Some(line) = read_line(&mut self.text, self.line)? else { return Ok(None) };
            let (mut labels, mut text) = (Vec::new(), String::new());
            for word in line.split_inclusive(char::is_whitespace) {
                match word.trim_start_matches('\u{feff}').strip_prefix(PREFIX) {
                    Some(label) => labels.push(Value::from(label.trim_end())),
                    None => text.push_str(word),
                }
            }
            let label = match labels.len() {
                0 if text.trim().is_empty() => continue,
                0 => {
                    let message = "expected fastText's `__label__NAME` and a text; add the label, or \
                                   remove the line";
                    return Err(Fault::in_row(self.line, message));
                }
                1 => labels.remove(0),
                _ => labels.into(),
            };
            let fields = [("text".into(), text.trim().into()), ("label".into(), label)];
            return Ok(Some((self.line, Map::from_iter(fields))));
        }
    }
}
