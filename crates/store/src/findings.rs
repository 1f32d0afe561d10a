//! The results of comparisons and calibrations, which belong to no run.

use datapalate_records::calibration::Calibration;
use datapalate_records::comparison::Comparison;
use rusqlite::params;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::json::record;
use crate::{Error, Store};

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Finding {
    Comparison(Box<Comparison>),
    Calibration(Box<Calibration>),
}

const COMPARISON: &str = "comparison";
const CALIBRATION: &str = "calibration";

impl Finding {
    /// Whether an id is like `comparison-7`, and not a run's or a study's.
    pub fn is_id(id: &str) -> bool {
        id.starts_with(COMPARISON) || id.starts_with(CALIBRATION)
    }
}

impl Store {
    /// Returns its id, which is the earlier one if the store has this result already.
    pub fn put_finding(&self, finding: &Finding) -> Result<String, Error> {
        let sort = if matches!(finding, Finding::Comparison(_)) { COMPARISON } else { CALIBRATION };
        let result = json!(finding).to_string();
        let (now, hash) = (jiff::Timestamp::now(), Sha256::digest(&result));
        let database = self.database();
        let transaction = database.unchecked_transaction()?;
        let id = transaction.query_row(
            "INSERT INTO findings VALUES (NULL, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET id = id RETURNING sort || '-' || id",
            params![sort, format!("{now:.0}"), hex::encode(hash), result],
            |row| row.get(0),
        )?;
        transaction.commit()?;
        Ok(id)
    }

    /// The id of each, the oldest first.
    pub fn findings(&self) -> Result<Vec<String>, Error> {
        let database = self.database();
        let mut query = database.prepare("SELECT sort || '-' || id FROM findings ORDER BY id")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn finding(&self, id: &str) -> Result<Finding, Error> {
        let query = "SELECT result FROM findings WHERE sort || '-' || id = ?";
        let read = |row: &rusqlite::Row| match id.starts_with(COMPARISON) {
            true => record(row, 0).map(Finding::Comparison),
            false => record(row, 0).map(Finding::Calibration),
        };
        match self.database().query_row(query, [id], read) {
            Err(rusqlite::Error::QueryReturnedNoRows) => Err(Error::Unknown(format!("`{id}`"))),
            found => Ok(found?),
        }
    }
}
