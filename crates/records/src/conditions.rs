//! What a result holds for.

use datapalate_tasks::{Metric, sha256};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Results are pooled only where all of this is equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions {
    pub task: String,
    pub kind: String,
    pub metric: Option<Metric>,
    pub task_version: u32,
    pub task_fingerprint: String,
    pub data_seed: u64,
    pub model: String,
    pub recipe_fingerprint: String,
    pub engine: String,
}

impl Conditions {
    /// The engine that trained, without the server that may have generated.
    pub fn trainer(&self) -> &str {
        self.engine.split('+').next().unwrap_or_default()
    }

    /// Empty if the engine generated.
    pub fn server(&self) -> &str {
        &self.engine[self.trainer().len()..]
    }
}

/// All that a recipe's fingerprint covers. It stays JSON, since the fingerprint is of its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockedRecipe(pub Value);

impl LockedRecipe {
    pub fn fingerprint(&self) -> String {
        sha256(self.0.to_string())
    }

    /// Of all but what only evaluation reads. Recipes that agree in this train alike.
    pub fn training_fingerprint(&self) -> String {
        let mut recipe = self.without_scorer().0;
        for key in ["evaluator", "documents_sha256"] {
            recipe[key] = Value::Null;
        }
        recipe["settings"]["decoding"] = Value::Null;
        recipe.sort_all_objects();
        sha256(recipe.to_string())
    }

    pub fn without_scorer(&self) -> Self {
        let mut recipe = self.clone();
        recipe.0["scoring"] = Value::Null;
        recipe
    }

    pub fn has_stages(&self) -> bool {
        self.0["settings"]["pretraining"].is_object()
    }

    pub fn has_evaluator(&self) -> bool {
        !self.0["evaluator"].is_null()
    }

    /// The stored file that the items search, if they do.
    pub fn documents(&self) -> Option<&str> {
        self.0["documents_sha256"].as_str()
    }
}
