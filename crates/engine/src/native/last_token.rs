//! A decoder under a classifier's head, as in transformers' `LlamaForSequenceClassification`: the
//! last token's final, normed state.

use super::batch::{Batch, distinct};
use super::check::Limits;
use super::classifier::Backbone;
use super::decoder::{Decoder, Pass};
use super::kernels::Matrix;
use super::parameter::{Parameter, Trainable};
use super::read::Reader;
use super::train::through_layers;
use super::trunk::Trunk;

pub struct LastToken<'a> {
    pub model: Decoder,
    pub trunk: &'a Trunk,
}

impl Backbone for LastToken<'_> {
    fn limits(&self) -> Limits {
        self.model.shape.limits()
    }

    fn states(&self, texts: &[&[u32]]) -> Matrix {
        let batch = Batch::sharing(&self.model.shape, texts);
        let (wanted, rows) = distinct(last_rows(&batch, texts));
        let pass = Pass { wanted: Some(&wanted), ..Pass::over(&batch) };
        let output = Reader { model: &self.model, trunk: self.trunk }.output(texts, pass);
        self.model.norm.forward(&output.gather(&rows))
    }

    fn learn(&mut self, texts: &[&[u32]], head: impl FnOnce(&Matrix) -> Matrix) {
        let batch = self.model.training_batch(texts);
        let rows = last_rows(&batch, texts);
        through_layers(&mut self.model, self.trunk, texts, &batch, &rows, |_, normed| head(normed));
    }
}

impl Trainable for LastToken<'_> {
    fn trained_parameters(&mut self) -> Vec<&mut Parameter> {
        self.model.trained_parameters()
    }
}

fn last_rows(batch: &Batch, texts: &[&[u32]]) -> Vec<usize> {
    batch.spans.iter().zip(texts).map(|(span, text)| span.row_at(text.len() - 1)).collect()
}
