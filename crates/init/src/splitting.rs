//! Splits evaluation rows into feedback and target, so that no source or request is in two places.

use std::collections::{HashMap, HashSet};

use datapalate_records::Error;
use datapalate_tasks::{Kind, Requests, Row, Stems, normalised, rng};
use rand::seq::SliceRandom;

use crate::Request;
use crate::grouping::{Grouping, gather};
use crate::intake::Candidate;

const FEEDBACK_SHARE: f64 = 0.2;
/// The share of the rows that is evaluated on, when the pool holds the same rows.
const HELD_OUT_SHARE: f64 = 0.4;

pub struct Splits {
    pub pool: Vec<Row>,
    pub feedback: Vec<Row>,
    pub target: Vec<Row>,
    pub grouped_by: Option<String>,
}

/// What some rows ask, for finding the candidates that ask it again.
pub struct Asked<'a> {
    wording: Requests<'a>,
    requests: HashSet<String>,
    /// Where there are choices, the same without their options.
    stems: Option<(Stems<'a>, HashSet<String>)>,
}

impl<'a> Asked<'a> {
    pub fn new<'r>(
        kind: &'a dyn Kind,
        rows: impl Iterator<Item = &'r Row> + Clone,
        candidates: &'r [Candidate],
    ) -> Self {
        let others = candidates.iter().map(|candidate| &candidate.row);
        let wording = Requests::among(kind, rows.clone()).and_among(others.clone());
        let all = rows.clone().chain(others);
        let stems = Stems::among(kind, all).map(|stems| {
            let asked = rows.clone().map(|row| normalised(&stems.asked(row))).collect();
            (stems, asked)
        });
        Self { requests: rows.map(|row| normalised(&wording.of(row))).collect(), wording, stems }
    }

    pub fn has(&self, Candidate { row, .. }: &Candidate) -> bool {
        let has_stem = |(stems, asked): &(Stems, HashSet<String>)| {
            asked.contains(&normalised(&stems.asked(row)))
        };
        self.requests.contains(&normalised(&self.wording.of(row)))
            || self.stems.as_ref().is_some_and(has_stem)
    }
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

    let grouping = Grouping::find(kind, &eval, request.group.as_deref(), notes);
    if let (Some(column), false) = (&request.group, matches!(grouping, Some(Grouping::Named(_)))) {
        return Err(Error::Input(format!("--group {column}: no evaluation row has such a column")));
    }
    let mut groups = gather(eval, grouping.as_ref());
    groups.shuffle(&mut rng("split", &[request.spec.data.seed]));
    let mut taken = 0;
    groups.retain(|group| {
        taken += group.len();
        taken - group.len() < wanted
    });

    // Sharing a source with the pool is the user's choice, unless the pool is being cut in two.
    let kept_apart = grouping.as_ref().filter(|_| is_carved || request.group.is_some());
    let sources =
        |row: &Candidate| kept_apart.map(|grouping| grouping.sources(row)).unwrap_or_default();
    let held_out: HashSet<String> = groups.iter().flatten().flat_map(sources).collect();
    let asked = Asked::new(kind, groups.iter().flatten().map(|item| &item.row), &pool);
    let (leaking, pool): (Vec<_>, Vec<_>) = pool.into_iter().partition(|row| {
        asked.has(row) || sources(row).iter().any(|source| held_out.contains(source))
    });

    let used: usize = groups.iter().map(Vec::len).sum();
    if is_carved {
        notes.push(format!(
            "The pool and the evaluation rows are the same, so {used} are held out for \
             evaluation, {} that share a request or source with those are not used, and {} \
             stay in the pool",
            leaking.len().saturating_sub(used),
            pool.len()
        ));
    } else if !leaking.is_empty() {
        notes.push(format!(
            "{} rows of the pool share a request or a group with an evaluation row, and are \
             not used",
            leaking.len()
        ));
    }
    if wanted == request.eval_rows && used < given {
        notes.push(format!("{used} of {given} evaluation rows are used; --eval-rows takes more"));
    }
    if pool.is_empty() && !leaking.is_empty() {
        return Err(Error::Input(
            "every row of the pool shares a request or a group with an evaluation row; give \
             a pool of other rows"
                .into(),
        ));
    }

    let (feedback, target) = deal(groups);
    refuse_too_few("feedback", &feedback).and(refuse_too_few("target", &target))?;
    let pool = pool.into_iter().map(|candidate| Row { group: None, ..candidate.row }).collect();
    Ok(Splits { pool, feedback, target, grouped_by: grouping.map(|grouping| grouping.describe()) })
}

/// Gives feedback its share of each category, so that both splits average the same ones.
fn deal(groups: Vec<Vec<Candidate>>) -> (Vec<Row>, Vec<Row>) {
    let (mut feedback, mut target) = (Vec::new(), Vec::new());
    // For each category, the rows dealt so far and those of them in feedback.
    let mut dealt: HashMap<String, (usize, usize)> = HashMap::new();
    let (count, mut feedback_groups) = (groups.len(), 0);
    for (place, group) in groups.into_iter().enumerate() {
        let (all, in_feedback) = dealt.entry(group[0].row.category.clone()).or_default();
        // An interval needs two groups, whatever the categories.
        let is_due = (*in_feedback as f64) < FEEDBACK_SHARE * *all as f64
            || feedback_groups + count - place <= 2;
        *all += group.len();
        if is_due {
            (*in_feedback, feedback_groups) = (*in_feedback + group.len(), feedback_groups + 1);
        }
        if is_due { &mut feedback } else { &mut target }.extend(labelled(place, group));
    }
    (feedback, target)
}

/// The rows, with those that share a request or a source marked as one group.
pub fn with_groups(
    kind: &dyn Kind,
    rows: Vec<Candidate>,
    column: Option<&str>,
    notes: &mut Vec<String>,
) -> Vec<Row> {
    let grouping = Grouping::find(kind, &rows, column, notes);
    let groups = gather(rows, grouping.as_ref());
    groups.into_iter().enumerate().flat_map(|(place, group)| labelled(place, group)).collect()
}

pub fn refuse_too_few(split: &str, rows: &[Row]) -> Result<(), Error> {
    if rows.iter().skip(1).any(|row| row.group.is_none() || row.group != rows[0].group) {
        return Ok(());
    }
    Err(Error::Input(format!(
        "the {split} split would have {} rows from fewer than two sources, too few for an interval. \
         Give more rows (100 or more are useful), raise --eval-rows or --hidden-rows, or name another --group",
        rows.len()
    )))
}

fn labelled(place: usize, group: Vec<Candidate>) -> impl Iterator<Item = Row> {
    let name = (group.len() > 1).then(|| format!("g{}", place + 1));
    group.into_iter().map(move |candidate| Row { group: name.clone(), ..candidate.row })
}
