//! What a recipe's model says of itself, short of its weights.

use std::path::PathBuf;

use datapalate_hub::Hub;
use datapalate_render::{Prefixes, Renderer};
use serde_json::Value;

use crate::{EngineName, Error, KindInfo, Recipe, Spec, Test};

/// A model with more weights takes days to train on a CPU.
const MOST_WEIGHTS_FOR_A_CPU: u64 = 1_000_000_000;

pub fn config(recipe: &Recipe) -> Result<PathBuf, Error> {
    Ok(Hub::from_env().model_file(&recipe.model, recipe.revision.as_deref(), "config.json")?)
}

fn stated(recipe: &Recipe) -> Option<Value> {
    serde_json::from_slice(&fs_err::read(config(recipe).ok()?).ok()?).ok()
}

/// The most tokens that the model reads at once or, if it does not say, that a recipe may ask for.
pub fn context(recipe: &Recipe) -> usize {
    let most = stated(recipe).and_then(|config| {
        let of_text = config.get("text_config").unwrap_or(&config);
        let most = ["max_position_embeddings", "n_positions"]
            .iter()
            .find_map(|key| of_text[key].as_u64())?;
        // RoBERTa and its kin count their positions from 2.
        let family = config["model_type"].as_str().unwrap_or_default();
        let is_offset = ["roberta", "camembert", "mpnet"].iter().any(|kin| family.contains(kin));
        Some(most.saturating_sub(if is_offset { 2 } else { 0 }))
    });
    most.map_or(Recipe::MOST_TOKENS, |most| Recipe::MOST_TOKENS.min(most as usize))
}

pub fn needs_gpu(recipe: &Recipe) -> bool {
    let rough_weights = || {
        let config = stated(recipe)?;
        let of_text = config.get("text_config").unwrap_or(&config);
        let size = |keys: &[&str]| keys.iter().find_map(|key| of_text[key].as_u64());
        let (width, layers) =
            (size(&["hidden_size", "n_embd"])?, size(&["num_hidden_layers", "n_layer"])?);
        let per_width = layers.saturating_mul(12).saturating_mul(width);
        Some(per_width.saturating_add(size(&["vocab_size"])?).saturating_mul(width))
    };
    recipe.engine == EngineName::Torch
        && (recipe.needs_gpu || rough_weights() > Some(MOST_WEIGHTS_FOR_A_CPU))
}

/// Whether the recipe's model sees a whole text at once. Only a classifier may be either sort.
pub fn is_encoder(kind: KindInfo, recipe: &Recipe) -> bool {
    let is_decoder = |config: Value| {
        let class = config["architectures"][0].as_str().unwrap_or_default();
        let family = config["model_type"].as_str().unwrap_or_default();
        ["ForCausalLM", "LMHeadModel"].iter().any(|ending| class.ends_with(ending))
            || ["llama", "qwen", "mistral", "gemma", "gpt", "phi"]
                .iter()
                .any(|kin| family.starts_with(kin))
    };
    match kind.test {
        Test::Classes => !stated(recipe).is_some_and(is_decoder),
        test => test == Test::Search,
    }
}

pub fn renderer(spec: &Spec) -> Result<Renderer, Error> {
    let recipe = &spec.recipe;
    let folder = Hub::from_env().tokenizer_dir(&recipe.model, recipe.revision.as_deref())?;
    let kind = spec.kind()?.info();
    if !kind.only_reads() {
        return Ok(Renderer::load(&folder, recipe.rendering(), recipe.chat_template.as_deref())?);
    }
    let renderer = Renderer::load_encoder(&folder, recipe.rendering())?;
    if kind.test != Test::Search {
        return Ok(renderer);
    }
    let Prefixes { query, document } = Prefixes::of_model(&recipe.model, &folder)?;
    Ok(renderer.with_prefixes(Prefixes {
        query: recipe.query_prefix.clone().unwrap_or(query),
        document: recipe.document_prefix.clone().unwrap_or(document),
    }))
}
