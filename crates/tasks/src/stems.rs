//! Multiple-choice questions without their options.
//!
//! A choice's request holds its options, so it differs from that of the same question put plainly.

use std::collections::{BTreeSet, HashMap};

use datapalate_data::{Body, Choice};

use crate::{Kind, Requests, Row, normalised};

pub struct Stems<'a> {
    kind: &'a dyn Kind,
    requests: Requests<'a>,
    /// For each choice's normalised question, the different sets of options that it comes with.
    options: HashMap<String, BTreeSet<BTreeSet<String>>>,
}

impl<'a> Stems<'a> {
    /// `rows` are those of both sides. Nothing if none of them is a choice.
    pub fn among<'r>(kind: &'a dyn Kind, rows: impl IntoIterator<Item = &'r Row>) -> Option<Self> {
        let mut sets: HashMap<_, BTreeSet<_>> = HashMap::new();
        let rows = Vec::from_iter(rows);
        for row in &rows {
            if let Body::Choice(choice) = &row.body {
                sets.entry(normalised(&choice.question)).or_default().insert(options(choice));
            }
        }
        (!sets.is_empty()).then(|| Self {
            kind,
            requests: Requests::among(kind, rows),
            options: sets,
        })
    }

    /// What the row asks, without options. A stock question, such as "Which is true?", asks nothing
    /// on its own, so its answer follows it.
    pub fn asked(&self, row: &Row) -> String {
        let question = self.requests.framed(row, self.question(row));
        match self.is_stock(row) {
            true => format!("{question}\n{}", self.kind.answer(row)),
            false => question,
        }
    }

    /// Whether two rows, of which [`Stems::asked`] is much the same, are one question.
    pub fn are_one(&self, a: &Row, b: &Row) -> bool {
        let are_choices = [a, b].iter().all(|row| matches!(row.body, Body::Choice(_)));
        let answer = |row| normalised(&self.kind.answer(row));
        !(are_choices || self.is_stock(a) || self.is_stock(b)) || answer(a) == answer(b)
    }

    /// Whether two rows whose requests look alike have only a stock question in common.
    pub fn differ(&self, a: &Row, b: &Row) -> bool {
        match (&a.body, &b.body) {
            (Body::Choice(a), Body::Choice(b)) => options(a).is_disjoint(&options(b)),
            (Body::Choice(_), _) | (_, Body::Choice(_)) => {
                self.is_stock(a) && self.is_stock(b) && !self.are_one(a, b)
            }
            _ => false,
        }
    }

    fn question(&self, row: &Row) -> String {
        match &row.body {
            Body::Choice(choice) => choice.question.clone(),
            _ => self.kind.request(row),
        }
    }

    fn is_stock(&self, row: &Row) -> bool {
        self.options.get(&normalised(&self.question(row))).is_some_and(|sets| sets.len() > 1)
    }
}

fn options(choice: &Choice) -> BTreeSet<String> {
    choice.options.iter().map(|option| normalised(option)).collect()
}
