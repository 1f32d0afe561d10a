//! A whole table saved as one JSON object: keyed by id, by column, by pandas, or in a wrapper.
//!
//! A file may as well hold one ordinary row, so a shape counts only where no row could have it.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::columnar::insert_once;
use super::expected::Expected;
use crate::labels::NEST;
use crate::map::same_name;

type Object = Map<String, Value>;

/// What a list of rows is called.
const WRAPPERS: [&str; 9] =
    ["data", "rows", "records", "examples", "items", "instances", "samples", "dataset", "train"];

/// What may stand beside that list, whatever it holds, and be no part of the rows.
const ABOUT: [&str; 11] = [
    "id",
    "title",
    "name",
    "description",
    "version",
    "license",
    "source",
    "schema",
    "info",
    "meta",
    "metadata",
];

#[derive(Clone)]
pub(crate) enum Shape {
    /// `{"version": 1, "data": [row, …]}`, and pandas's `table`.
    Wrapped(String),
    /// Pandas's `split`: `{"columns": […], "data": [[…], …]}`.
    Split,
    /// `{"id": row, …}`, and pandas's `index`.
    Keyed,
    /// Pandas's `columns`, its default: `{"column": {"id": value, …}, …}`.
    KeyedColumns,
    /// `{"column": [value, …], …}`.
    Columns,
}

impl Shape {
    pub(super) fn of(object: &Object, expected: &Expected) -> Option<Self> {
        if object.is_empty() || object.keys().any(|key| expected.maps_inside(key)) {
            None
        } else if is_split(object) {
            Some(Self::Split)
        } else if let Some(key) = wrapper(object, expected) {
            Some(Self::Wrapped(key.clone()))
        } else if object.values().all(Value::is_object) {
            keyed(object, expected)
        } else {
            has_column_lists(object).then_some(Self::Columns)
        }
    }

    /// The key of each row, where they have keys.
    pub fn keys(&self, object: &Object) -> Vec<String> {
        let keys: Vec<&String> = match self {
            Self::Keyed => object.keys().collect(),
            Self::KeyedColumns => {
                object.values().filter_map(Value::as_object).flat_map(Map::keys).collect()
            }
            _ => Vec::new(),
        };
        let mut seen = HashSet::new();
        keys.into_iter().filter(|key| seen.insert(*key)).cloned().collect()
    }

    pub fn rows(&self, mut object: Object) -> Vec<Result<Object, String>> {
        let mut take = |key: &str| items(object.remove(key).unwrap_or_default());
        match self {
            Self::Wrapped(key) => take(key).into_iter().map(|row| Ok(members(row))).collect(),
            Self::Split => {
                let names = take("columns");
                take("data").into_iter().map(|cells| named(&names, items(cells))).collect()
            }
            Self::Keyed => {
                object.into_iter().map(|(key, row)| Ok(with_id(members(row), key))).collect()
            }
            Self::KeyedColumns => {
                let keys = self.keys(&object);
                let row = |key: String| {
                    let cells =
                        object.iter_mut().map(|(name, all)| (name.clone(), all[&key].take()));
                    Ok(with_id(cells.collect(), key))
                };
                keys.into_iter().map(row).collect()
            }
            Self::Columns => {
                let count = object.values().next().and_then(Value::as_array).map_or(0, Vec::len);
                let row = |index: usize| {
                    Ok(object
                        .iter_mut()
                        .map(|(name, all)| (name.clone(), all[index].take()))
                        .collect())
                };
                (0..count).map(row).collect()
            }
        }
    }
}

fn is_split(object: &Object) -> bool {
    let rows = object.get("data").and_then(Value::as_array);
    object.keys().all(|key| ["columns", "index", "data"].contains(&key.as_str()))
        && object.get("columns").is_some_and(Value::is_array)
        && rows.is_some_and(|rows| rows.iter().all(Value::is_array))
}

/// The key of the list of rows, unless something beside it may belong to them, such as a prompt.
fn wrapper<'a>(object: &'a Object, expected: &Expected) -> Option<&'a String> {
    let is_row = |item: &Value| item.is_object() && !is_message(item);
    let (list, _) = object.iter().find(|(key, value)| {
        WRAPPERS.iter().any(|name| same_name(name, key))
            && !expected.maps(key)
            && value.as_array().is_some_and(|items| items.iter().all(is_row))
    })?;
    let is_about = |key: &str, value: &Value| {
        let is_word = match value {
            Value::String(text) => !text.contains(char::is_whitespace) && text.is_ascii(),
            other => !other.is_array() && !other.is_object(),
        };
        ABOUT.iter().any(|name| same_name(name, key)) || (is_word && !expected.knows(key))
    };
    object.iter().all(|(key, value)| key == list || is_about(key, value)).then_some(list)
}

/// Of an object of objects, tells whether the outer keys or the inner ones are the ids.
fn keyed(object: &Object, expected: &Expected) -> Option<Shape> {
    let is_known = |key: &String| expected.knows(key) || key == NEST;
    let are_ids = |object: &Object| object.keys().all(|key| key.contains(char::is_numeric));
    let mut inner = object.values().filter_map(Value::as_object);
    let first = inner.clone().next()?;
    let known = object.keys().filter(|key| is_known(key)).count();
    // Ids without digits are believed only where there are more of them than a row has parts.
    if known == 0 && (are_ids(object) || object.len() > 2) {
        let are_rows = inner.clone().all(|row| row.keys().any(is_known));
        if are_rows || (are_ids(object) && !are_ids(first)) {
            return Some(Shape::Keyed);
        }
    }
    let are_columns = !first.keys().any(is_known)
        && match inner.clone().all(are_ids) {
            true => known > 0 || !are_ids(object),
            false => {
                known > 1
                    && first.len() > 2
                    && inner.all(|other| other.keys().eq(first.keys()))
                    && !object.values().any(is_message)
            }
        };
    are_columns.then_some(Shape::KeyedColumns)
}

/// A row that is nothing but lists has messages in one of them, or is a single list.
fn has_column_lists(object: &Object) -> bool {
    let lists: Option<Vec<_>> = object.values().map(Value::as_array).collect();
    lists.is_some_and(|lists| {
        (lists.len() > 1 || object.contains_key("text"))
            && lists.iter().all(|list| list.len() == lists[0].len() && !list.iter().any(is_message))
            && lists.iter().any(|list| !list.iter().any(Value::is_object))
    })
}

fn is_message(value: &Value) -> bool {
    let has = |keys: &[&str]| keys.iter().any(|key| value.get(key).is_some());
    has(&["role", "from"]) && has(&["content", "value", "parts", "tool_calls"])
}

fn named(names: &[Value], cells: Vec<Value>) -> Result<Object, String> {
    if cells.len() != names.len() {
        return Err(format!(
            "expected {} values as in `columns`, found {}; give every column a value",
            names.len(),
            cells.len()
        ));
    }
    let mut row = Map::new();
    for (name, cell) in names.iter().zip(cells) {
        insert_once(&mut row, name.as_str().map_or_else(|| name.to_string(), String::from), cell)?;
    }
    Ok(row)
}

/// A key is the row's id, unless the row has its own.
fn with_id(mut row: Object, key: String) -> Object {
    if !row.keys().any(|name| same_name(name, "id") || name == "_id") {
        row.insert("id".into(), key.into());
    }
    row
}

fn items(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { Vec::new() }
}

fn members(value: Value) -> Object {
    if let Value::Object(members) = value { members } else { Map::new() }
}
