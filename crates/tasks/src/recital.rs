//! Tries the scoring on a model that writes exactly what it would be trained to.

use datapalate_engine::{Completion, Decoding, Example, Model, OnProgress, Request, Stops};

use crate::{Checker, Error, Evaluation, Metric, Row, Spec, Test};

const ITEMS: usize = 20;

impl Checker {
    /// Refuses a template that puts words of its own into every reply, since no model could then
    /// get a full score.
    pub fn refuse_unreadable_replies(&self, spec: &Spec, items: &[Row]) -> Result<(), Error> {
        let is_read = self.kind.info().test == Test::Calls
            || matches!(spec.scoring.metric, Some(Metric::Exact | Metric::F1 | Metric::Fields));
        if !is_read || spec.evaluator.is_some() {
            return Ok(());
        }
        let evaluation = Evaluation {
            model: &mut Reciter,
            renderer: &self.renderer,
            decoding: &spec.recipe.decoding,
            scoring: &spec.scoring,
            documents: &[],
            classes: &[],
            seed: 0,
            progress: &|_| (),
        };
        let scores = self.kind.evaluate(&items[..items.len().min(ITEMS)], evaluation)?;
        match scores.first().filter(|_| scores.iter().all(|item| item.score < 100.0)) {
            None => Ok(()),
            Some(first) => Err(Error::Input(format!(
                "with the chat template of {}, right replies would score as wrong: one is read as \
                 {:?}. Choose another model, or give a template that adds nothing to a reply as \
                 `recipe.chat_template`",
                spec.recipe.model,
                String::from_iter(first.output.chars().take(200))
            ))),
        }
    }
}

struct Reciter;

impl Model for Reciter {
    fn log_probs(
        &mut self,
        examples: &[Example],
        _: OnProgress,
    ) -> Result<Vec<Vec<f32>>, datapalate_engine::Error> {
        Ok(examples.iter().map(|example| vec![0.0; example.targets().count()]).collect())
    }

    fn generate(
        &mut self,
        requests: &[Request],
        _: &Decoding,
        stops: &Stops,
        _: OnProgress,
    ) -> Result<Vec<Completion>, datapalate_engine::Error> {
        let recited = |Request { draft, .. }: &Request| Completion {
            tokens: draft.iter().copied().take_while(|id| !stops.tokens.contains(id)).collect(),
            stopped: true,
            draft_log_probs: vec![0.0; draft.len()],
        };
        Ok(requests.iter().map(recited).collect())
    }
}
