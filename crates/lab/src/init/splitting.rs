//! Splits evaluation rows into feedback and target, so that no source or request is in two places.

use std::collections::{BTreeMap, HashMap, HashSet};

use datapalate_tasks::{Kind, Row, rng};
use rand::seq::SliceRandom;
use serde_json::Value;

use super::Request;
use super::intake::Candidate;
use crate::Error;

/// Columns that often name the source of several rows, the likeliest first.
const SOURCE_COLUMNS: [&str; 10] = [
    "group",
    "group_id",
    "source_id",
    "conversation_id",
    "task_id",
    "document_id",
    "doc_id",
    "title",
    "context",
    "source",
];
/// Fewer sources than this are more like categories, and too few to draw an interval from.
const FEWEST_SOURCES: usize = 10;
const FEEDBACK_SHARE: f64 = 0.2;
/// The share of the rows that is evaluated on, when the pool holds the same rows.
const HELD_OUT_SHARE: f64 = 0.4;

pub struct Splits {
    pub pool: Vec<Row>,
    pub feedback: Vec<Row>,
    pub target: Vec<Row>,
    pub grouped_by: Option<String>,
}

pub fn split(
    kind: &dyn Kind,
    pool: Vec<Candidate>,
    eval: Vec<Candidate>,
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<Splits, Error> {
    let in_eval: HashSet<&String> = eval.iter().map(|item| &item.request).collect();
    let is_carved = !pool.is_empty()
        && 10 * pool.iter().filter(|row| in_eval.contains(&row.request)).count() >= 9 * pool.len();
    let wanted = if is_carved { (HELD_OUT_SHARE * eval.len() as f64) as usize } else { eval.len() };
    let (given, wanted) = (eval.len(), wanted.min(request.eval_rows));

    let grouping = Grouping::find(kind, &eval, request.group.as_deref())?;
    let mut groups = gather(eval, |item| grouping.as_ref().and_then(|grouping| grouping.of(item)));
    groups.shuffle(&mut rng("split", &[request.spec.data.seed]));
    let mut taken = 0;
    groups.retain(|group| {
        taken += group.len();
        taken - group.len() < wanted
    });

    // Sharing a source with the pool is the user's choice, unless the pool is being cut in two.
    let source = |row: &Candidate| {
        grouping.as_ref().filter(|_| is_carved || request.group.is_some())?.of(row)
    };
    let sources: HashSet<String> = groups.iter().flatten().filter_map(source).collect();
    let requests: HashSet<&String> = groups.iter().flatten().map(|item| &item.request).collect();
    let (leaking, pool): (Vec<_>, Vec<_>) = pool.into_iter().partition(|row| {
        requests.contains(&row.request) || source(row).is_some_and(|own| sources.contains(&own))
    });

    let used: usize = groups.iter().map(Vec::len).sum();
    if is_carved {
        notes.push(format!("The pool and the evaluation rows are the same, so {used} of them are held out for evaluation"));
    } else if !leaking.is_empty() {
        notes.push(format!("{} rows of the pool share a request or a group with an evaluation row, and are not used", leaking.len()));
    }
    if wanted == request.eval_rows && used < given {
        notes.push(format!("{used} of {given} evaluation rows are used; --eval-rows takes more"));
    }
    if pool.is_empty() && !leaking.is_empty() {
        return Err(Error::Input("every row of the pool shares a request or a group with an evaluation row; give a pool of other rows".into()));
    }

    let (mut feedback, mut target) = (Vec::new(), Vec::new());
    for (place, group) in groups.into_iter().enumerate() {
        // An interval needs two groups.
        let is_short = place < 2 || (feedback.len() as f64) < FEEDBACK_SHARE * used as f64;
        if is_short { &mut feedback } else { &mut target }.extend(labelled(place, group));
    }
    refuse_too_few("feedback", &feedback).and(refuse_too_few("target", &target))?;
    let pool = pool.into_iter().map(|candidate| Row { group: None, ..candidate.row }).collect();
    Ok(Splits { pool, feedback, target, grouped_by: grouping.map(|grouping| grouping.describe()) })
}

/// The rows, with those that share a request or the column's value marked as one group.
pub fn with_groups(rows: Vec<Candidate>, column: Option<&str>) -> Vec<Row> {
    let groups = gather(rows, |row| Grouping::Column(column?).of(row));
    groups.into_iter().enumerate().flat_map(|(place, group)| labelled(place, group)).collect()
}

pub fn refuse_too_few(split: &str, rows: &[Row]) -> Result<(), Error> {
    if rows.iter().skip(1).any(|row| row.group.is_none() || row.group != rows[0].group) {
        return Ok(());
    }
    Err(Error::Input(format!(
        "the {split} split would have {} rows from fewer than two sources, too few for an interval. \
         Give more rows (100 or more are useful), or another --group",
        rows.len()
    )))
}

fn labelled(place: usize, group: Vec<Candidate>) -> impl Iterator<Item = Row> {
    let name = (group.len() > 1).then(|| format!("g{}", place + 1));
    group.into_iter().map(move |candidate| Row { group: name.clone(), ..candidate.row })
}

enum Grouping<'a> {
    Column(&'a str),
    Kind(&'a dyn Kind),
    /// The groups of an earlier task's split.
    Saved,
}

impl<'a> Grouping<'a> {
    fn find(
        kind: &'a dyn Kind,
        eval: &[Candidate],
        column: Option<&'a str>,
    ) -> Result<Option<Self>, Error> {
        if let Some(column) = column {
            if eval.iter().all(|item| Self::Column(column).of(item).is_none()) {
                return Err(Error::Input(format!(
                    "--group {column}: no evaluation row has such a column"
                )));
            }
            return Ok(Some(Self::Column(column)));
        }
        let is_telling = |grouping: &Self| {
            let mut sizes: HashMap<String, usize> = HashMap::new();
            eval.iter()
                .filter_map(|item| grouping.of(item))
                .for_each(|source| *sizes.entry(source).or_default() += 1);
            let largest = sizes.values().copied().max().unwrap_or(0);
            sizes.len() >= FEWEST_SOURCES && largest > 1 && 5 * largest <= eval.len()
        };
        let columns = SOURCE_COLUMNS.into_iter().map(Self::Column);
        Ok([Self::Saved].into_iter().chain(columns).chain([Self::Kind(kind)]).find(is_telling))
    }

    fn of(&self, candidate: &Candidate) -> Option<String> {
        match self {
            Self::Kind(kind) => kind.source(&candidate.row),
            Self::Saved => candidate.row.group.clone(),
            Self::Column(path) => {
                let fields = &candidate.read.fields;
                let named = |name: &str| {
                    fields
                        .iter()
                        .find(|(key, _)| key.eq_ignore_ascii_case(name))
                        .map(|(_, value)| value)
                };
                let nested = || {
                    let (first, rest) = path.split_once('.')?;
                    named(first)?.pointer(&format!("/{}", rest.replace('.', "/")))
                };
                match named(path).or_else(nested)? {
                    Value::Null => None,
                    Value::String(text) => {
                        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
                    }
                    other => Some(other.to_string()),
                }
            }
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Column(column) => format!("the column `{column}`"),
            Self::Kind(_) => "the function called".into(),
            Self::Saved => "the column `meta.group`".into(),
        }
    }
}

/// Joins rows that share a request or a source, directly or through others. In the rows' order.
fn gather(
    rows: Vec<Candidate>,
    source: impl Fn(&Candidate) -> Option<String>,
) -> Vec<Vec<Candidate>> {
    fn root(parents: &mut [usize], mut row: usize) -> usize {
        while parents[row] != row {
            parents[row] = parents[parents[row]];
            row = parents[row];
        }
        row
    }
    let mut parents: Vec<usize> = (0..rows.len()).collect();
    let mut first: HashMap<(bool, String), usize> = HashMap::new();
    for (place, row) in rows.iter().enumerate() {
        for key in source(row)
            .map(|source| (true, source))
            .into_iter()
            .chain([(false, row.request.clone())])
        {
            let [a, b] =
                [place, *first.entry(key).or_insert(place)].map(|row| root(&mut parents, row));
            parents[a.max(b)] = a.min(b);
        }
    }
    let mut groups: BTreeMap<usize, Vec<Candidate>> = BTreeMap::new();
    for (place, row) in rows.into_iter().enumerate() {
        groups.entry(root(&mut parents, place)).or_default().push(row);
    }
    groups.into_values().collect()
}
