//! Finished trials and their item scores. A failed one leaves no record, and so never a score.

use rusqlite::{Connection, OptionalExtension, params};
use serde_json::Value;

use crate::{Error, Store};

pub type TrialId = i64;

/// All that a trial's weights depend on.
#[derive(Clone, Copy, Debug)]
pub struct TrialKey<'a> {
    pub recipe: &'a str,
    /// Empty for the untrained model.
    pub dataset: &'a str,
    pub seed: u64,
    pub engine: &'a str,
    pub keep_order: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    pub id: TrialId,
    pub checkpoint: Option<String>,
    pub log: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub score: f64,
    pub soft: f64,
    pub output: String,
    pub is_cut_off: bool,
}

impl Store {
    pub fn put_recipe(&self, fingerprint: &str, recipe: &Value) -> Result<(), Error> {
        self.database()
            .execute("INSERT OR IGNORE INTO recipes VALUES (?, ?)", params![fingerprint, recipe])?;
        Ok(())
    }

    pub fn recipe(&self, fingerprint: &str) -> Result<Value, Error> {
        let query = "SELECT recipe FROM recipes WHERE fingerprint = ?";
        Ok(self.database().query_row(query, [fingerprint], |row| row.get(0))?)
    }

    /// Each with its fingerprint.
    pub fn recipes(&self) -> Result<Vec<(String, Value)>, Error> {
        let database = self.database();
        let mut query =
            database.prepare("SELECT fingerprint, recipe FROM recipes ORDER BY rowid")?;
        Ok(query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
    }

    /// Gives the recipe `to` the trainings of one that trains alike, without their scores.
    pub fn share_trainings(&self, from: &str, to: &str) -> Result<(), Error> {
        self.database().execute(
            "INSERT OR IGNORE INTO trials
             SELECT NULL, ?, dataset, seed, engine, keep_order, checkpoint, log, seconds
             FROM trials WHERE recipe = ? AND checkpoint IS NOT NULL",
            [to, from],
        )?;
        Ok(())
    }

    /// Of the training that gave this checkpoint.
    pub fn log(&self, checkpoint: &str) -> Result<Option<Value>, Error> {
        let query = "SELECT log FROM trials WHERE checkpoint = ?";
        Ok(self.database().query_row(query, [checkpoint], |row| row.get(0)).optional()?)
    }

    /// The hash of each file of items that the trial was evaluated on.
    pub fn evaluated(&self, trial: TrialId) -> Result<Vec<String>, Error> {
        let database = self.database();
        let mut query = database
            .prepare("SELECT DISTINCT substr(items, 1, 64) FROM evaluations WHERE trial = ?")?;
        Ok(query.query_map([trial], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn trial(&self, key: TrialKey) -> Result<Option<Trial>, Error> {
        let found = self.database().query_row(
            "SELECT id, checkpoint, log FROM trials
             WHERE recipe = ? AND dataset = ? AND seed = ? AND engine = ? AND keep_order = ?",
            params![key.recipe, key.dataset, key.seed.to_string(), key.engine, key.keep_order],
            read_trial,
        );
        Ok(found.optional()?)
    }

    /// Returns the stored trial, which is another process's if that one finished first. A stored
    /// trial whose checkpoint is lost takes this one.
    pub fn put_trial(
        &self,
        key: TrialKey,
        checkpoint: Option<&str>,
        log: &Value,
        seconds: f64,
    ) -> Result<Trial, Error> {
        let TrialKey { recipe, dataset, seed, engine, keep_order } = key;
        let earlier = self.trial(key)?.and_then(|trial| trial.checkpoint);
        let lost = earlier.filter(|hash| self.checkpoint(hash).is_err());
        // Without a transaction of its own, a commit that fails on a full disk would go unseen.
        let database = self.database();
        let transaction = database.unchecked_transaction()?;
        let stored = transaction.query_row(
            "INSERT INTO trials VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET checkpoint = iif(checkpoint = ?, excluded.checkpoint, checkpoint)
             RETURNING id, checkpoint, log",
            params![
                recipe,
                dataset,
                seed.to_string(),
                engine,
                keep_order,
                checkpoint,
                log,
                seconds,
                lost
            ],
            read_trial,
        )?;
        transaction.commit()?;
        Ok(stored)
    }

    /// How long the trial took to train, and to evaluate on the items whose hash is `split`.
    pub fn seconds(&self, trial: TrialId, split: &str) -> Result<(f64, f64), Error> {
        let query = "SELECT seconds, (SELECT total(seconds) FROM evaluations WHERE trial = ?1 AND (items = ?2 OR items LIKE ?2 || '/%'))
             FROM trials WHERE id = ?1";
        Ok(self
            .database()
            .query_row(query, params![trial, split], |row| Ok((row.get(0)?, row.get(1)?)))?)
    }

    /// `split` is the hash of the stored items.
    pub fn items(&self, trial: TrialId, split: &str) -> Result<Option<Vec<Item>>, Error> {
        let database = self.database();
        let mut query = database.prepare(
            "SELECT score, soft, output, cut_off FROM item_scores JOIN evaluations ON id = evaluation
             WHERE trial = ? AND items = ? ORDER BY position",
        )?;
        let rows = query.query_map(params![trial, split], |row| {
            Ok(Item {
                score: row.get(0)?,
                soft: row.get(1)?,
                output: row.get(2)?,
                is_cut_off: row.get(3)?,
            })
        })?;
        let items = rows.collect::<Result<Vec<_>, _>>()?;
        Ok((!items.is_empty()).then_some(items))
    }

    pub fn put_items(
        &self,
        trial: TrialId,
        split: &str,
        items: &[Item],
        seconds: f64,
    ) -> Result<(), Error> {
        let database = self.database();
        let transaction = database.unchecked_transaction()?;
        let is_new = transaction.execute(
            "INSERT OR IGNORE INTO evaluations VALUES (NULL, ?, ?, ?)",
            params![trial, split, seconds],
        )? == 1;
        if is_new {
            write_items(&transaction, transaction.last_insert_rowid(), items)?;
        }
        Ok(transaction.commit()?)
    }

    /// As [`Store::put_items`], in place of any that are there.
    pub fn replace_items(&self, trial: TrialId, split: &str, items: &[Item]) -> Result<(), Error> {
        let database = self.database();
        let transaction = database.unchecked_transaction()?;
        let evaluation = transaction.query_row(
            "INSERT INTO evaluations VALUES (NULL, ?, ?, 0) ON CONFLICT DO UPDATE SET id = id RETURNING id",
            params![trial, split],
            |row| row.get(0),
        )?;
        write_items(&transaction, evaluation, items)?;
        Ok(transaction.commit()?)
    }
}

fn write_items(database: &Connection, evaluation: i64, items: &[Item]) -> Result<(), Error> {
    let mut insert =
        database.prepare("INSERT OR REPLACE INTO item_scores VALUES (?, ?, ?, ?, ?, ?)")?;
    for (Item { score, soft, output, is_cut_off }, position) in items.iter().zip(0_i64..) {
        insert.execute(params![evaluation, position, score, soft, output, is_cut_off])?;
    }
    Ok(())
}

fn read_trial(row: &rusqlite::Row) -> rusqlite::Result<Trial> {
    Ok(Trial { id: row.get(0)?, checkpoint: row.get(1)?, log: row.get(2)? })
}
