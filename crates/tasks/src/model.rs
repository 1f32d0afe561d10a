//! What a recipe's model says of itself, short of its weights.

use std::path::PathBuf;

use datapalate_hub::Hub;
use datapalate_render::Renderer;

use crate::{Error, Recipe, Spec};

pub fn config(recipe: &Recipe) -> Result<PathBuf, Error> {
    Ok(Hub::from_env().model_file(&recipe.model, recipe.revision.as_deref(), "config.json")?)
}

/// The most tokens that the model reads at once or, if it does not say, that a recipe may ask for.
pub fn context(recipe: &Recipe) -> usize {
    let stated = || {
        let config = fs_err::read(config(recipe).ok()?).ok()?;
        let config: serde_json::Value = serde_json::from_slice(&config).ok()?;
        let of_text = config.get("text_config").unwrap_or(&config);
        ["max_position_embeddings", "n_positions"].iter().find_map(|key| of_text[key].as_u64())
    };
    stated().map_or(Recipe::MOST_TOKENS, |stated| Recipe::MOST_TOKENS.min(stated as usize))
}

pub fn renderer(spec: &Spec) -> Result<Renderer, Error> {
    let recipe = &spec.recipe;
    let folder = Hub::from_env().tokenizer_dir(&recipe.model, recipe.revision.as_deref())?;
    Ok(match spec.kind()?.info().is_encoder() {
        true => Renderer::load_encoder(&folder, recipe.rendering())?,
        false => Renderer::load(&folder, recipe.rendering(), recipe.chat_template.as_deref())?,
    })
}
