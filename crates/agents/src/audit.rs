//! The `audit` agent: the method of the `audit` command, with an agent's tools and no trusted rows.

use datapalate_arena::{Flag, Selection, View};
use datapalate_audit::{Examination, Finding, Fold, Plan, Senses, answer_chances};
use datapalate_records::Error;
use datapalate_records::audit::Cause;
use datapalate_tasks::kinds::retrieval::{triplet, with_negatives};
use datapalate_tasks::{Protocol, Row, Test, balanced};

use crate::rankers::{as_chosen, descending, shuffled};
use crate::{Selector, negatives};

pub const NAME: &str = "audit";

pub const CLEANER: Selector = Selector::writing(NAME, |kind| kind.test != Test::Options, cleaned);
pub const RANKER: Selector = Selector {
    protocol: Protocol::Rank,
    method: "The least suspect rows first, by rules, neighbours and, for replies, the untrained model's losses. Nothing is fitted.",
    select: ranked,
    ..CLEANER
};

/// So many more documents than are wanted are looked at for each query.
const SPARE_NEGATIVES: usize = 20;
/// A document that is likelier than this to be an answer is no negative.
const DOUBTFUL: f32 = 0.15;

struct Tools<'a>(&'a View<'a>);

impl Senses for Tools<'_> {
    fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Error> {
        self.0.embed(texts)
    }

    /// The tools give the untrained model's mean loss, which here stands for each token's.
    fn losses(&self, folds: &[Fold]) -> Result<Vec<Vec<f32>>, Error> {
        // Of calls and actions, it tells only that their form is new.
        if self.0.kind().info().test != Test::Metric {
            return Ok(Vec::new());
        }
        let rows = Vec::from_iter(folds.iter().flat_map(|fold| fold.asked.clone()));
        let found = self.0.losses(&rows)?.into_iter();
        Ok(found
            .map(|row| vec![row.loss.unwrap_or_default() as f32; row.supervised_tokens])
            .collect())
    }

    fn may_fit(&self) -> bool {
        self.0.protocol() != Protocol::Rank
    }
}

fn findings(view: &View, rows: &[Row]) -> Result<Vec<Finding>, Error> {
    let names = (1..=rows.len()).map(|number| format!("row {number}")).collect();
    Examination::new(view.kind(), (rows, names), &[], &Tools(view))?.findings()
}

/// In tenths, so that among rows that all look right the easiest are not preferred.
fn doubt(finding: &Finding) -> f32 {
    (10.0 * finding.suspicion).floor() + 10.0 * f32::from(finding.has(Cause::Duplicate))
}

fn ranked(view: &View) -> Result<Selection, Error> {
    let findings = findings(view, &as_chosen(view))?;
    Ok(descending(view, |row| -f64::from(doubt(&findings[row]))))
}

fn cleaned(view: &View) -> Result<Selection, Error> {
    if view.kind().info().test == Test::Search {
        return mined(view);
    }
    let rows = as_chosen(view);
    let findings = findings(view, &rows)?;
    let actions = Plan::usual(&findings).actions(&rows, &findings);
    let mut order = shuffled(view);
    let is_changed = |at: usize| actions[at].applied(&rows[at]) != Some(&rows[at]);
    let left = |at: &usize| if is_changed(*at) { 1.0 } else { doubt(&findings[*at]) };
    order.sort_by(|a, b| left(a).total_cmp(&left(b)));
    let kept = order.iter().filter_map(|at| actions[*at].applied(&rows[*at]));
    let flag = |at: usize| Some(Flag { id: rows[at].id.clone()?, operators: Default::default() });
    let flags = (0..rows.len()).filter(|at| is_changed(*at)).filter_map(flag).collect();
    Ok(Selection::Rows(balanced(kept, view.count()).into_iter().cloned().collect(), Some(flags)))
}

/// The nearest documents as negatives, less those that the audit takes for answers.
fn mined(view: &View) -> Result<Selection, Error> {
    let wanted = view.negatives_per_row();
    let rows = negatives::nearest(view, wanted + SPARE_NEGATIVES)?;
    let sifted = |(row, chances): (&Row, Vec<f32>)| {
        let all = triplet(row).into_iter().flat_map(|it| &it.negatives).zip(chances);
        let kept = all.filter(|(_, chance)| *chance < DOUBTFUL).take(wanted);
        with_negatives(row, kept.map(|(text, _)| text.clone()).collect())
    };
    Ok(Selection::Rows(
        rows.iter().zip(answer_chances(&rows, &Tools(view))?).map(sifted).collect(),
        None,
    ))
}
