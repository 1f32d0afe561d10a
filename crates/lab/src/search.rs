//! Searches the task's corpus.

use bm25::{Embedder, EmbedderBuilder, Language, Scorer};
use rayon::prelude::*;

use crate::{Error, View};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// A place in [`View::corpus`].
    pub document: usize,
    pub score: f32,
}

/// BM25 with k1 = 1.2 and b = 0.75, over English stems without stop words.
pub(crate) struct WordIndex {
    embedder: Embedder,
    scorer: Scorer<usize>,
}

impl WordIndex {
    fn new(texts: &[&str]) -> Self {
        let embedder: Embedder =
            EmbedderBuilder::with_fit_to_corpus(Language::English, texts).build();
        let embeddings: Vec<_> = texts.par_iter().map(|text| embedder.embed(text)).collect();
        let mut scorer = Scorer::new();
        embeddings.into_iter().enumerate().for_each(|(place, own)| scorer.upsert(&place, own));
        Self { embedder, scorer }
    }

    fn search(&self, query: &str, count: usize) -> Vec<Hit> {
        let matches = self.scorer.matches(&self.embedder.embed(query)).into_iter();
        let mut hits: Vec<Hit> =
            matches.map(|found| Hit { document: found.id, score: found.score }).collect();
        // Equal scores come back in the order of a hash table.
        hits.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.document.cmp(&b.document)));
        hits.truncate(count);
        hits.shrink_to_fit();
        hits
    }
}

impl View<'_> {
    /// Each query's `count` best documents, best first.
    pub fn search_bm25(&self, _queries: &[String], _count: usize) -> Result<Vec<Vec<Hit>>, Error> {
        Err(Error::Input("this task has no corpus".into()))
    }

    pub fn search_dense(&self, _queries: &[String], _count: usize) -> Result<Vec<Vec<Hit>>, Error> {
        Err(Error::Input("this task has no corpus".into()))
    }
}
