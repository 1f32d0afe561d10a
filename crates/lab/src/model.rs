//! Finds a recipe's model.

use std::path::PathBuf;

use datapalate_engine::Architecture;
use datapalate_render::Renderer;
use datapalate_tasks::Recipe;

use crate::{Error, Progress};

/// Reads `config.json` alone, so that an unsupported model is refused before its weights come.
pub fn architecture(recipe: &Recipe) -> Result<Architecture, Error> {
    let config =
        datapalate_hub::model_file(&recipe.model, recipe.revision.as_deref(), "config.json")?;
    Ok(Architecture::read(&config)?)
}

pub fn renderer(recipe: &Recipe) -> Result<Renderer, Error> {
    let folder = datapalate_hub::tokenizer_dir(&recipe.model, recipe.revision.as_deref())?;
    Ok(Renderer::load(&folder, recipe.rendering())?)
}

/// The folder with the model's weights, and their hash.
pub fn weights(recipe: &Recipe, progress: &Progress) -> Result<(PathBuf, String), Error> {
    let downloading =
        |file: &str| progress.note(&format!("Downloading {file} of {}", recipe.model));
    let folder =
        datapalate_hub::model_dir(&recipe.model, recipe.revision.as_deref(), &downloading)?;
    let found = datapalate_engine::weights_sha256(&folder)?;
    match &recipe.weights_sha256 {
        Some(locked) if *locked != found => Err(Error::Input(format!(
            "the weights in {} have the hash {found}, but the recipe is locked to {locked}. Download \
             them again or, to use other weights, change `recipe.weights_sha256` and raise the \
             task's version",
            folder.display()
        ))),
        _ => Ok((folder, found)),
    }
}
