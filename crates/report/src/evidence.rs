//! The rows, items and training logs behind a result, read back from the store.

use datapalate_data::ColumnMap;
use datapalate_records::{Conditions, Error, LockedRecipe, Log};
use datapalate_store::{Store, TrainingKey};
use datapalate_tasks::{Kind, Role, Row, read_rows, staged_if};
use serde_json::Value;

pub struct Evidence<'a> {
    pub store: &'a Store,
    pub conditions: &'a Conditions,
    pub kind: &'static dyn Kind,
    recipe: LockedRecipe,
}

/// An evaluation item, in plain words.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Asked {
    pub request: String,
    pub answer: String,
}

impl<'a> Evidence<'a> {
    pub fn new(store: &'a Store, conditions: &'a Conditions) -> Result<Self, Error> {
        let recipe = store.recipe(&conditions.recipe_fingerprint)?;
        let kind = staged_if(recipe.has_stages(), &conditions.kind)?;
        Ok(Self { store, conditions, kind, recipe })
    }

    fn path(&self, hash: &str) -> Result<String, Error> {
        Ok(self.store.file(hash)?.display().to_string())
    }

    pub fn rows(&self, role: Role, hash: &str) -> Result<Vec<Row>, Error> {
        Ok(read_rows(self.kind, role, &self.path(hash)?, &ColumnMap::default())?)
    }

    pub fn dataset(&self, hash: &str) -> Result<Vec<Row>, Error> {
        self.rows(Role::Dataset, hash)
    }

    /// What retrieval's items search. A store of format 2 does not hold them.
    pub fn documents(&self) -> Result<Option<Vec<Row>>, Error> {
        let stored = self.recipe.documents().filter(|hash| self.store.has_file(hash));
        stored.map(|hash| self.rows(Role::Documents, hash)).transpose()
    }

    pub fn items(&self, hash: &str) -> Result<Vec<Asked>, Error> {
        if self.recipe.has_evaluator() {
            // Its cases are no rows of their kind, and only it knows their answers.
            let asked = |fields: Value| Asked {
                request: longest_text(fields.get("messages").unwrap_or(&fields)).into(),
                answer: String::new(),
            };
            let records = datapalate_data::records(&self.path(hash)?)?;
            return records.map(|record| Ok(asked(record?.fields.into()))).collect();
        }
        let rows = self.rows(Role::Item, hash)?;
        let asked = |row| Asked { request: self.kind.request(row), answer: self.kind.answer(row) };
        Ok(rows.iter().map(asked).collect())
    }

    /// Each line of a stored file.
    pub fn lines(&self, hash: &str) -> Result<Vec<String>, Error> {
        Ok(fs_err::read_to_string(self.store.file(hash)?)?.lines().map(String::from).collect())
    }

    /// Of a run's training of this dataset.
    pub fn log(&self, dataset: &str, seed: u64) -> Result<Log, Error> {
        let (training, engine) = (&self.recipe.training_fingerprint(), self.conditions.trainer());
        let key = TrainingKey { training, dataset, seed, engine, keep_order: false };
        let stored = self.store.training(key, &self.conditions.recipe_fingerprint)?;
        Ok(stored.map(|stored| stored.log).unwrap_or_default())
    }
}

fn longest_text(value: &Value) -> &str {
    let longest = match value {
        Value::Array(entries) => entries.iter().map(longest_text).max_by_key(|text| text.len()),
        Value::Object(fields) => fields.values().map(longest_text).max_by_key(|text| text.len()),
        other => other.as_str(),
    };
    longest.unwrap_or_default()
}
