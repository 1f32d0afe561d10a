//! Rows that are ready to be trained on.

use datapalate_engine::Example;
use datapalate_render::Rendered;
use rayon::prelude::*;

use crate::checker::{IN_TASK_FILE, Length, Overrun, among};
use crate::{Checker, Error, Row, jsonl, sha256};

#[derive(Clone, Debug)]
pub struct Dataset {
    /// Of `content`.
    pub sha256: String,
    /// The rows as JSON Lines in their kind's own layout, however they were saved.
    pub content: String,
    pub rows: Vec<Row>,
    /// For each row. A row that the length limit left nothing of has none.
    pub examples: Vec<Vec<Example>>,
    /// Rows that lose some or all of their tokens, as only `long_rows = "cut"` lets them.
    pub cut_rows: usize,
}

pub(crate) const NOTHING_SUPERVISED: &str = "no supervised token is left within the recipe's \
    max_tokens, so there is nothing to train on; shorten the rows, or raise the limit";

impl Checker {
    pub fn dataset(&self, mut rows: Vec<Row>) -> Result<Dataset, Error> {
        let (kind, renderer) = (self.kind, &self.renderer);
        // Other layouts may repeat an id, which the stored copy's may not.
        let mut ids = std::collections::HashSet::new();
        for row in &mut rows {
            row.group = None;
            row.id.take_if(|id| !ids.insert(id.clone()));
        }
        let rendered: Vec<Rendered> =
            rows.par_iter().map(|row| kind.examples(renderer, row)).collect::<Result<_, _>>()?;
        let lengths =
            rows.par_iter().zip(&rendered).map(|(row, rendered)| self.length(row, rendered));
        let mut overrun = Overrun::of(renderer.max_tokens());
        for (place, length) in lengths.collect::<Result<Vec<_>, _>>()?.into_iter().enumerate() {
            // A file's rows have been held to the kind's own limits, and a reference is defined by them.
            let length = Length { overflow: length.overflow.filter(|_| self.cuts()), ..length };
            overrun.note(length, self, |problem| among("dataset", place, &rows[place], problem));
        }
        if !self.cuts() {
            overrun.refuse(self, IN_TASK_FILE)?;
        }
        let cut_rows = overrun.rows.count;
        let (examples, content) =
            (rendered.into_iter().map(examples).collect(), jsonl(kind, &rows));
        let dataset = Dataset { sha256: sha256(&content), content, rows, examples, cut_rows };
        if dataset.supervised_tokens() == 0 {
            return Err(Error::Input(NOTHING_SUPERVISED.into()));
        }
        Ok(dataset)
    }
}

impl Dataset {
    pub fn tokens(&self) -> usize {
        self.examples.iter().flatten().map(|example| example.tokens.len()).sum()
    }

    pub fn supervised_tokens(&self) -> usize {
        self.examples.iter().map(|row| supervised_tokens(row)).sum()
    }
}

pub fn example(rendered: datapalate_render::Example) -> Example {
    Example { tokens: rendered.tokens, supervised: rendered.supervised }
}

pub fn examples(rendered: Rendered) -> Vec<Example> {
    rendered.examples.into_iter().map(example).collect()
}

pub fn supervised_tokens(examples: &[Example]) -> usize {
    examples.iter().map(|example| example.targets().count()).sum()
}
