//! What a budget asks of each row that an agent hands in.

use std::collections::HashSet;

use datapalate_data::{Body, Problem};

use crate::kinds::retrieval::{positives, text, triplet};
use crate::{Budget, Kind, Row, TaskFiles};

pub(crate) struct Bounds {
    kind: &'static dyn Kind,
    most_negatives: Option<usize>,
    /// Nothing if an agent may write its own.
    given_texts: Option<HashSet<String>>,
}

impl Bounds {
    pub fn new(kind: &'static dyn Kind, budget: &Budget, files: Option<&TaskFiles>) -> Self {
        let given = |files: &TaskFiles| {
            let of_pool = files.pool.iter().flat_map(|row| texts(kind, row));
            of_pool.chain(files.corpus.iter().map(|row| text(row).to_owned())).collect()
        };
        let given_texts = files.filter(|_| budget.given_text_only).map(given);
        Self { kind, most_negatives: budget.negatives_per_row, given_texts }
    }

    pub fn hold(&self, row: &Row) -> Result<(), Problem> {
        if let (Body::Retrieval(triplet), Some(most)) = (&row.body, self.most_negatives)
            && triplet.negatives.len() > most
        {
            let count = triplet.negatives.len();
            let message = format!("{count} negatives, but a row of this task has at most {most}");
            return Err(Problem::in_field("hard_negative_docs", message + "; keep the best"));
        }
        let Some(given) = &self.given_texts else { return Ok(()) };
        texts(self.kind, row).into_iter().find(|it| !given.contains(it)).map_or(Ok(()), |own| {
            Err(Problem::new(format!(
                "`{own:.80}` is not in the task's files, and this task takes no other text; copy \
                 it unchanged, or leave the row out"
            )))
        })
    }
}

/// The row's request, and its documents if it has any.
fn texts(kind: &dyn Kind, row: &Row) -> Vec<String> {
    let documents = triplet(row).into_iter().flat_map(|it| positives(it).chain(&it.negatives));
    [kind.request(row)].into_iter().chain(documents.cloned()).map(|it| it.trim().into()).collect()
}
