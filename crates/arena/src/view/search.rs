//! Searches the task's corpus, by words or by embeddings. Ties go to the earlier document.

use bm25::{Embedder, EmbedderBuilder, Language, Scorer};
use datapalate_engine::nearest;
use datapalate_records::Error;
use datapalate_tasks::kinds::retrieval::text;
use rayon::prelude::*;

use crate::View;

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
        embeddings
            .into_iter()
            .enumerate()
            .for_each(|(place, embedding)| scorer.upsert(&place, embedding));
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
    /// Each query's `count` best documents, best first, among those that share a word with it.
    pub fn search_bm25(&self, queries: &[String], count: usize) -> Result<Vec<Vec<Hit>>, Error> {
        let texts = self.corpus_texts()?;
        let index = self.arena.word_index.get_or_init(|| WordIndex::new(&texts));
        Ok(queries.par_iter().map(|query| index.search(query, count)).collect())
    }

    /// The same by cosine, with the helper embedder, which is charged once for the corpus too.
    pub fn search_dense(&self, queries: &[String], count: usize) -> Result<Vec<Vec<Hit>>, Error> {
        let (texts, prefixes) = (self.corpus_texts()?, self.embedder_prefixes()?);
        let texts = Vec::from_iter(texts.iter().map(|text| format!("{}{text}", prefixes.document)));
        let queries =
            Vec::from_iter(queries.iter().map(|text| format!("{}{text}", prefixes.query)));
        let (documents, queries) = (self.embed_corpus(&texts)?, self.small_model_embed(&queries)?);
        if queries.first().is_some_and(|query| query.len() != documents[0].len()) {
            return Err(Error::Helper("its vectors differ in length from call to call".into()));
        }
        let hit = |(document, score)| Hit { document, score };
        let found = nearest(&queries, &documents, count.min(documents.len()));
        Ok(found.into_iter().map(|matches| matches.into_iter().map(hit).collect()).collect())
    }

    /// How many negatives a row may have, and the references' rows do have.
    pub fn negatives_per_row(&self) -> usize {
        self.arena.bench.task.draws().negatives_per_row
    }

    fn corpus_texts(&self) -> Result<Vec<&str>, Error> {
        match self.corpus() {
            [] => Err(Error::Input("this task has no corpus to search".into())),
            corpus => Ok(corpus.iter().map(text).collect()),
        }
    }
}
