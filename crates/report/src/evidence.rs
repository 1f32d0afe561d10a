//! The rows, items and training logs behind a result, read back from the store.

use datapalate_data::ColumnMap;
use datapalate_lab::{Conditions, Error, Log};
use datapalate_store::{Store, TrialKey};
use datapalate_tasks::{Kind, Role, Row, read_rows_as, staged_if};
use serde_json::Value;

pub struct Evidence<'a> {
    pub store: &'a Store,
    pub conditions: &'a Conditions,
    pub kind: &'static dyn Kind,
    has_evaluator: bool,
    documents: Option<String>,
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
        let kind = staged_if(recipe["settings"]["pretraining"].is_object(), &conditions.kind)?;
        let documents = recipe["documents_sha256"].as_str().map(String::from);
        Ok(Self {
            store,
            conditions,
            kind,
            has_evaluator: !recipe["evaluator"].is_null(),
            documents,
        })
    }

    fn path(&self, hash: &str) -> Result<String, Error> {
        Ok(self.store.file(hash)?.display().to_string())
    }

    pub fn rows(&self, role: Role, hash: &str) -> Result<Vec<Row>, Error> {
        Ok(read_rows_as(self.kind, role, &self.path(hash)?, &ColumnMap::default())?)
    }

    pub fn dataset(&self, hash: &str) -> Result<Vec<Row>, Error> {
        self.rows(Role::Dataset, hash)
    }

    /// What retrieval's items search. A store of format 2 does not hold them.
    pub fn documents(&self) -> Result<Option<Vec<Row>>, Error> {
        let stored = self.documents.as_ref().filter(|hash| self.store.has_file(hash));
        stored.map(|hash| self.rows(Role::Documents, hash)).transpose()
    }

    pub fn items(&self, hash: &str) -> Result<Vec<Asked>, Error> {
        if self.has_evaluator {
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
        let (recipe, engine) = (&self.conditions.recipe_fingerprint, self.conditions.trainer());
        let trial =
            self.store.trial(TrialKey { recipe, dataset, seed, engine, keep_order: false })?;
        Ok(trial.map(|trial| serde_json::from_value(trial.log)).transpose()?.unwrap_or_default())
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
