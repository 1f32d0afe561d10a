//! Answers that are each one of a list: labels, and replies that serve as labels.

use datapalate_data::Body;
use datapalate_records::Error;
use datapalate_records::audit::Cause;
use datapalate_tasks::classes::{Index, MOST, extended, listed};
use datapalate_tasks::kinds::chat::with_reply;
use datapalate_tasks::kinds::classification::with_label;
use datapalate_tasks::{Kind, Row};

use super::noise::Belief;
use super::question::Dense;
use super::{SURE, Scheme};
use crate::Senses;
use crate::finding::{Finding, quoted};
use crate::groups::FOLDS;

pub struct Classes {
    kind: &'static dyn Kind,
    names: Vec<String>,
    index: Index,
}

impl Classes {
    /// They are spelt as in the file, whose rows are the first `own`.
    pub fn of(kind: &'static dyn Kind, (rows, own): (&[Row], usize)) -> Self {
        let answers = Vec::from_iter(rows.iter().map(|row| kind.answer(row)));
        let all = || answers.iter().map(String::as_str);
        let names = extended(&listed(all().take(own)), all().skip(own));
        Self { kind, index: Index::of(&names), names }
    }

    /// If nine replies in ten are ones that recur.
    pub fn recurring(kind: &'static dyn Kind, (rows, own): (&[Row], usize)) -> Option<Self> {
        let classes =
            Some(Self::of(kind, (rows, own))).filter(|found| found.names.len() <= MOST)?;
        let mut counts = vec![0; classes.names.len()];
        rows.iter().for_each(|row| counts[classes.answers(row)[0]] += 1);
        let recurring: usize = counts.into_iter().filter(|count| *count >= FOLDS).sum();
        (10 * recurring >= 9 * rows.len()).then_some(classes)
    }
}

impl Scheme for Classes {
    fn classes(&self) -> Vec<usize> {
        vec![self.names.len()]
    }

    fn answers(&self, row: &Row) -> Vec<usize> {
        vec![self.index.place(&self.kind.answer(row)).unwrap_or_default()]
    }

    fn explain(&self, row: &Row, beliefs: &[Option<Belief>], finding: &mut Finding) {
        let Some(Belief { given, wrong, other, sureness, is_doubted, is_checked }) = beliefs[0]
        else {
            return finding.is_unchecked = true;
        };
        finding.raise(wrong);
        finding.is_unchecked = !is_checked;
        if is_doubted && is_checked {
            let [own, name] = [given, other].map(|class| &self.names[class]);
            let text = format!("It reads like {}, and not like {}.", quoted(name), quoted(own));
            finding.note(Cause::WrongLabel, text);
            finding.suggestion = if row.class().is_some() {
                Some(with_label(row, name))
            } else {
                with_reply(row, name)
            };
            finding.is_sure = sureness >= SURE;
        }
    }
}

/// Each text's embedding or, where there are pairs, both and how they differ.
pub fn embedded(rows: &[Row], senses: &dyn Senses) -> Result<Dense, Error> {
    let labelled = rows.iter().filter_map(|row| match &row.body {
        Body::Labelled(labelled) => Some(labelled),
        _ => None,
    });
    let mut vectors = senses.embed(&Vec::from_iter(labelled.clone().map(|it| it.text.clone())))?;
    if labelled.clone().any(|row| row.text_pair.is_some()) {
        let seconds = labelled.map(|row| row.text_pair.as_ref().unwrap_or(&row.text).clone());
        for (first, second) in vectors.iter_mut().zip(senses.embed(&Vec::from_iter(seconds))?) {
            let apart = Vec::from_iter(first.iter().zip(&second).map(|(a, b)| (a - b).abs()));
            first.extend(second.into_iter().chain(apart));
        }
    }
    Ok(Dense::centred(vectors.concat(), vectors.first().map_or(0, Vec::len), 1.0))
}
