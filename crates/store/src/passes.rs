//! Measurements that many runs share: untrained models' forward passes, and a recipe's seed noise.

use datapalate_tasks::Calibrated;
use rusqlite::{OptionalExtension, params};

use crate::json::{Json, record};
use crate::{Error, Store};

impl Store {
    pub fn passes(&self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>, Error> {
        let database = self.database();
        let mut query = database.prepare("SELECT result FROM passes WHERE key = ?")?;
        keys.iter().map(|key| Ok(query.query_row([key], |row| row.get(0)).optional()?)).collect()
    }

    pub fn put_passes<'a>(
        &self,
        passes: impl IntoIterator<Item = (&'a String, &'a Vec<u8>)>,
    ) -> Result<(), Error> {
        let database = self.database();
        let transaction = database.unchecked_transaction()?;
        for (key, result) in passes {
            transaction
                .execute("INSERT OR IGNORE INTO passes VALUES (?, ?)", params![key, result])?;
        }
        Ok(transaction.commit()?)
    }

    pub fn calibration(&self, conditions: &str) -> Result<Option<Calibrated>, Error> {
        let query = "SELECT noise FROM calibrations WHERE conditions = ?";
        Ok(self.database().query_row(query, [conditions], |row| record(row, 0)).optional()?)
    }

    pub fn put_calibration(&self, conditions: &str, noise: &Calibrated) -> Result<(), Error> {
        let insert = "INSERT OR REPLACE INTO calibrations VALUES (?, ?)";
        self.database().execute(insert, params![conditions, Json(noise)])?;
        Ok(())
    }
}
