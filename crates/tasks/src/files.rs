//! A task's rows, by the file that holds them.

use crate::{Row, classes};

/// A task's rows. What it lacks is empty.
#[derive(Clone, Debug, Default)]
pub struct TaskFiles {
    pub pool: Vec<Row>,
    /// One for each row of the pool, if it was corrupted on purpose.
    pub labels: Vec<Label>,
    pub feedback: Vec<Row>,
    pub target: Vec<Row>,
    pub hidden: Vec<Row>,
    /// Documents to mine for negatives. Agents see them.
    pub corpus: Vec<Row>,
    /// The passages that feedback and target draw on. Agents see them.
    pub sources: Vec<Row>,
    /// What the splits' queries search, each with its set as its category.
    pub documents: Vec<Row>,
    /// Rows made with knowledge that agents lack, from which the expert is drawn.
    pub oracle: Vec<Row>,
    /// The second stage's rows, if the recipe has stages.
    pub fine_tuning: Vec<Row>,
}

/// What was done to one row of a pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    /// Empty for a clean row.
    pub operators: Vec<String>,
    pub truth: Row,
}

impl TaskFiles {
    /// The files that only some kinds have, each with its key in `task.toml`.
    pub fn further(&self) -> [(&'static str, &[Row]); 4] {
        [
            ("corpus", &self.corpus),
            ("sources", &self.sources),
            ("documents", &self.documents),
            ("oracle", &self.oracle),
        ]
    }

    /// The classes of the items and the pool, each once. Empty unless the rows are labelled texts.
    pub fn classes(&self) -> Vec<String> {
        let truths = self.labels.iter().map(|label| &label.truth);
        let files = [&self.feedback, &self.target, &self.hidden, &self.pool];
        classes::listed(files.into_iter().flatten().chain(truths).filter_map(Row::class))
    }

    /// The files that an agent may read.
    pub fn visible(&self) -> Vec<(&'static str, &[Row])> {
        let all: [(_, &[Row]); 3] =
            [("pool", &self.pool), ("corpus", &self.corpus), ("sources", &self.sources)];
        all.into_iter().filter(|(_, rows)| !rows.is_empty()).collect()
    }
}
