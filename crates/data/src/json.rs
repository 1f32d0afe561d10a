//! Parses JSON, refusing what `serde_json` would silently change: repeated keys and huge integers.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;
use serde_json::map::Entry;
use serde_json::{Deserializer, Map, Value};

use crate::limits::{MAX_NESTING, too_deep};

/// Parses `text`, which starts on line `first_line`. The error is a message for the user.
pub(crate) fn parse(text: &str, first_line: usize) -> Result<Value, String> {
    let saw_huge_number = Cell::new(false);
    let mut deserializer = Deserializer::from_str(text);
    let value = Strict { depth: 0, saw_huge_number: &saw_huge_number }
        .deserialize(&mut deserializer)
        .and_then(|value| deserializer.end().map(|()| value))
        .map_err(|error| explain(&error, text, first_line))?;
    if saw_huge_number.get()
        && let Some(digits) = oversized_integer(text)
    {
        return Err(format!(
            "the integer {digits:.40} does not fit in 64 bits and would be rounded; put it in quotes"
        ));
    }
    Ok(value)
}

/// Parses the value that `text` starts with, and returns it with the text after it.
pub(crate) fn parse_prefix(text: &str) -> Result<(Value, &str), String> {
    let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let end = match values.next() {
        Some(Ok(_)) => values.byte_offset(),
        _ => text.len(),
    };
    Ok((parse(&text[..end], 1)?, &text[end..]))
}

fn explain(error: &serde_json::Error, text: &str, first_line: usize) -> String {
    let full = error.to_string();
    let cause = full.rsplit_once(" at line ").map_or(&*full, |(cause, _)| cause);
    if error.classify() == Category::Data {
        return cause.to_owned();
    }
    let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    let starts_with = |words: &[&str]| words.iter().any(|word| rest.starts_with(word));
    let fix = if error.is_eof() {
        "it ends early, so look for a cut-off row, or a line break that should be written \\n"
    } else if starts_with(&["NaN", "Infinity"]) {
        "JSON has no NaN or Infinity, so write null"
    } else if starts_with(&["'", "None", "True", "False"]) {
        "this looks like a printed Python value, so write it with json.dumps"
    } else if starts_with(&["//", "/*", "#"]) {
        "JSON has no comments, so remove it"
    } else if cause.contains("hex escape") || cause.contains("surrogate") {
        "it holds half of a character, so remove or complete the \\u escape"
    } else {
        &format!("correct it near `{:.20}`", rest.trim_end())
    };
    let place = match error.line() {
        0 | 1 => format!("column {}", error.column()),
        line => format!("line {}, column {}", first_line + line - 1, error.column()),
    };
    format!("invalid JSON ({cause} at {place}); {fix}")
}

/// The first integer in valid JSON that fits neither `i64` nor `u64`.
fn oversized_integer(text: &str) -> Option<&str> {
    let (mut in_string, mut escaped) = (false, false);
    let is_separator = move |c: char| {
        let was_in_string = in_string;
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        was_in_string || !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    };
    text.split(is_separator).find(|token| {
        let digits = token.trim_start_matches('-');
        !digits.is_empty()
            && digits.bytes().all(|byte| byte.is_ascii_digit())
            && token.parse::<i64>().is_err()
            && token.parse::<u64>().is_err()
    })
}

#[derive(Clone, Copy)]
struct Strict<'a> {
    depth: usize,
    /// `serde_json` hands over an oversized integer as a float, so only the text can tell them apart.
    saw_huge_number: &'a Cell<bool>,
}

impl Strict<'_> {
    fn deeper<E: Error>(self) -> Result<Self, E> {
        if self.depth == MAX_NESTING {
            return Err(E::custom(too_deep()));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: serde::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        if value.abs() >= i64::MAX as f64 {
            self.saw_huge_number.set(true);
        }
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut members = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            match members.entry(key) {
                Entry::Vacant(entry) => entry.insert(access.next_value_seed(inner)?),
                Entry::Occupied(entry) => {
                    return Err(A::Error::custom(format!(
                        "the key `{:.60}` appears twice in one object; keep one of them",
                        entry.key()
                    )));
                }
            };
        }
        Ok(members.into())
    }
}
