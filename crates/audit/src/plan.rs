//! How much to clean, and what that means for each row.

use std::collections::HashMap;

use datapalate_records::audit::Cause;
use datapalate_tasks::Row;
use datapalate_tasks::classes::key;

use crate::finding::{Finding, LIKELY};

/// A class keeps half of its rows as they are, or this many.
const LEAST_OF_CLASS: usize = 25;
/// Where fewer rows than this are flagged, many of them are only hard.
const FEW: f32 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    /// The suspicion from which a row that has a reason against it is acted on.
    pub(crate) bar: f32,
    /// Whether such a row takes a sure suggestion, where otherwise it is removed.
    pub(crate) mends: bool,
    pub(crate) keeps_copies: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Keep,
    Change(Box<Row>),
    Remove,
}

/// The file under one plan, and the trusted rows that had no part in it.
pub struct Attempt<'a> {
    pub fold: usize,
    pub actions: Vec<Action>,
    pub asked: &'a [usize],
}

impl Action {
    pub(crate) fn mended(&self) -> Option<&Row> {
        if let Self::Change(row) = self { Some(row) } else { None }
    }

    /// What becomes of this row.
    pub fn applied<'a>(&'a self, row: &'a Row) -> Option<&'a Row> {
        self.mended().or((*self == Self::Keep).then_some(row))
    }
}

impl Plan {
    pub(crate) const NOTHING: Self = Self { bar: f32::INFINITY, mends: false, keeps_copies: true };

    /// What is done unless the trusted rows show something else to be better.
    pub fn usual(findings: &[Finding]) -> Self {
        let likely = findings.iter().filter(|finding| finding.suspicion >= LIKELY).count();
        let bar = if (likely as f32) < FEW * findings.len() as f32 { 0.85 } else { LIKELY };
        Self { bar, mends: true, keeps_copies: false }
    }

    pub(crate) fn describe(self) -> String {
        let verb = if self.mends { "mend or remove" } else { "remove" };
        let copies = if self.keeps_copies { "keep copies" } else { "remove copies" };
        match self.bar {
            f32::INFINITY => "change nothing".into(),
            0.0 => format!("{verb} every doubted row, and {copies}"),
            bar => format!("{verb} rows from a suspicion of {bar}, and {copies}"),
        }
    }

    pub fn actions(self, rows: &[Row], findings: &[Finding]) -> Vec<Action> {
        let is_copy = |at: &usize| !self.keeps_copies && findings[*at].has(Cause::Duplicate);
        let (copies, mut others): (Vec<usize>, Vec<usize>) = (0..rows.len()).partition(is_copy);
        let mut actions = vec![Action::Keep; rows.len()];
        copies.into_iter().for_each(|at| actions[at] = Action::Remove);

        let mut spare: HashMap<String, usize> = HashMap::new();
        others.iter().for_each(|at| *spare.entry(key(&rows[*at].category)).or_default() += 1);
        spare.values_mut().for_each(|size| *size -= size.div_ceil(2).min(LEAST_OF_CLASS));
        others.retain(|at| findings[*at].suspicion >= self.bar && findings[*at].is_doubted());
        others.sort_by(|a, b| findings[*b].suspicion.total_cmp(&findings[*a].suspicion));
        for at in others {
            let (finding, category) = (&findings[at], &rows[at].category);
            let mends = self.mends && finding.is_sure && !finding.is_past_mending;
            let mended = finding.suggestion.clone().filter(|_| mends);
            let stays = mended.as_ref().is_some_and(|row| row.category == *category);
            let spare = spare.entry(key(category)).or_default();
            if let Some(left) = spare.checked_sub(usize::from(!stays)) {
                *spare = left;
                actions[at] = mended.map_or(Action::Remove, |row| Action::Change(row.into()));
            }
        }
        actions
    }
}
