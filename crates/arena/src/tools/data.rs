//! The tools that read and check files.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use datapalate_data::{ColumnMap, records};
use datapalate_records::{Error, Quota};
use datapalate_tasks::check::Check;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Tools;
use super::catalog::Nothing;
use crate::assignment::answer::post_check;
use crate::workspace::Snapshot;

const USUAL_ROWS: usize = 10;
const MOST_ROWS: usize = 500;
const MOST_FIELDS: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub struct File {
    /// A file in the workspace.
    pub dataset_path: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Read {
    /// A file in the workspace.
    dataset_path: String,
    /// Each field's value, or its conditions, such as {"category": {"$in": ["a", "b"]}}. The conditions are $gt, $gte, $lt, $lte, $in and $contains.
    #[serde(rename = "where")]
    filter: Option<Map<String, Value>>,
    /// How many rows to return: 10 by default, and at most 500.
    n: Option<usize>,
    /// How many matching rows to pass over first.
    offset: Option<usize>,
}

pub fn read(tools: &Tools, Read { dataset_path, filter, n, offset }: Read) -> Result<Value, Error> {
    let (count, filter) = (n.unwrap_or(USUAL_ROWS), Condition::all(filter.unwrap_or_default())?);
    if !(1..=MOST_ROWS).contains(&count) {
        return Err(Error::Input(format!("`n` runs from 1 to {MOST_ROWS}")));
    }
    let found = tools.state.workspace.snapshot(&dataset_path)?.read(|path| {
        let all = records(path)?
            .enumerate()
            .map(|(index, record)| Ok::<_, Error>((index, record?.fields)));
        let matches = all.filter(|row| {
            !row.as_ref()
                .is_ok_and(|(_, fields)| filter.iter().any(|condition| !condition.holds(fields)))
        });
        matches.skip(offset.unwrap_or(0)).take(count).collect::<Result<Vec<_>, _>>()
    })?;
    let (indices, rows): (Vec<usize>, Vec<_>) = found.into_iter().unzip();
    tools.state.meter.spend(Quota::ReadRows, None, rows.len(), || {
        Ok((json!({"rows": rows, "indices": indices}), rows.len()))
    })
}

struct Condition {
    /// Keys from the row downwards, which the agent writes with dots between.
    field: String,
    test: fn(found: &Value, wanted: &Value) -> bool,
    wanted: Value,
}

impl Condition {
    fn all(filter: Map<String, Value>) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        for (field, wanted) in filter {
            let tests = match wanted {
                Value::Object(tests) if tests.keys().any(|key| key.starts_with('$')) => tests,
                wanted => Map::from_iter([("$eq".to_owned(), wanted)]),
            };
            for (name, wanted) in tests {
                let test: fn(&Value, &Value) -> bool = match name.as_str() {
                    "$eq" => equal,
                    "$gt" => |a, b| order(a, b).is_some_and(Ordering::is_gt),
                    "$gte" => |a, b| order(a, b).is_some_and(Ordering::is_ge),
                    "$lt" => |a, b| order(a, b).is_some_and(Ordering::is_lt),
                    "$lte" => |a, b| order(a, b).is_some_and(Ordering::is_le),
                    "$in" if wanted.is_array() => |a, b| contains(b, a),
                    "$contains" => contains,
                    _ => {
                        return Err(Error::Input(format!(
                            "`{name}` on `{field}` is no condition; use $gt, $gte, $lt, $lte, $contains, or $in with a list"
                        )));
                    }
                };
                all.push(Self { field: field.clone(), test, wanted });
            }
        }
        Ok(all)
    }

    fn holds(&self, row: &Map<String, Value>) -> bool {
        let nested = || {
            let (first, rest) = self.field.split_once('.')?;
            row.get(first)?.pointer(&format!("/{}", rest.replace('.', "/")))
        };
        row.get(&self.field).or_else(nested).is_some_and(|found| (self.test)(found, &self.wanted))
    }
}

fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        _ => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}

fn equal(a: &Value, b: &Value) -> bool {
    a == b || order(a, b).is_some_and(Ordering::is_eq)
}

fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::String(whole), Value::String(part)) => whole.contains(part),
        (Value::Array(entries), _) => entries.iter().any(|entry| equal(entry, part)),
        _ => false,
    }
}

pub fn stats(tools: &Tools, File { dataset_path }: File) -> Result<Value, Error> {
    let copy = tools.state.workspace.snapshot(&dataset_path)?;
    let Check { statistics, error_count, .. } = check(tools, &copy, None);
    let (mut count, mut fields) = (0, BTreeMap::<String, usize>::new());
    for record in records(&copy.path).into_iter().flatten().flatten() {
        count += 1;
        for (key, _) in record.fields {
            if fields.len() < MOST_FIELDS || fields.contains_key(&key) {
                *fields.entry(key).or_default() += 1;
            }
        }
    }
    let mut result = json!(statistics);
    (result["invalid_rows"], result["records"], result["fields"]) =
        (json!(error_count), json!(count), json!(fields));
    Ok(result)
}

pub fn validate(tools: &Tools, File { dataset_path }: File) -> Result<Value, Error> {
    let copy = tools.state.workspace.snapshot(&dataset_path)?;
    let mut check = check(tools, &copy, tools.spec().budget.rows_per_dataset);
    for problem in check.errors.iter_mut().chain(&mut check.warnings) {
        (problem.file, problem.message) = (
            problem.file.as_ref().map(|file| copy.as_given(file)),
            copy.as_given(&problem.message),
        );
    }
    let mut result = json!(check);
    result["n_rows"] = json!(check.statistics.rows);
    Ok(result)
}

fn check(tools: &Tools, copy: &Snapshot, most_rows: Option<usize>) -> Check {
    let bench = tools.bench();
    bench.checker.check(Some(&bench.task.rows), &copy.path, &ColumnMap::default(), most_rows, 0)
}

pub fn check_assignment(tools: &Tools, _: Nothing) -> Result<Value, Error> {
    let faults = post_check(&tools.bench().task, &tools.state.workspace)?.err().unwrap_or_default();
    Ok(json!({"valid": faults.is_empty(), "faults": faults}))
}
