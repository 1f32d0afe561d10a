//! Puts one trained model to the test: through its engine, a server, or an outside evaluator.

mod completions;
mod external;
mod server;

use std::path::Path;

use datapalate_engine::{Model, OnProgress};
use datapalate_records::Error;
use datapalate_tasks::{Evaluation, ItemScore, Row};

use self::completions::Completions;
use self::external::External;
use self::server::{Export, Server};
use crate::{Bench, is_served};

pub enum Scorer<'a> {
    /// The task's kind questions the model.
    Kind(&'a Bench, Box<dyn Model + 'a>),
    External(Box<External<'a>>),
}

impl<'a> Scorer<'a> {
    /// Files that other programs need go into the folder `scratch`.
    pub fn new(bench: &'a Bench, checkpoint: Option<&Path>, scratch: &Path) -> Result<Self, Error> {
        Ok(if let Some(evaluator) = &bench.task.spec.evaluator {
            Self::External(Box::new(External::new(bench, evaluator, checkpoint, scratch)?))
        } else if is_served(&bench.task.spec, &bench.site) {
            let export = Export::new(bench, checkpoint, scratch)?;
            let server = Server::start(&bench.site, &export, &[])?;
            Self::Kind(bench, Box::new(Completions::new(server, export, &bench.checker.renderer)?))
        } else {
            Self::Kind(bench, bench.weights.engine()?.open(checkpoint)?)
        })
    }

    pub fn score(
        &mut self,
        items: &[Row],
        seed: u64,
        progress: OnProgress,
    ) -> Result<Vec<ItemScore>, Error> {
        let (bench, model) = match self {
            Self::Kind(bench, model) => (bench, model.as_mut()),
            Self::External(external) => return external.score(items, seed),
        };
        let (task, renderer) = (&bench.task, &bench.checker.renderer);
        let evaluation = Evaluation {
            model,
            renderer,
            decoding: &task.spec.recipe.decoding,
            scoring: &task.spec.scoring,
            documents: &task.rows.documents,
            classes: &bench.classes,
            seed,
            progress,
        };
        Ok(task.kind.evaluate(items, evaluation)?)
    }
}
