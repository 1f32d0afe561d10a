//! What the answers should have been, where answers come from a closed set.
//!
//! A [`Scheme`] reads a row's answer as the answers to some questions: which class is it, or does it
//! have this part? Regressions answer the same questions from the request, out of fold. The trusted
//! rows correct them in [`blend`], and [`noise`] says how often the file's own answers are wrong.

mod blend;
mod classes;
mod list;
mod noise;
mod parts;
mod question;

use datapalate_records::Error;
use datapalate_tasks::{Kind, Row, Test};
use rayon::prelude::*;

use self::classes::Classes;
use self::noise::{Belief, Noise};
use self::parts::Parts;
use self::question::{Dense, Question};
use crate::finding::{Finding, LIKELY};
use crate::wording::{Terms, weighted};
use crate::{Action, Senses, groups};

/// Bound the weights of one regression.
const MOST_TERMS: usize = 20_000;
const MOST_WEIGHTS: usize = 300_000;
/// The rows on which a plan is tried.
const MOST_TRIED: usize = 4000;
/// In a smaller class, most rows looking wrong says more about the model than about them.
const SMALL_CLASS: usize = 50;
const TYPICAL_ODDS: f32 = 0.1;
/// An answer is replaced only by one that is this likely, if it is wrong.
const SURE: f32 = 0.75;

trait Scheme: Sync {
    /// Of each question. Neighbours with equally many are taken to have faults at the same rates.
    fn classes(&self) -> Vec<usize>;

    fn answers(&self, row: &Row) -> Vec<usize>;

    /// Puts what is believed of each of the row's answers into its finding.
    fn explain(&self, row: &Row, beliefs: &[Option<Belief>], finding: &mut Finding);
}

pub struct Panel {
    scheme: Box<dyn Scheme>,
    questions: Vec<Question>,
    terms: Vec<Terms>,
    /// The file's rows, after which the trusted ones come.
    own: usize,
}

impl Panel {
    /// Nothing if the answers are too varied.
    pub fn of(
        kind: &'static dyn Kind,
        (rows, own): (&[Row], usize),
        groups: &[usize],
        senses: &dyn Senses,
    ) -> Result<Option<Self>, Error> {
        let requests = Vec::from_iter(rows.iter().map(|row| kind.request(row)));
        let is_closed = kind.info().test == Test::Metric && senses.may_fit();
        let (scheme, dense): (Box<dyn Scheme>, _) = if kind.info().test == Test::Classes {
            (Box::new(Classes::of(kind, (rows, own))), vec![classes::embedded(rows, senses)?])
        } else if let Some(classes) = Classes::recurring(kind, (rows, own)).filter(|_| is_closed) {
            (Box::new(classes), vec![Dense::default()])
        } else if let Some(parts) = Parts::recurring(kind, &rows[..own]).filter(|_| is_closed) {
            let echoes = parts.echoes(&requests);
            (Box::new(parts), echoes)
        } else {
            return Ok(None);
        };
        let (classes, answers) =
            (scheme.classes(), Vec::from_iter(rows.iter().map(|row| scheme.answers(row))));
        let terms = weighted(&requests, MOST_TERMS.min(MOST_WEIGHTS / classes[0]));
        let may_fit = senses.may_fit();
        let question = |(at, dense): (usize, _)| {
            let given = answers.iter().map(|all: &Vec<usize>| all[at]).collect();
            Question::new(dense, given, classes[at]).answered(&terms, (groups, own), may_fit)
        };
        let questions =
            dense.into_par_iter().enumerate().map(question).collect::<Result<_, _>>()?;
        Ok(Some(Self { scheme, questions, terms, own }))
    }

    /// `taught` are the places of the trusted rows that may be learnt from.
    pub fn judge(
        &self,
        rows: &[Row],
        taught: &[usize],
        findings: &mut [Finding],
    ) -> Result<(), Error> {
        let mut beliefs = Vec::new();
        for questions in self.questions.chunk_by(|a, b| a.classes == b.classes) {
            let blend = blend::blended(questions, &self.terms, self.own, taught)?;
            let noise = Noise::fitted(questions, &blend);
            let believed = |(question, view): (&Question, &Vec<f32>)| {
                let (rows, is_known) = (view.chunks(question.classes), &question.is_known);
                let belief = |(logits, given): (_, &usize)| {
                    is_known[*given].then(|| noise.belief(logits, *given, is_known))
                };
                sparing_small_classes(rows.zip(&question.given).map(belief).collect(), question)
            };
            beliefs.par_extend(questions.par_iter().zip(&blend.logits).map(believed));
        }
        findings.par_iter_mut().zip(rows).enumerate().for_each(|(at, (finding, row))| {
            self.scheme.explain(row, &Vec::from_iter(beliefs.iter().map(|all| all[at])), finding);
        });
        Ok(())
    }

    /// For each of `asked`, the percentage of its answers that regressions get right after learning
    /// from the file as these actions leave it.
    pub fn scores(&self, actions: &[Action], asked: &[usize]) -> Result<Vec<f64>, Error> {
        let mut places = groups::at_most(0..self.own, MOST_TRIED);
        places.retain(|at| !matches!(actions[*at], Action::Remove));
        let changed = |at: &usize| actions[*at].mended().map(|row| self.scheme.answers(row));
        let changed = Vec::from_iter(places.iter().map(changed));
        let mut scores = vec![0.0; asked.len()];
        for (number, question) in self.questions.iter().enumerate() {
            let answer = |(at, changed): (&usize, &Option<Vec<usize>>)| {
                (*at, changed.as_ref().map_or(question.given[*at], |all| all[number]))
            };
            let learnt = Vec::from_iter(places.iter().zip(&changed).map(answer));
            let found = question.predicted(&self.terms, &learnt, asked)?;
            for ((score, at), row) in
                scores.iter_mut().zip(asked).zip(found.chunks(question.classes))
            {
                let is_right = noise::best(row.iter().copied().enumerate()) == question.given[*at];
                *score += 100.0 * f64::from(is_right) / self.questions.len() as f64;
            }
        }
        Ok(scores)
    }
}

/// Where most rows of a small class look wrong, none is accused, and a typical one is taken for right.
fn sparing_small_classes(
    mut beliefs: Vec<Option<Belief>>,
    question: &Question,
) -> Vec<Option<Belief>> {
    let mut classes = Vec::from_iter((0..question.classes).map(|_| Vec::new()));
    beliefs.iter_mut().flatten().for_each(|belief| classes[belief.given].push(belief));
    for mut rows in classes.into_iter().filter(|rows| (1..SMALL_CLASS).contains(&rows.len())) {
        rows.sort_by(|a, b| a.wrong.total_cmp(&b.wrong));
        let typical = rows[(rows.len() - 1) / 2].wrong;
        for belief in rows.into_iter().filter(|_| typical >= LIKELY) {
            belief.wrong = noise::scaled(belief.wrong, TYPICAL_ODDS * (1.0 - typical) / typical);
            belief.is_checked = false;
        }
    }
    beliefs
}
