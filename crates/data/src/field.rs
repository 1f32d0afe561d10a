//! A value inside a row, with its path, so that every complaint names its field.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::{Problem, json};

#[derive(Clone)]
pub(crate) struct Field<'a> {
    pub path: String,
    pub value: Cow<'a, Value>,
}

impl<'a> Field<'a> {
    pub fn new(path: impl Into<String>, value: &'a Value) -> Self {
        Self { path: path.into(), value: Cow::Borrowed(value) }
    }

    /// A value that was parsed out of this field's text.
    pub fn holding(&self, value: Value) -> Field<'static> {
        Field { path: self.path.clone(), value: Cow::Owned(value) }
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::in_field(&self.path, message)
    }

    pub fn expected(&self, what: &str) -> Problem {
        self.problem(format!(
            "expected {what}, found {}; correct or remove the row",
            describe(&self.value)
        ))
    }

    /// Reads a string as the JSON in it, since any list or object may have been saved as text.
    pub fn decoded(self) -> Result<Self, Problem> {
        let Some(text) = self.value.as_str().map(str::trim) else { return Ok(self) };
        if self.is_blank() || text == "null" {
            Ok(self.holding(Value::Null))
        } else if text.starts_with(['[', '{', '"']) {
            let value = json::parse(text, 1).map_err(|message| self.problem(message))?;
            self.holding(value).decoded()
        } else {
            Ok(self)
        }
    }

    /// Whether this is null, or text with nothing in it, which is how a table writes null.
    pub fn is_blank(&self) -> bool {
        self.value.is_null() || self.value.as_str().is_some_and(|text| text.trim().is_empty())
    }

    /// Whether this is blank, or a list or object with nothing in it.
    pub fn is_empty(&self) -> bool {
        match &*self.value {
            Value::Array(items) => items.is_empty(),
            Value::Object(members) => members.is_empty(),
            Value::String(text) => matches!(text.trim(), "" | "[]" | "{}"),
            other => other.is_null(),
        }
    }

    /// The first of `keys` that is there and not null.
    pub fn get(&self, keys: &[&str]) -> Option<Field<'_>> {
        keys.iter().find_map(|key| {
            let value = self.value.get(key).filter(|value| !value.is_null())?;
            Some(Field::new(format!("{}.{key}", self.path), value))
        })
    }

    /// The first of `keys` with something in it, or else the first that is there.
    pub fn filled(&self, keys: &[&str]) -> Option<Field<'_>> {
        let mut present = keys.iter().filter_map(|key| self.get(&[key]));
        present.find(|field| !field.is_empty()).or_else(|| self.get(keys))
    }

    pub fn require(&self, keys: &[&str]) -> Result<Field<'_>, Problem> {
        self.object(&format_args!("an object with `{}`", keys[0]))?;
        self.get(keys).ok_or_else(|| {
            Problem::in_field(
                format!("{}.{}", self.path, keys[0]),
                "missing; add it, or remove the row",
            )
        })
    }

    /// The text under the first of `keys`, which is empty if there is none.
    pub fn text_at(&self, keys: &[&str]) -> Result<String, Problem> {
        self.get(keys).map_or(Ok(String::new()), |field| field.text())
    }

    pub fn object(&self, what: &dyn std::fmt::Display) -> Result<&Map<String, Value>, Problem> {
        self.value.as_object().ok_or_else(|| self.expected(&what.to_string()))
    }

    /// An object's members, without the null ones, which columnar storage adds as padding.
    pub fn members(&self, what: &str) -> Result<Vec<(&str, Field<'_>)>, Problem> {
        let members = self.object(&what)?.iter().filter(|(_, value)| !value.is_null());
        Ok(members
            .map(|(key, value)| (&**key, Field::new(format!("{}.{key}", self.path), value)))
            .collect())
    }

    /// A list's items. Null is an empty list.
    pub fn items(&self, what: &str) -> Result<Vec<Field<'_>>, Problem> {
        let item = |(index, value)| Field::new(format!("{}[{index}]", self.path), value);
        match &*self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => Ok(items.iter().enumerate().map(item).collect()),
            _ => Err(self.expected(what)),
        }
    }

    /// A list's items, where a list of one may have been written as its item.
    pub fn one_or_many(&self) -> Vec<Field<'_>> {
        self.items("a list").unwrap_or_else(|_| vec![Field::new(&self.path, &self.value)])
    }

    /// Text, or a number or truth value as it is written in JSON.
    pub fn text(&self) -> Result<String, Problem> {
        match &*self.value {
            Value::String(text) => Ok(text.clone()),
            Value::Number(_) | Value::Bool(_) => Ok(self.value.to_string()),
            Value::Null => Err(self.expected("text")),
            other if crate::labels::is_unlabelled(other) => Err(self.problem(
                "this is -1, which marks a row without a label; remove the row, or use a split \
                 that has labels",
            )),
            other => Err(self.problem(format!(
                "expected text, found {}; if the JSON itself is the text, save it as a string",
                describe(other)
            ))),
        }
    }

    pub fn filled_text(&self) -> Result<String, Problem> {
        if self.is_blank() {
            return Err(self.problem("expected text, found none; fill it in, or remove the row"));
        }
        self.text()
    }

    /// A number, also where a table holds it as text.
    pub fn number(&self) -> Option<f64> {
        let number = self.value.as_f64().or_else(|| self.value.as_str()?.trim().parse().ok());
        number.filter(|number| number.is_finite())
    }

    /// A truth value, however JSON, Python or a spreadsheet spells it.
    pub fn flag(&self) -> Option<bool> {
        self.value.as_bool().or_else(|| self.value.as_str()?.trim().to_lowercase().parse().ok())
    }
}

pub(crate) fn describe(value: &Value) -> String {
    match value {
        Value::Null => "nothing".into(),
        Value::Bool(value) => format!("`{value}`"),
        Value::Number(value) => format!("the number {value}"),
        Value::String(text) => format!("the text {:?}", format!("{text:.40}")),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "an object".into(),
    }
}
