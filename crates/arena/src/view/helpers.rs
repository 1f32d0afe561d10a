//! The task's helper models: local ones, or those of an OpenAI-compatible server.

use std::sync::{Arc, OnceLock};

use datapalate_engine::{EncoderShape, Tuning};
use datapalate_lab::Weights;
use datapalate_records::{Error, Quota};
use datapalate_render::{Prefixes, Renderer, Settings, ToolStyle};

use super::endpoint::Endpoint;
use super::passes::Passes;
use super::{Generated, Sampling, View};

/// Longer texts are cut before the local embedder reads them.
const EMBEDDED_TOKENS: usize = 256;

/// Each is found, and downloaded, when an agent first asks for it.
#[derive(Default)]
pub struct Helpers {
    model: OnceLock<Local>,
    embedder: OnceLock<Local>,
    /// A server's vectors for the corpus, and the tokens that they took.
    pub(super) corpus: OnceLock<(Arc<Vec<Vec<f32>>>, usize)>,
}

struct Local {
    weights: Weights,
    renderer: Renderer,
}

impl View<'_> {
    /// The helper model's reply to each prompt.
    pub fn small_model_call(
        &self,
        prompts: &[String],
        sampling: &Sampling,
    ) -> Result<Vec<Generated>, Error> {
        let helper = &self.spec().helper;
        match &helper.url {
            Some(url) => {
                Endpoint::new(*self, url, &helper.model)?.generate(prompts, sampling.checked()?)
            }
            None => self
                .local(&self.arena.helpers.model, &helper.model, false)?
                .generate(prompts, sampling),
        }
    }

    /// The helper embedder's vector for each text, of unit length.
    pub fn small_model_embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Error> {
        let helper = &self.spec().helper;
        match &helper.embedder_url {
            Some(url) => Endpoint::new(*self, url, &helper.embedder)?.embed(texts),
            None => self.local(&self.arena.helpers.embedder, &helper.embedder, true)?.embed(texts),
        }
    }

    /// The same for the task's corpus, which a run pays for once.
    pub(crate) fn embed_corpus(&self, texts: &[String]) -> Result<Arc<Vec<Vec<f32>>>, Error> {
        let helper = &self.spec().helper;
        match &helper.embedder_url {
            Some(url) => Endpoint::new(*self, url, &helper.embedder)?.embed_corpus(texts),
            None => self.small_model_embed(texts).map(Arc::new),
        }
    }

    /// What the helper embedder wants before queries and documents. A server's is not known.
    pub(crate) fn embedder_prefixes(&self) -> Result<Prefixes, Error> {
        let helper = &self.spec().helper;
        if helper.embedder_url.is_some() {
            return Ok(Prefixes::default());
        }
        let local = self.local(&self.arena.helpers.embedder, &helper.embedder, true)?;
        Ok(Prefixes::of_model(&helper.embedder, &local.weights.folder)?)
    }

    fn local<'s>(
        &'s self,
        slot: &'s OnceLock<Local>,
        name: &str,
        is_encoder: bool,
    ) -> Result<Passes<'s>, Error> {
        let (recipe, quota) = (&self.spec().recipe, Quota::SmallModelTokens);
        if name == recipe.model && !is_encoder && !self.kind().info().only_reads() {
            return Ok(Passes { quota, ..self.base() });
        }
        let local = match slot.get() {
            Some(local) => local,
            None => {
                // It may have to be downloaded.
                let _pause = self.meter.map(|meter| meter.clock.pause());
                let revision = recipe.revision.as_deref().filter(|_| name == recipe.model);
                let weights =
                    Weights::find(&self.arena.bench.lab, name, revision, Tuning::Full {}, None)?;
                let settings =
                    Settings { tools: ToolStyle::Compact, thinking: false, ..recipe.rendering() };
                let renderer = if is_encoder {
                    let most =
                        EncoderShape::read(&weights.folder.join("config.json"))?.max_positions;
                    Renderer::load_encoder(
                        &weights.folder,
                        Settings { max_tokens: most.min(EMBEDDED_TOKENS), ..settings },
                    )?
                } else {
                    Renderer::load(&weights.folder, settings, None)?
                };
                slot.get_or_init(|| Local { weights, renderer })
            }
        };
        Ok(Passes { view: *self, weights: &local.weights, renderer: &local.renderer, quota })
    }
}
