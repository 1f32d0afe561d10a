//! What an examination asks of a model. A user's audit may train one, and an agent may not.

use datapalate_records::Error;
use datapalate_tasks::Row;

/// Rows to be read by a model that has learnt from others.
pub struct Fold {
    pub learnt: Vec<Row>,
    pub asked: Vec<Row>,
}

pub trait Senses {
    /// A vector of unit length for each text.
    fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Error>;

    /// The loss of each supervised token of each row that is asked, fold after fold, or nothing.
    fn losses(&self, folds: &[Fold]) -> Result<Vec<Vec<f32>>, Error>;

    /// Whether a regression may be fitted.
    fn may_fit(&self) -> bool;
}
