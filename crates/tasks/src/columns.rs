//! Columns of the user's evaluation file by which results can be sliced. No model or agent sees them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Error, Kind, Row, Task, sha256};

pub const FILE: &str = "columns.jsonl";
/// A column with more values, or longer ones, holds no groups. It may hold what is private.
const MOST_VALUES: usize = 50;
const LONGEST_VALUE: usize = 100;
const EMPTY: &str = "(empty)";

#[derive(Serialize, Deserialize)]
struct Line {
    /// By its content, so that items may be removed or put in another order.
    item: String,
    columns: BTreeMap<String, String>,
}

fn key(kind: &dyn Kind, item: &Row) -> String {
    format!("{:.16}", sha256(json!(kind.fields(item)).to_string()))
}

/// Nothing for a list or a table.
fn cell(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::String(text) => Some(text.trim().into()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Array(_) | Value::Object(_) => None,
    }
}

/// The content of [`FILE`], from each item and the record that it was read from. It may be empty.
pub fn jsonl(kind: &dyn Kind, items: &[(&Row, &Map<String, Value>)]) -> String {
    let mut values: BTreeMap<&String, BTreeSet<Option<String>>> = BTreeMap::new();
    for (column, value) in items.iter().flat_map(|(_, record)| *record) {
        let seen = values.entry(column).or_default();
        if seen.len() <= MOST_VALUES {
            seen.insert(cell(value));
        }
    }
    let is_short =
        |value: &Option<String>| value.as_ref().is_some_and(|v| v.len() <= LONGEST_VALUE);
    values.retain(|_, seen| {
        seen.len() <= MOST_VALUES.min(items.len() / 2) && seen.iter().all(is_short)
    });
    let line = |(item, record): &(&Row, &Map<String, Value>)| {
        let value = |column: &&String| Some(((*column).clone(), cell(record.get(*column)?)?));
        let columns = values.keys().filter_map(value).collect();
        format!("{}\n", json!(Line { item: key(kind, item), columns }))
    };
    items.iter().filter(|_| !values.is_empty()).map(line).collect()
}

/// Each item's value in a column, whose name may be in any letter case.
pub fn values<'a>(
    task: &Task,
    column: &str,
    items: impl Iterator<Item = &'a Row>,
) -> Result<Vec<String>, Error> {
    let path = Path::new(&task.source).join(FILE);
    let text = if path.is_absolute() && path.exists() {
        fs_err::read_to_string(&path)?
    } else {
        String::new()
    };
    let lines: Vec<Line> = (serde_json::Deserializer::from_str(&text).into_iter())
        .collect::<Result<_, _>>()
        .map_err(|cause| Error::Input(format!("{}: {cause}; run `init` again", path.display())))?;
    let known = BTreeSet::from_iter(lines.iter().flat_map(|line| line.columns.keys()));
    let alike = known.iter().find(|name| name.to_lowercase() == column.to_lowercase());
    let Some(name) = known.iter().find(|name| **name == column).or(alike) else {
        let names = Vec::from_iter(known.iter().map(|name| format!("`{name}`"))).join(", ");
        return Err(Error::Input(format!(
            "--by {column}: the task has no such column. `init` keeps those of the evaluation file \
             that have at most {MOST_VALUES} short values, and this task has {}",
            if names.is_empty() { "none" } else { &names }
        )));
    };
    // Equal items score alike, so it does not matter which of them gets which value.
    let mut found: HashMap<&str, Vec<&String>> = HashMap::new();
    for Line { item, columns } in lines.iter().rev() {
        found.entry(item).or_default().extend(columns.get(*name).filter(|value| !value.is_empty()));
    }
    let value = |item| found.get_mut(key(task.kind, item).as_str()).and_then(Vec::pop).cloned();
    Ok(items.map(value).map(|value| value.unwrap_or(EMPTY.into())).collect())
}
