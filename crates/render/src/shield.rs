//! Keeps a row's text from being read as special tokens.
//!
//! A mark goes inside each look-alike before the template sees it, and comes out after the tokenizer
//! has picked out the real special tokens. A mark that the row itself holds is doubled.

use std::cell::Cell;

use aho_corasick::AhoCorasick;
use serde_json::Value;

use crate::Error;

/// A code point that Unicode sets aside for a program's internal use.
pub const MARK: char = '\u{FDD0}';

pub struct Shield(AhoCorasick);

impl Shield {
    pub fn new<'a>(special_tokens: impl IntoIterator<Item = &'a str>) -> Result<Self, Error> {
        AhoCorasick::new(special_tokens)
            .map(Self)
            .map_err(|error| Error::Tokenizer(error.to_string()))
    }

    pub fn text(&self, text: &str) -> Result<String, Error> {
        let text = text.replace(MARK, &format!("{MARK}{MARK}"));
        let mut places = Vec::new();
        for found in self.0.find_overlapping_iter(&text) {
            let token = &text[found.range()];
            let (second, _) = token.char_indices().nth(1).ok_or_else(|| {
                Error::Conversation(format!(
                    "the character {token:?} is a special token of this model; remove it"
                ))
            })?;
            places.push(found.start() + second);
        }
        places.sort_unstable();
        places.dedup();

        let mut shielded = String::with_capacity(text.len());
        let mut done = 0;
        for place in places {
            shielded.push_str(&text[done..place]);
            shielded.push(MARK);
            done = place;
        }
        Ok(shielded + &text[done..])
    }

    /// Shields every string in `value`, keys included.
    pub fn value(&self, value: &Value) -> Result<Value, Error> {
        match value {
            Value::String(text) => self.text(text).map(Value::String),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, item)| Ok((self.text(key)?, self.value(item)?))).collect()
            }
            other => Ok(other.clone()),
        }
    }
}

/// Given shielded text one character at a time, says which ones were in the original.
pub fn is_original() -> impl Fn(char) -> bool {
    let after_dropped_mark = Cell::new(false);
    move |character| {
        let keep = character != MARK || after_dropped_mark.get();
        after_dropped_mark.set(!keep);
        keep
    }
}

pub fn unshield(text: &str) -> String {
    let is_original = is_original();
    text.chars().filter(|&character| is_original(character)).collect()
}
