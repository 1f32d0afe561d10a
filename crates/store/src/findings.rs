//! The results of comparisons and calibrations, which belong to no run.

use rusqlite::params;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Error, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Comparison,
    Calibration,
}

impl Sort {
    fn name(self) -> &'static str {
        match self {
            Self::Comparison => "comparison",
            Self::Calibration => "calibration",
        }
    }

    /// Of an id such as `comparison-7`.
    pub fn of(id: &str) -> Option<Self> {
        [Self::Comparison, Self::Calibration].into_iter().find(|sort| id.starts_with(sort.name()))
    }
}

impl Store {
    /// Returns its id, which is the earlier one if the store has this result already.
    pub fn put_finding(&self, sort: Sort, result: &Value) -> Result<String, Error> {
        let (now, hash) = (jiff::Timestamp::now(), Sha256::digest(result.to_string()));
        let database = self.database();
        let transaction = database.unchecked_transaction()?;
        let id = transaction.query_row(
            "INSERT INTO findings VALUES (NULL, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET id = id RETURNING sort || '-' || id",
            params![sort.name(), format!("{now:.0}"), hex::encode(hash), result],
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

    pub fn finding(&self, id: &str) -> Result<Value, Error> {
        let query = "SELECT result FROM findings WHERE sort || '-' || id = ?";
        match self.database().query_row(query, [id], |row| row.get(0)) {
            Err(rusqlite::Error::QueryReturnedNoRows) => Err(Error::Unknown(format!("`{id}`"))),
            found => Ok(found?),
        }
    }
}
