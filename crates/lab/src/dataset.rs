//! Rows that are ready to be trained on.

use datapalate_engine::Example;
use datapalate_render::{Rendered, Renderer};
use datapalate_tasks::{Kind, Row, jsonl, sha256};
use rayon::prelude::*;

use crate::Error;

#[derive(Clone, Debug)]
pub struct Dataset {
    /// Of `content`.
    pub sha256: String,
    /// The rows as JSON Lines in their kind's own layout, however they were saved.
    pub content: String,
    pub rows: Vec<Row>,
    /// For each row. A row that the length limit left nothing of has none.
    pub examples: Vec<Vec<Example>>,
    /// Rows that lose some or all of their tokens to the length limit.
    pub cut_rows: usize,
}

pub(crate) const NOTHING_SUPERVISED: &str = "no supervised token is left within the recipe's \
    max_tokens, so there is nothing to train on; shorten the rows, or raise the limit";

impl Dataset {
    pub fn new(kind: &dyn Kind, renderer: &Renderer, mut rows: Vec<Row>) -> Result<Self, Error> {
        // Other layouts may repeat an id, which the stored copy's may not.
        let mut ids = std::collections::HashSet::new();
        for row in &mut rows {
            row.group = None;
            row.id.take_if(|id| !ids.insert(id.clone()));
        }
        let rendered: Vec<Rendered> =
            rows.par_iter().map(|row| kind.examples(renderer, row)).collect::<Result<_, _>>()?;
        let cut_rows = rendered.iter().filter(|row| row.cut_tokens > 0).count();
        let (examples, content) =
            (rendered.into_iter().map(examples).collect(), jsonl(kind, &rows));
        let dataset = Self { sha256: sha256(&content), content, rows, examples, cut_rows };
        if dataset.supervised_tokens() == 0 {
            return Err(Error::Input(NOTHING_SUPERVISED.into()));
        }
        Ok(dataset)
    }

    pub fn tokens(&self) -> usize {
        self.examples.iter().flatten().map(|example| example.tokens.len()).sum()
    }

    pub fn supervised_tokens(&self) -> usize {
        self.examples.iter().map(|row| supervised_tokens(row)).sum()
    }
}

pub(crate) fn example(rendered: datapalate_render::Example) -> Example {
    Example { tokens: rendered.tokens, supervised: rendered.supervised }
}

pub(crate) fn examples(rendered: Rendered) -> Vec<Example> {
    rendered.examples.into_iter().map(example).collect()
}

pub(crate) fn supervised_tokens(examples: &[Example]) -> usize {
    examples.iter().map(|example| example.targets().count()).sum()
}
