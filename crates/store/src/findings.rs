//! The results of comparisons and calibrations, which belong to no run.

use datapalate_records::calibration::Calibration;
use datapalate_records::comparison::{Comparison, Plan};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::json::{Json, record};
use crate::{Error, Store};

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Finding {
    Comparison(Box<Comparison>),
    Calibration(Box<Calibration>),
}

const COMPARISON: &str = "comparison";
const CALIBRATION: &str = "calibration";
const UNFINISHED: &str = "null";

impl Finding {
    /// Whether an id is like `comparison-7`, and not a run's or a study's.
    pub fn is_id(id: &str) -> bool {
        id.starts_with(COMPARISON) || id.starts_with(CALIBRATION)
    }
}

/// A comparison as `runs list` shows it. It has a plan, a result, or both.
pub struct Begun {
    pub id: String,
    pub created: String,
    pub plan: Option<Plan>,
    pub result: Option<Comparison>,
}

/// Returns the number of the finding with this hash, which is added if there is none.
fn insert(database: &Connection, sort: &str, hash: &str, result: &str) -> Result<i64, Error> {
    Ok(database.query_row(
        "INSERT INTO findings VALUES (NULL, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET id = id RETURNING id",
        params![sort, format!("{:.0}", jiff::Timestamp::now()), hash, result],
        |row| row.get(0),
    )?)
}

impl Store {
    /// Returns its id: that of an equal result, or else the one that its `plan` began under.
    pub fn put_finding(&self, finding: &Finding, plan: Option<&Plan>) -> Result<String, Error> {
        let sort = if matches!(finding, Finding::Comparison(_)) { COMPARISON } else { CALIBRATION };
        let (result, key) = (json!(finding).to_string(), plan.map(Plan::key));
        let hash = hex::encode(Sha256::digest(&result));
        let database = self.database();
        let transaction = database.unchecked_transaction()?;
        transaction.execute(
            "UPDATE OR IGNORE findings SET sha256 = ?, result = ? WHERE sha256 = ?",
            params![hash, result, key],
        )?;
        let number = insert(&transaction, sort, &hash, &result)?;
        transaction.execute("UPDATE plans SET finding = ? WHERE key = ?", params![number, key])?;
        transaction.execute("DELETE FROM findings WHERE sha256 = ?", [key])?;
        transaction.commit()?;
        Ok(format!("{sort}-{number}"))
    }

    /// Begins a comparison, or notes how far it has come.
    pub fn put_plan(&self, plan: &Plan) -> Result<(), Error> {
        let (database, key) = (self.database(), plan.key());
        let transaction = database.unchecked_transaction()?;
        if transaction
            .execute("UPDATE plans SET plan = ? WHERE key = ?", params![Json(plan), key])?
            == 0
        {
            let number = insert(&transaction, COMPARISON, &key, UNFINISHED)?;
            transaction
                .execute("INSERT INTO plans VALUES (?, ?, ?)", params![key, number, Json(plan)])?;
        }
        Ok(transaction.commit()?)
    }

    /// By [`Plan::key`].
    pub fn plan(&self, key: &str) -> Result<Option<Plan>, Error> {
        let query = "SELECT plan FROM plans WHERE key = ?";
        Ok(self.database().query_row(query, [key], |row| record(row, 0)).optional()?)
    }

    /// Finished or not, the oldest first.
    pub fn comparisons(&self) -> Result<Vec<Begun>, Error> {
        let database = self.database();
        let mut query = database.prepare(
            "SELECT sort || '-' || id, created, (SELECT plan FROM plans WHERE finding = id), result
             FROM findings WHERE sort = ? ORDER BY id",
        )?;
        let read = |row: &rusqlite::Row| {
            let (plan, result) = (record(row, 2)?, record(row, 3)?);
            Ok(Begun { id: row.get(0)?, created: row.get(1)?, plan, result })
        };
        Ok(query.query_map([COMPARISON], read)?.collect::<Result<_, _>>()?)
    }

    /// The id of each that has ended, the oldest first.
    pub fn findings(&self) -> Result<Vec<String>, Error> {
        let database = self.database();
        let mut query = database
            .prepare("SELECT sort || '-' || id FROM findings WHERE result != ? ORDER BY id")?;
        Ok(query.query_map([UNFINISHED], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn finding(&self, id: &str) -> Result<Finding, Error> {
        let query = "SELECT result FROM findings WHERE sort || '-' || id = ?";
        let read = |row: &rusqlite::Row| match id.starts_with(COMPARISON) {
            true => record(row, 0).map(|found: Option<_>| found.map(Finding::Comparison)),
            false => record(row, 0).map(|found: Option<_>| found.map(Finding::Calibration)),
        };
        let found = self.database().query_row(query, [id], read).optional()?;
        found
            .ok_or_else(|| Error::Unknown(format!("`{id}`")))?
            .ok_or_else(|| Error::Unfinished(id.into()))
    }
}
