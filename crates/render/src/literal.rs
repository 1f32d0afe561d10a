//! Writes values as Python does: as JSON in the manner of `json.dumps`, or as literals.

use serde_json::{Number, Value};

use crate::shield::MARK;

pub struct Format {
    /// `True`, `False` and `None` for JSON's three words.
    pub python: bool,
    pub indent: Option<String>,
    pub comma: String,
    pub colon: String,
    pub ascii: bool,
}

impl Default for Format {
    fn default() -> Self {
        Self { python: false, indent: None, comma: ", ".into(), colon: ": ".into(), ascii: false }
    }
}

pub fn json(value: &Value) -> String {
    Format::default().write(value)
}

pub fn python(value: &Value) -> String {
    Format { python: true, ..Format::default() }.write(value)
}

impl Format {
    pub fn write(&self, value: &Value) -> String {
        self.value(value, 0)
    }

    fn value(&self, value: &Value, depth: usize) -> String {
        match value {
            Value::Null if self.python => "None".into(),
            Value::Bool(true) if self.python => "True".into(),
            Value::Bool(false) if self.python => "False".into(),
            Value::Null | Value::Bool(_) => value.to_string(),
            Value::Number(value) => number(value),
            Value::String(text) => self.string(text),
            Value::Array(items) => {
                let items = items.iter().map(|item| self.value(item, depth + 1));
                format!("[{}]", self.join(items.collect(), depth))
            }
            Value::Object(fields) => {
                let fields = fields.iter().map(|(key, item)| {
                    self.string(key) + &self.colon + &self.value(item, depth + 1)
                });
                format!("{{{}}}", self.join(fields.collect(), depth))
            }
        }
    }

    fn join(&self, items: Vec<String>, depth: usize) -> String {
        match &self.indent {
            Some(indent) if !items.is_empty() => {
                let outer = format!("\n{}", indent.repeat(depth));
                let separator = format!("{}{outer}{indent}", self.comma);
                format!("{outer}{indent}{}{outer}", items.join(&separator))
            }
            _ => items.join(&self.comma),
        }
    }

    /// JSON's escapes mean the same in Python.
    fn string(&self, text: &str) -> String {
        let quoted = Value::from(text).to_string();
        if !self.ascii {
            return quoted;
        }
        let escape = |character: char| match character {
            ' '..='~' | MARK => character.to_string(),
            _ => character
                .encode_utf16(&mut [0; 2])
                .iter()
                .map(|unit| format!("\\u{unit:04x}"))
                .collect(),
        };
        quoted.chars().map(escape).collect()
    }
}

/// Rust and Python switch to exponents at the same sizes, but Python signs and pads them.
fn number(number: &Number) -> String {
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else {
        return number.to_string();
    };
    let text = format!("{float:?}");
    match text
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
    {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}
