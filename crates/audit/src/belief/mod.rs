//! What the answers should have been, where answers come from a closed set.
//!
//! A [`Scheme`] reads a row's answer as the answers to some questions: which class is it, or does it
//! have this part? Regressions answer the same questions from the request, out of fold. The trusted
//! rows correct them in [`blend`], and [`noise`] says how often the file's own answers are wrong.

mod blend;
mod classes;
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

trait Scheme: Sync {
    /// Of each question.
    fn classes(&self) -> usize;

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
            (Box::new(Classes::of(kind, rows)), vec![classes::embedded(rows, senses)?])
        } else if let Some(classes) = Classes::recurring(kind, rows).filter(|_| is_closed) {
            (Box::new(classes), vec![Dense::default()])
        } else if let Some(parts) = Parts::recurring(kind, &rows[..own]).filter(|_| is_closed) {
            let echoes = parts.echoes(&requests);
            (Box::new(parts), echoes)
        } else {
            return Ok(None);
        };
        let (classes, answers) =
            (scheme.classes(), Vec::from_iter(rows.iter().map(|row| scheme.answers(row))));
        let terms = weighted(&requests, MOST_TERMS.min(MOST_WEIGHTS / classes));
        let may_fit = senses.may_fit();
        let question = |(at, dense)| {
            let given = answers.iter().map(|all: &Vec<usize>| all[at]).collect();
            Question::new(dense, given, classes).answered(&terms, (groups, own), may_fit)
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
        let views = blend::blended(&self.questions, &self.terms, self.own, taught)?;
        let noise = Noise::fitted(&self.questions, &views);
        let believed = |(question, view): (&Question, &Vec<f32>)| {
            let rows = view.chunks(question.classes).zip(&question.given);
            let belief = |(logits, given): (_, &usize)| {
                question.is_known[*given].then(|| noise.belief(logits, *given, &question.is_known))
            };
            without_small_classes(rows.map(belief).collect(), question)
        };
        let beliefs: Vec<_> = self.questions.par_iter().zip(&views).map(believed).collect();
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

fn without_small_classes(
    mut beliefs: Vec<Option<Belief>>,
    question: &Question,
) -> Vec<Option<Belief>> {
    let mut counts = vec![(0, 0); question.classes];
    for belief in beliefs.iter().flatten() {
        counts[belief.given].0 += 1;
        counts[belief.given].1 += usize::from(belief.wrong >= LIKELY);
    }
    let is_beyond_us = |(rows, wrong)| rows < SMALL_CLASS && 2 * wrong > rows;
    beliefs.iter_mut().for_each(|belief| _ = belief.take_if(|it| is_beyond_us(counts[it.given])));
    beliefs
}
