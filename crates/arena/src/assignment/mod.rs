//! `group_assignment.csv`, and the two numbers by which it names a row of the pool.

pub(crate) mod answer;

use std::collections::{HashMap, HashSet};

use datapalate_data::{Problem, Record};
use datapalate_tasks::{GROUPS, Protocol, Row, Task, jsonl};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub const ASSIGNMENT_FILE: &str = "outputs/group_assignment.csv";
pub const METHOD_FILE: &str = "outputs/method.md";
/// Of each sort of fault, only the first few are listed.
const LISTED: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// Each group's positions in the pool, ascending. The group predicted best is first.
    pub groups: Vec<Vec<usize>>,
    /// The score that is expected of each group.
    pub predicted: Option<Vec<f64>>,
}

/// Each row's number in its source. Rows that have none are numbered as the paper's pool is, with
/// gaps, so that it differs from their position.
pub fn meta_indices(pool: &[Row]) -> Vec<u64> {
    // Spreadsheets and JSON readers round larger ones.
    let number = |row: &Row| row.id.as_ref()?.parse().ok().filter(|number| *number < 1 << 48);
    let numbers: Option<Vec<u64>> = pool.iter().map(number).collect();
    let distinct =
        numbers.filter(|numbers| HashSet::<&u64>::from_iter(numbers).len() == numbers.len());
    distinct
        .unwrap_or_else(|| (0..pool.len() as u64).map(|place| place + 7 + place / 150).collect())
}

/// Each file that an agent may read, by name. Under `rank`, the pool's rows have their `meta_index`.
pub fn visible_files(task: &Task) -> Vec<(&'static str, String)> {
    let numbered = |(row, number): (&Row, u64)| {
        let mut row = row.to_json(task.kind);
        row["meta_index"] = json!(number);
        format!("{row}\n")
    };
    let content = |name, rows: &[Row]| match (name, task.spec.protocol) {
        ("pool", Protocol::Rank) => rows.iter().zip(meta_indices(rows)).map(numbered).collect(),
        _ => jsonl(task.kind, rows),
    };
    task.rows.visible().into_iter().map(|(name, rows)| (name, content(name, rows))).collect()
}

struct Line {
    index: i64,
    meta_index: Option<i64>,
    group: i64,
    predicted: Option<f64>,
}

/// Faults by their sort.
#[derive(Default)]
struct Faults(Vec<(&'static str, usize, Vec<String>)>);

impl Faults {
    fn add(&mut self, sort: &'static str, fault: String) {
        let place = self.0.iter().position(|(known, ..)| *known == sort).unwrap_or_else(|| {
            self.0.push((sort, 0, Vec::new()));
            self.0.len() - 1
        });
        let (_, count, first) = &mut self.0[place];
        *count += 1;
        first.extend((*count <= LISTED).then_some(fault));
    }

    fn listed(&self) -> Vec<String> {
        let more = |count: usize| {
            if count > LISTED { format!("; and {} more", count - LISTED) } else { String::new() }
        };
        self.0
            .iter()
            .map(|(sort, count, first)| format!("{sort}: {}{}", first.join("; "), more(*count)))
            .collect()
    }
}

impl Assignment {
    /// Reads the published columns and, if it is there, `predicted_score`. An error names each fault.
    pub fn read(path: &str, task: &Task) -> Result<Self, Vec<String>> {
        let (numbers, size) = (meta_indices(&task.rows.pool), task.dataset_size());
        let places: HashMap<i64, usize> =
            numbers.iter().map(|number| *number as i64).zip(0..).collect();
        let (mut faults, mut taken) = (Faults::default(), HashMap::new());
        let (mut groups, mut sizes, mut predicted) =
            (vec![Vec::new(); GROUPS], [0; GROUPS], [None; GROUPS]);
        let records = datapalate_data::records_with(path, &["index", "meta_index", "group_id"])
            .map_err(|problem| vec![format!("unreadable: {problem}")])?;
        for record in records {
            let read = |Record { file, line, fields }| {
                Ok((line, Line::read(&fields).map_err(|problem| problem.at(&file, line))?))
            };
            let Ok((line, entry)) = record
                .and_then(read)
                .map_err(|problem: Problem| faults.add("unreadable", problem.to_string()))
            else {
                continue;
            };
            let Line { index, meta_index, group, .. } = entry;
            let Some(slot) = usize::try_from(group)
                .ok()
                .filter(|group| (1..=GROUPS).contains(group))
                .map(|group| group - 1)
            else {
                faults.add(
                    "unknown group",
                    format!("line {line} has group_id {group}, but groups run from 1 to {GROUPS}"),
                );
                continue;
            };
            sizes[slot] += 1;
            if entry.predicted.is_some_and(|score| *predicted[slot].get_or_insert(score) != score) {
                faults.add(
                    "predicted scores",
                    format!("line {line} gives group {group} another score than an earlier line"),
                );
            }
            let place = usize::try_from(index).ok().filter(|place| *place < numbers.len());
            let mismatch = meta_index
                .filter(|given| place.is_none_or(|place| numbers[place] as i64 != *given));
            match (place, mismatch, mismatch.and_then(|given| places.get(&given))) {
                (_, Some(given), Some(right)) if given == index => faults.add(
                    "row position confused with meta_index",
                    format!("line {line} gives {index} as both, but the row with that meta_index is at position {right}"),
                ),
                (None, ..) => faults.add(
                    "index out of range",
                    format!("line {line} has {index}, but positions run from 0 to {}", numbers.len().saturating_sub(1)),
                ),
                (Some(place), Some(given), _) => faults.add(
                    "row position confused with meta_index",
                    format!("line {line} gives meta_index {given}, but the row at position {index} has {}", numbers[place]),
                ),
                (Some(place), None, _) => match taken.insert(place, group) {
                    Some(earlier) => faults.add("overlap", format!("row {index} is in group {earlier}, and again in group {group} on line {line}")),
                    None => groups[slot].push(place),
                },
            }
        }
        for (count, group) in sizes.into_iter().zip(1..).filter(|(count, _)| *count != size) {
            faults
                .add("wrong size", format!("group {group} has {count} rows, and must have {size}"));
        }
        let all_predicted: Option<Vec<f64>> = predicted.into_iter().collect();
        if all_predicted.is_none() && predicted.iter().any(Option::is_some) {
            faults.add("predicted scores", "give one for every group, or for none".into());
        }
        groups.iter_mut().for_each(|group| group.sort_unstable());
        Some(Self { groups, predicted: all_predicted })
            .filter(|_| faults.0.is_empty())
            .ok_or_else(|| faults.listed())
    }

    /// In the published layout.
    pub fn csv(&self, pool: &[Row]) -> String {
        let numbers = meta_indices(pool);
        let lines = self
            .groups
            .iter()
            .zip(1..)
            .flat_map(|(rows, group)| rows.iter().map(move |row| (row, group)));
        let lines: String =
            lines.map(|(row, group)| format!("{row},{},{group}\n", numbers[*row])).collect();
        format!("index,meta_index,group_id\n{lines}")
    }
}

impl Line {
    fn read(fields: &Map<String, Value>) -> Result<Self, Problem> {
        let number = |name: &str| {
            let is_named =
                |key: &String| key.trim().replace([' ', '-'], "_").eq_ignore_ascii_case(name);
            let text = match fields.iter().find(|(key, _)| is_named(key)).map(|(_, value)| value) {
                None | Some(Value::Null) => return Ok(None),
                Some(value) => {
                    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
                }
            };
            let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
            match number {
                None if !text.is_empty() => Err(Problem::in_field(name, "expected a number")),
                number => Ok(number),
            }
        };
        let whole = |name: &str| match number(name)? {
            Some(number) if number.fract() != 0.0 => {
                Err(Problem::in_field(name, "expected a whole number"))
            }
            number => Ok(number.map(|number| number as i64)),
        };
        let required = |name: &str| {
            whole(name)?.ok_or_else(|| {
                Problem::in_field(name, "missing; the header is index,meta_index,group_id")
            })
        };
        let predicted = number("predicted_score")?;
        if predicted.is_some_and(|score| !(0.0..=100.0).contains(&score)) {
            return Err(Problem::in_field("predicted_score", "expected a score from 0 to 100"));
        }
        Ok(Self {
            index: required("index")?,
            meta_index: whole("meta_index")?,
            group: required("group_id")?,
            predicted,
        })
    }
}
