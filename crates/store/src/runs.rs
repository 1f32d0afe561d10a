//! Studies, their runs, and what each run's agent has spent.

use std::fmt;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::str::FromStr;

use datapalate_records::{Feedback, Forecast, Outcome, Settings, Submission, TrialId};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::json::{Json, record};
use crate::{Error, Store};

macro_rules! id {
    ($name:ident, $prefix:literal) => {
        #[doc = concat!("Written `", $prefix, "-7`.")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name(pub(crate) i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}-{}", $prefix, self.0)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                let number = text.strip_prefix(concat!($prefix, "-")).and_then(|n| n.parse().ok());
                number.map(Self).ok_or_else(|| Error::Unknown(format!("{} `{text}`", $prefix)))
            }
        }
    };
}
id!(RunId, "run");
id!(StudyId, "study");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Recorded, and not yet started.
    Pending,
    Running,
    /// Started, but its process has gone.
    Interrupted,
    Finished,
    /// Stopped by a failure. It has no score, and can be resumed.
    Unscored,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub study: StudyId,
    pub created: String,
    pub settings: Settings,
    pub status: Status,
    /// Why it is unscored.
    pub cause: Option<String>,
    /// The dataset that the agent handed in.
    pub submitted: Option<String>,
    /// The file of rows that the agent flagged.
    pub diagnosis: Option<String>,
    /// The dataset to score, once the agent has ended.
    pub chosen: Option<String>,
    pub outcome: Option<Outcome>,
}

/// The right to work on a run. The system releases it when the process ends, however that happens.
pub struct Claim {
    _lock: File,
}

impl Store {
    /// Records one pending run for each entry, all or none.
    pub fn put_study(&self, settings: &[Settings]) -> Result<StudyId, Error> {
        let database = self.database();
        let transaction = database.unchecked_transaction()?;
        let now = format!("{:.0}", jiff::Timestamp::now());
        transaction.execute("INSERT INTO studies VALUES (NULL, ?)", [now])?;
        let study = transaction.last_insert_rowid();
        for run in settings {
            let insert = "INSERT INTO runs (study, settings, status) VALUES (?, ?, 'pending')";
            transaction.execute(insert, params![study, Json(run)])?;
        }
        transaction.commit()?;
        Ok(StudyId(study))
    }

    pub fn runs(&self) -> Result<Vec<Run>, Error> {
        self.runs_where("?", 1)
    }

    pub fn run(&self, id: RunId) -> Result<Run, Error> {
        self.runs_where("runs.id = ?", id.0)?.pop().ok_or_else(|| Error::Unknown(id.to_string()))
    }

    /// A study's runs, or the one run.
    pub fn named(&self, id: &str) -> Result<Vec<Run>, Error> {
        match id.parse() {
            Ok(study) => self.study(study),
            Err(_) => Ok(vec![self.run(id.parse()?)?]),
        }
    }

    /// The runs of all the ids, each once.
    pub fn all_named(&self, ids: &[impl AsRef<str>]) -> Result<Vec<Run>, Error> {
        let mut runs: Vec<Run> = Vec::new();
        for id in ids {
            let mut more = self.named(id.as_ref())?;
            more.retain(|run| runs.iter().all(|known| known.id != run.id));
            runs.append(&mut more);
        }
        Ok(runs)
    }

    pub fn study(&self, id: StudyId) -> Result<Vec<Run>, Error> {
        let runs = self.runs_where("study = ?", id.0)?;
        if runs.is_empty() { Err(Error::Unknown(id.to_string())) } else { Ok(runs) }
    }

    fn runs_where(&self, condition: &str, value: i64) -> Result<Vec<Run>, Error> {
        let database = self.database();
        let mut query = database.prepare(&format!(
            "SELECT runs.id, study, created, settings, status, cause, submitted, diagnosis, chosen, result
             FROM runs JOIN studies ON studies.id = study WHERE {condition} ORDER BY runs.id"
        ))?;
        let runs = query.query_map([value], |row| {
            let id = RunId(row.get(0)?);
            let status = match row.get_ref(4)?.as_str()? {
                "pending" => Status::Pending,
                "finished" => Status::Finished,
                "unscored" => Status::Unscored,
                _ if self.is_claimed(id) => Status::Running,
                _ => Status::Interrupted,
            };
            Ok(Run {
                id,
                study: StudyId(row.get(1)?),
                created: row.get(2)?,
                settings: record(row, 3)?,
                status,
                cause: row.get(5)?,
                submitted: row.get(6)?,
                diagnosis: row.get(7)?,
                chosen: row.get(8)?,
                outcome: record(row, 9)?,
            })
        })?;
        Ok(runs.collect::<Result<_, _>>()?)
    }

    pub fn run_folder(&self, id: RunId) -> PathBuf {
        self.folder.join("runs").join(id.to_string())
    }

    /// The folder in which the run's agent works.
    pub fn workspace(&self, id: RunId) -> Result<PathBuf, Error> {
        self.place(self.run_folder(id).join("workspace"))
    }

    fn is_claimed(&self, id: RunId) -> bool {
        let lock = File::open(self.run_folder(id).join("lock"));
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Starts or takes up a run, and refunds what an earlier process reserved and did not finish.
    pub fn claim(&self, id: RunId) -> Result<Claim, Error> {
        if self.is_claimed(id) {
            return Err(Error::Busy(id));
        }
        let lock = File::from(fs_err::File::create(self.place(self.run_folder(id))?.join("lock"))?);
        // Waits out a process that is only looking.
        lock.lock()?;
        let start =
            "UPDATE runs SET status = 'running', cause = NULL WHERE id = ? AND result IS NULL";
        self.database().execute(start, [id.0])?;
        self.refund(id)?;
        self.database().execute("DELETE FROM charges WHERE run = ? AND NOT settled", [id.0])?;
        Ok(Claim { _lock: lock })
    }

    pub fn submissions(&self, run: RunId) -> Result<Vec<Submission>, Error> {
        let database = self.database();
        let mut query = database.prepare(
            "SELECT dataset, rows, feedback, forecast FROM submissions WHERE run = ? ORDER BY id",
        )?;
        let submissions = query.query_map([run.0], |row| {
            let rows = row.get::<_, u32>(1)? as usize;
            Ok(Submission {
                dataset: row.get(0)?,
                rows,
                feedback: record(row, 2)?,
                forecast: record(row, 3)?,
            })
        })?;
        Ok(submissions.collect::<Result<_, _>>()?)
    }

    /// Reserves a trial and its rows, if both are left. One statement checks and spends.
    pub fn reserve(
        &self,
        run: RunId,
        dataset: &str,
        rows: usize,
        most_trials: usize,
        most_rows: Option<usize>,
    ) -> Result<bool, Error> {
        let reserved = self.database().execute(
            "INSERT INTO submissions (run, dataset, rows) SELECT ?1, ?2, ?3
             WHERE (SELECT count(*) < ?4 AND (?5 IS NULL OR total(rows) + ?3 <= ?5)
                    FROM submissions WHERE run = ?1)",
            params![
                run.0,
                dataset,
                rows as i64,
                most_trials as i64,
                most_rows.map(|most| most as i64)
            ],
        )?;
        Ok(reserved == 1)
    }

    pub fn settle(
        &self,
        run: RunId,
        dataset: &str,
        trial: TrialId,
        feedback: &Feedback,
    ) -> Result<(), Error> {
        let settle = "UPDATE submissions SET trial = ?, feedback = ? WHERE run = ? AND dataset = ?";
        self.database().execute(settle, params![trial, Json(feedback), run.0, dataset])?;
        Ok(())
    }

    /// Gives back what is reserved and not settled.
    pub fn refund(&self, run: RunId) -> Result<(), Error> {
        self.database()
            .execute("DELETE FROM submissions WHERE run = ? AND trial IS NULL", [run.0])?;
        Ok(())
    }

    /// Gives back one dataset's reservation.
    pub fn refund_dataset(&self, run: RunId, dataset: &str) -> Result<(), Error> {
        let refund = "DELETE FROM submissions WHERE run = ? AND dataset = ? AND trial IS NULL";
        self.database().execute(refund, params![run.0, dataset])?;
        Ok(())
    }

    /// Has no effect once the dataset is trained.
    pub fn set_forecast(
        &self,
        run: RunId,
        dataset: &str,
        forecast: &Forecast,
    ) -> Result<(), Error> {
        let set =
            "UPDATE submissions SET forecast = ? WHERE run = ? AND dataset = ? AND trial IS NULL";
        self.database().execute(set, params![Json(forecast), run.0, dataset])?;
        Ok(())
    }

    pub fn set_submitted(&self, run: RunId, dataset: &str) -> Result<(), Error> {
        self.update(run, "submitted = ?", &dataset)
    }

    pub fn set_diagnosis(&self, run: RunId, file: &str) -> Result<(), Error> {
        self.update(run, "diagnosis = ?", &file)
    }

    pub fn set_chosen(&self, run: RunId, dataset: &str) -> Result<(), Error> {
        self.update(run, "chosen = ?", &dataset)
    }

    pub fn set_settings(&self, run: RunId, settings: &Settings) -> Result<(), Error> {
        self.update(run, "settings = ?", &Json(settings))
    }

    pub fn set_finished(&self, run: RunId, outcome: &Outcome) -> Result<(), Error> {
        self.update(run, "status = 'finished', result = ?", &Json(outcome))
    }

    pub fn set_unscored(&self, run: RunId, cause: &str) -> Result<(), Error> {
        self.update(run, "status = 'unscored', cause = ?", &cause)
    }

    fn update(
        &self,
        run: RunId,
        assignment: &str,
        value: &dyn rusqlite::ToSql,
    ) -> Result<(), Error> {
        self.database().execute(
            &format!("UPDATE runs SET {assignment} WHERE id = ?"),
            params![value, run.0],
        )?;
        Ok(())
    }
}
