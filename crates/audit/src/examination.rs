//! All that can be learnt of some rows, gathered once, so that judging them again is cheap.

use std::collections::HashSet;

use datapalate_records::Error;
use datapalate_tasks::{Kind, Row, Test};

use crate::belief::Panel;
use crate::signs::losses::Losses;
use crate::signs::repeats::Repeats;
use crate::signs::{Sign, negatives, replies, trajectories};
use crate::{Finding, Senses, groups};

pub struct Examination {
    kind: &'static dyn Kind,
    /// The file's rows, and then the trusted ones.
    rows: Vec<Row>,
    /// What a reason calls each of the file's.
    names: Vec<String>,
    pub(crate) panel: Option<Panel>,
    pub(crate) losses: Option<Losses>,
    signs: Vec<Sign>,
    repeats: Repeats,
    /// The places of the trusted rows, group by group.
    pub(crate) trusted: Vec<usize>,
}

impl Examination {
    /// `names` has one for each of `rows`.
    pub fn new(
        kind: &'static dyn Kind,
        (rows, names): (&[Row], Vec<String>),
        trusted: &[Row],
        senses: &dyn Senses,
    ) -> Result<Self, Error> {
        let (own, all, test) = (rows.len(), [rows, trusted].concat(), kind.info().test);
        let groups = groups::numbered(kind, &all);
        let losses =
            (!kind.info().only_reads()).then(|| Losses::of(kind, (&all, own), &groups, senses));
        let losses = losses.transpose()?;
        let mut signs = losses.as_ref().map(Losses::signs).unwrap_or_default();
        match test {
            Test::Classes | Test::Options => {}
            Test::Search => signs.extend(negatives::signs(rows, senses)?),
            Test::Calls => signs
                .extend(replies::of_calls(&all).into_iter().chain([replies::warnings(kind, &all)])),
            Test::Metric => {
                signs.extend(replies::endings(kind, &all, own));
                signs.extend(
                    replies::unfounded(kind, &all, own)
                        .into_iter()
                        .chain([replies::warnings(kind, &all)]),
                );
            }
            Test::Dialogue | Test::Shell => {
                signs.extend(
                    replies::unfounded(kind, &all, own)
                        .into_iter()
                        .chain([trajectories::sign(kind, rows)]),
                );
            }
        }
        let mut trusted = Vec::from_iter(own..all.len());
        let first = |at: &usize| (own..=*at).find(|other| groups[*other] == groups[*at]);
        trusted.sort_by_cached_key(first);
        Ok(Self {
            panel: Panel::of(kind, (&all, own), &groups, senses)?,
            repeats: Repeats::among(kind, rows),
            kind,
            rows: all,
            names,
            losses,
            signs,
            trusted,
        })
    }

    pub(crate) fn own(&self) -> &[Row] {
        &self.rows[..self.names.len()]
    }

    pub(crate) fn row(&self, at: usize) -> &Row {
        &self.rows[at]
    }

    pub fn findings(&self) -> Result<Vec<Finding>, Error> {
        self.findings_from(&self.trusted)
    }

    /// As they would be with only these trusted rows.
    pub(crate) fn findings_from(&self, taught: &[usize]) -> Result<Vec<Finding>, Error> {
        let mut findings = vec![Finding::default(); self.names.len()];
        if let Some(panel) = &self.panel {
            panel.judge(self.own(), taught, &mut findings)?;
        }
        // A query that is to be searched for shows none of the signs, which says nothing for it.
        let is_like_rows = self.kind.info().test != Test::Search;
        let taught = HashSet::from_iter(taught.iter().copied().filter(|_| is_like_rows));
        self.signs.iter().for_each(|sign| sign.judge(&taught, &mut findings));
        self.repeats.judge(self.kind, self.own(), &self.names, &mut findings);
        Ok(findings)
    }
}
