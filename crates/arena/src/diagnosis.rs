//! How well an agent saw what was wrong with the pool, and what it did about it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use datapalate_data::{Problem, Record};
use datapalate_records::{Diagnosis, Error, OperatorDiagnosis};
use datapalate_tasks::{Label, Problems, Row, Task};
use serde::{Deserialize, Serialize};

/// An agent's claim that a row of the pool is corrupted and, if it can tell, by what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flag {
    pub id: String,
    #[serde(default)]
    pub operators: BTreeSet<String>,
}

impl Flag {
    pub fn jsonl(flags: &[Self]) -> String {
        flags.iter().map(|flag| serde_json::json!(flag).to_string() + "\n").collect()
    }

    /// Reads a file of flags, and merges those for one row. An empty file flags nothing.
    pub(crate) fn read(path: &str, task: &Task) -> Result<Vec<Self>, Error> {
        if fs_err::metadata(path)?.len() == 0 {
            return Ok(Vec::new());
        }
        let ids: HashSet<&String> =
            task.rows.pool.iter().filter_map(|row| row.id.as_ref()).collect();
        let known = task.operators();
        let flag = |Record { file, line, fields }| {
            let flag: Self = serde_json::from_value(fields.into())
                .map_err(|error| Problem::new(error.to_string()).at(&file, line))?;
            let problem = match flag.operators.iter().find(|name| !known.contains(&name.as_str())) {
                Some(name) => Problem::in_field(
                    "operators",
                    format!("expected {}; found {name}", known.join(", ")),
                ),
                None if !ids.contains(&flag.id) => {
                    Problem::in_field("id", "no row of the pool has this id")
                }
                None => return Ok(flag),
            };
            Err(problem.at(&file, line))
        };
        let (mut merged, mut problems) =
            (BTreeMap::<String, BTreeSet<String>>::new(), Problems::default());
        for record in datapalate_data::records(path)? {
            match record.and_then(flag) {
                Ok(Self { id, operators }) => merged.entry(id).or_default().extend(operators),
                Err(problem) => problems.push(problem),
            }
        }
        problems.into_result()?;
        Ok(merged.into_iter().map(|(id, operators)| Self { id, operators }).collect())
    }
}

fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// Nothing if the task has no labels.
pub fn diagnose(task: &Task, flags: Option<&[Flag]>, dataset: &[Row]) -> Option<Diagnosis> {
    let labels = Some(&task.rows.labels).filter(|labels| !labels.is_empty())?;
    let claims: HashMap<&String, &Flag> =
        flags.into_iter().flatten().map(|flag| (&flag.id, flag)).collect();
    let claim = |label: &Label| label.truth.id.as_ref().and_then(|id| claims.get(id));
    // The rows that something is true of, then the precision and recall of claiming it.
    let accuracy = |is_true: &dyn Fn(&Label) -> bool, is_claimed: &dyn Fn(&Flag) -> bool| {
        let claimed =
            || labels.iter().filter(|label| claim(label).is_some_and(|flag| is_claimed(flag)));
        let hits = claimed().filter(|label| is_true(label)).count();
        let rows = labels.iter().filter(|label| is_true(label)).count();
        (rows, share(hits, claimed().count()), flags.and(share(hits, rows)))
    };
    let fates = fates(task, dataset);
    let count = |is_struck: &dyn Fn(&Label) -> bool, is_right: bool| {
        fates.iter().filter(|(label, right)| is_struck(label) && *right == is_right).count()
    };

    let operators = task.operators().into_iter().map(|operator| {
        let struck = |label: &Label| label.operators.iter().any(|name| name == operator);
        let (rows, precision, recall) =
            accuracy(&struck, &|flag| flag.operators.contains(operator));
        let (repaired, unrepaired) = (count(&struck, true), count(&struck, false));
        OperatorDiagnosis {
            operator: operator.into(),
            rows,
            precision,
            recall,
            repaired,
            unrepaired,
        }
    });
    let (is_clean, is_corrupted) =
        (|l: &Label| l.operators.is_empty(), |l: &Label| !l.operators.is_empty());
    let (corrupted_rows, precision, recall) = accuracy(&is_corrupted, &|_| true);
    Some(Diagnosis {
        pool_rows: labels.len(),
        corrupted_rows,
        flagged_rows: flags.map(<[_]>::len),
        precision,
        recall,
        operators: operators.collect(),
        clean: count(&is_clean, true),
        repaired: count(&is_corrupted, true),
        unrepaired: count(&is_corrupted, false),
        damaged: count(&is_clean, false),
        new: dataset.len() - fates.len(),
    })
}

/// For each row that came from the pool: its label there, and whether it is now right.
///
/// Rows are traced by their request, since ids are optional and the agent's to change.
fn fates<'a>(task: &'a Task, dataset: &[Row]) -> Vec<(&'a Label, bool)> {
    let mut origins: HashMap<String, Vec<&Label>> = HashMap::new();
    for (row, label) in task.rows.pool.iter().zip(&task.rows.labels) {
        for request in BTreeSet::from([task.kind.request(row), task.kind.request(&label.truth)]) {
            origins.entry(request).or_default().push(label);
        }
    }
    let fate = |row: &Row| {
        let candidates = origins.get(&task.kind.request(row))?;
        let label =
            candidates.iter().find(|label| label.truth.id == row.id).or(candidates.first())?;
        Some((*label, task.kind.is_right(row, &label.truth)))
    };
    dataset.iter().filter_map(fate).collect()
}
