//! Finished trainings and their item scores. A failed one leaves no record, and so never a score.

use datapalate_records::{Conditions, LockedRecipe, Log, TrialId};
use datapalate_tasks::ItemScore;
use rusqlite::{Connection, OptionalExtension, Params, Transaction, params};
use rusqlite_migration::HookResult;

use crate::json::{Json, record};
use crate::{Error, Store};

/// All that a trial's weights depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrainingKey<'a> {
    /// [`LockedRecipe::training_fingerprint`].
    pub training: &'a str,
    /// Empty for the untrained model.
    pub dataset: &'a str,
    pub seed: u64,
    pub engine: &'a str,
    pub keep_order: bool,
}

/// All that item scores depend on, given the weights.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EvaluationKey {
    pub trial: TrialId,
    /// The whole recipe's fingerprint, which covers decoding and scoring.
    pub recipe: String,
    /// The hash of the stored items.
    pub items: String,
    /// What takes part in scoring that no recipe covers, such as a server.
    pub scorer: String,
    pub repeat: usize,
}

impl EvaluationKey {
    /// Where summaries and pages find a run's item scores.
    pub fn of_run(trial: TrialId, conditions: &Conditions, items: &str) -> Self {
        let (recipe, scorer) = (conditions.recipe_fingerprint.clone(), conditions.server().into());
        Self { trial, recipe, items: items.into(), scorer, repeat: 0 }
    }

    fn columns(&self) -> impl Params {
        (self.trial, &self.recipe, &self.items, &self.scorer, self.repeat as i64)
    }
}

const IS_EVALUATION: &str = "trial = ?1 AND recipe = ?2 AND items = ?3 AND scorer = ?4";

#[derive(Clone, Debug)]
pub struct Training {
    pub id: TrialId,
    /// Absent for the untrained model.
    pub checkpoint: Option<String>,
    pub log: Log,
}

impl Store {
    pub fn put_recipe(&self, recipe: &LockedRecipe) -> Result<(), Error> {
        let insert = "INSERT OR IGNORE INTO recipes VALUES (?, ?)";
        self.database().execute(insert, params![recipe.fingerprint(), Json(recipe)])?;
        Ok(())
    }

    pub fn recipe(&self, fingerprint: &str) -> Result<LockedRecipe, Error> {
        let query = "SELECT recipe FROM recipes WHERE fingerprint = ?";
        Ok(self.database().query_row(query, [fingerprint], |row| record(row, 0))?)
    }

    /// Of the training that gave this checkpoint.
    pub fn log(&self, checkpoint: &str) -> Result<Option<Log>, Error> {
        let query = "SELECT log FROM trials WHERE checkpoint = ?";
        Ok(self.database().query_row(query, [checkpoint], |row| record(row, 0)).optional()?)
    }

    /// The engines that have trials of [`TrainingKey::training`], the first used first.
    pub fn engines(&self, training: &str) -> Result<Vec<String>, Error> {
        let database = self.database();
        let mut query = database.prepare(
            "SELECT engine FROM trials WHERE training = ? GROUP BY engine ORDER BY min(id)",
        )?;
        Ok(query.query_map([training], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// An upgraded store may hold one training several times. The `recipe` with this fingerprint
    /// then keeps the one that it has scored.
    pub fn training(&self, key: TrainingKey, recipe: &str) -> Result<Option<Training>, Error> {
        find(&self.database(), key, recipe)
    }

    /// Returns the stored training, which is another process's if that one finished first. One
    /// whose weights are lost, and did not come out the same again, gives way to this one.
    pub fn put_training(
        &self,
        key: TrainingKey,
        recipe: &str,
        checkpoint: Option<&str>,
        log: &Log,
        seconds: f64,
    ) -> Result<Training, Error> {
        let earlier = self.training(key, recipe)?.and_then(|training| training.checkpoint);
        let lost = earlier.filter(|hash| self.checkpoint(hash).is_err());
        let database = self.database();
        let transaction = database.unchecked_transaction()?;
        match find(&transaction, key, recipe)? {
            Some(stored) if lost.is_none() || stored.checkpoint != lost => return Ok(stored),
            // It keeps its scores for the runs that name it, and no key finds it again.
            Some(_) => transaction
                .execute("UPDATE trials SET training = '' WHERE checkpoint = ?", [lost])?,
            None => 0,
        };
        let TrainingKey { training, dataset, seed, engine, keep_order } = key;
        let stored = transaction.query_row(
            "INSERT INTO trials VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id, checkpoint, log",
            (training, dataset, seed.to_string(), engine, keep_order, checkpoint, Json(log), seconds),
            read_training,
        )?;
        transaction.commit()?;
        Ok(stored)
    }

    /// The hash of each file of items that the trial was evaluated on under this recipe.
    pub fn evaluated(&self, trial: TrialId, recipe: &str) -> Result<Vec<String>, Error> {
        let database = self.database();
        let mut query = database
            .prepare("SELECT DISTINCT items FROM evaluations WHERE trial = ? AND recipe = ?")?;
        Ok(query.query_map((trial, recipe), |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// How long the trial took to train, and to evaluate from this repeat on.
    pub fn seconds(&self, key: &EvaluationKey) -> Result<(f64, f64), Error> {
        let query = format!(
            "SELECT seconds, (SELECT total(seconds) FROM evaluations WHERE {IS_EVALUATION} AND repeat >= ?5)
             FROM trials WHERE id = ?1"
        );
        Ok(self.database().query_row(&query, key.columns(), |row| row.try_into())?)
    }

    pub fn item_scores(&self, key: &EvaluationKey) -> Result<Option<Vec<ItemScore>>, Error> {
        let database = self.database();
        let mut query = database.prepare(&format!(
            "SELECT score, soft, output, cut_off FROM item_scores JOIN evaluations ON id = evaluation
             WHERE {IS_EVALUATION} AND repeat = ?5 ORDER BY position"
        ))?;
        let rows = query.query_map(key.columns(), |row| {
            let (score, soft, output, is_cut_off) = row.try_into()?;
            Ok(ItemScore { score, soft, output, is_cut_off })
        })?;
        let items = rows.collect::<Result<Vec<_>, _>>()?;
        Ok((!items.is_empty()).then_some(items))
    }

    /// Any that are there stay.
    pub fn put_item_scores(
        &self,
        key: &EvaluationKey,
        items: &[ItemScore],
        seconds: f64,
    ) -> Result<(), Error> {
        self.write_item_scores("IGNORE", key, items, seconds)
    }

    pub fn replace_item_scores(
        &self,
        key: &EvaluationKey,
        items: &[ItemScore],
    ) -> Result<(), Error> {
        self.write_item_scores("REPLACE", key, items, 0.0)
    }

    fn write_item_scores(
        &self,
        on_conflict: &str,
        EvaluationKey { trial, recipe, items: hash, scorer, repeat }: &EvaluationKey,
        items: &[ItemScore],
        seconds: f64,
    ) -> Result<(), Error> {
        let database = self.database();
        let transaction = database.unchecked_transaction()?;
        let evaluation: i64 = transaction.query_row(
            "INSERT INTO evaluations VALUES (NULL, ?, ?, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET id = id RETURNING id",
            (trial, recipe, hash, scorer, *repeat as i64, seconds),
            |row| row.get(0),
        )?;
        let insert = format!("INSERT OR {on_conflict} INTO item_scores VALUES (?, ?, ?, ?, ?, ?)");
        for (ItemScore { score, soft, output, is_cut_off }, position) in items.iter().zip(0_i64..) {
            transaction
                .execute(&insert, (evaluation, position, score, soft, output, is_cut_off))?;
        }
        Ok(transaction.commit()?)
    }
}

fn find(database: &Connection, key: TrainingKey, recipe: &str) -> Result<Option<Training>, Error> {
    let found = database.query_row(
        "SELECT id, checkpoint, log FROM trials
         WHERE training = ? AND dataset = ? AND seed = ? AND engine = ? AND keep_order = ?
         ORDER BY EXISTS (SELECT * FROM evaluations WHERE trial = trials.id AND recipe = ?) DESC, id",
        (key.training, key.dataset, key.seed.to_string(), key.engine, key.keep_order, recipe),
        read_training,
    );
    Ok(found.optional()?)
}

fn read_training(row: &rusqlite::Row) -> rusqlite::Result<Training> {
    Ok(Training { id: row.get(0)?, checkpoint: row.get(1)?, log: record(row, 2)? })
}

/// The part of migration 4 that SQL cannot do.
pub(crate) fn rekey(database: &Transaction) -> HookResult {
    let mut query = database.prepare("SELECT fingerprint, recipe FROM recipes")?;
    for recipe in query.query_map([], |row| Ok((row.get(0)?, record(row, 1)?)))? {
        let (fingerprint, recipe): (String, LockedRecipe) = recipe?;
        let update = "UPDATE trials SET training = ? WHERE training = ?";
        database.execute(update, [recipe.training_fingerprint(), fingerprint])?;
    }
    Ok(())
}
