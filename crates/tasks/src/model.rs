//! What a recipe's model says of itself, short of its weights.

use std::path::PathBuf;

use datapalate_hub::Hub;
use datapalate_render::Renderer;
use serde_json::Value;

use crate::{Error, KindInfo, Recipe, Spec, Test};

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
    Ok(match spec.kind()?.info().only_reads() {
        true => Renderer::load_encoder(&folder, recipe.rendering())?,
        false => Renderer::load(&folder, recipe.rendering(), recipe.chat_template.as_deref())?,
    })
}
