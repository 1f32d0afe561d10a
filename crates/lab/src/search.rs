//! Searches the task's corpus.

use crate::{Error, View};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// A place in [`View::corpus`].
    pub document: usize,
    pub score: f32,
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
