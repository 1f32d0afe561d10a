//! Reads the user's files, and sets aside the rows that do not suit the task.
//!
//! A row that cannot be read stops everything. One that is read well but does not suit, such as a
//! call to a tool that is not listed, is in most real data sets, and is kept apart with its cause.

use std::collections::BTreeSet;

use datapalate_data::{ColumnMap, Problem};
use datapalate_records::Error;
use datapalate_tasks::check::left_out;
use datapalate_tasks::checker::Length;
use datapalate_tasks::{Kind, Problems, Reading, Requests, Role, Row, normalised};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::Source;
use crate::fit::Fit;

/// With more than this share left out, the task would no longer be about the user's data.
const MOST_LEFT_OUT: f64 = 0.2;

/// An admitted row, with what splitting needs to know of it.
pub struct Candidate {
    pub row: Row,
    pub read: datapalate_data::Row,
    /// Its request, normalised: rows with an equal one are duplicates.
    pub request: String,
}

#[derive(Serialize)]
pub struct LeftOut {
    role: &'static str,
    #[serde(flatten)]
    problem: Problem,
    row: Map<String, Value>,
}

#[derive(Default)]
pub struct Intake {
    pub sources: Vec<Source>,
    pub left_out: Vec<LeftOut>,
}

impl Intake {
    pub fn read(
        &mut self,
        kind: &dyn Kind,
        role: &'static str,
        sources: &[String],
        map: &ColumnMap,
    ) -> Result<Vec<Candidate>, Error> {
        let (mut candidates, mut unreadable) = (Vec::new(), Problems::default());
        for source in sources {
            let mut found = Source::new(role, source);
            for reading in Reading::all(
                kind,
                if role == "pool" { Role::Pool } else { Role::Item },
                source,
                map,
            )? {
                let Ok(reading) = reading.map_err(|problem| unreadable.push(problem)) else {
                    continue;
                };
                if reading.count_if_left_out(&mut found.left_out) {
                    continue;
                }
                let Reading { read, row } = reading;
                *found.layouts.entry(read.layout.to_string()).or_default() += 1;
                found.unused_columns.extend(read.unused.iter().cloned());
                match row {
                    Ok(row) => candidates.push(Candidate { request: String::new(), row, read }),
                    Err(problem) => self.left_out.push(LeftOut { role, problem, row: read.fields }),
                }
            }
            if let Some(all) = left_out(&found.left_out).next().filter(|_| found.layouts.is_empty())
            {
                unreadable.push(Problem::in_file(source, format!("no row has a label ({all}); give a file with labels, such as a validation set")));
            }
            self.sources.push(found);
        }
        unreadable.into_result()?;
        self.refuse_too_many(role, candidates.len())?;
        let requests = Requests::among(kind, candidates.iter().map(|candidate| &candidate.row));
        for candidate in &mut candidates {
            candidate.request = normalised(&requests.of(&candidate.row));
        }
        Ok(candidates)
    }

    /// Keeps the candidates for which `suits` gives a length, and no cause against.
    pub fn keep(
        &mut self,
        role: &'static str,
        candidates: Vec<Candidate>,
        fit: &mut Fit,
        suits: impl Fn(&Row) -> Result<Length, String> + Sync,
    ) -> Result<Vec<Candidate>, Error> {
        let verdicts: Vec<_> =
            candidates.par_iter().map(|candidate| suits(&candidate.row)).collect();
        let mut kept = Vec::new();
        for (candidate, verdict) in candidates.into_iter().zip(verdicts) {
            match (verdict, candidate) {
                (Ok(length), candidate) => {
                    fit.note(length, |problem| {
                        problem.at(&candidate.read.file, candidate.read.line)
                    });
                    kept.push(candidate);
                }
                (Err(cause), Candidate { read, .. }) => {
                    let problem = Problem::new(cause).at(&read.file, read.line);
                    self.left_out.push(LeftOut { role, problem, row: read.fields });
                }
            }
        }
        self.refuse_too_many(role, kept.len())?;
        Ok(kept)
    }

    /// A row of a file that is both the pool and the items counts once.
    pub fn rows_left_out(&self) -> usize {
        let place = |row: &LeftOut| (row.problem.file.clone(), row.problem.line);
        let (pool, items): (Vec<_>, Vec<_>) =
            self.left_out.iter().partition(|row| row.role == "pool");
        let of_pool = BTreeSet::from_iter(pool.iter().copied().map(place));
        pool.len() + items.into_iter().filter(|row| !of_pool.contains(&place(row))).count()
    }

    pub fn leave_out(&mut self, role: &'static str, problem: Problem) {
        self.left_out.push(LeftOut { role, problem, row: Map::new() });
    }

    fn refuse_too_many(&self, role: &str, kept: usize) -> Result<(), Error> {
        let mut problems = Problems::default();
        self.left_out
            .iter()
            .filter(|row| row.role == role)
            .for_each(|row| problems.push(row.problem.clone()));
        let all = problems.count + kept;
        if problems.count as f64 > MOST_LEFT_OUT * all as f64 {
            let count = problems.count;
            return Err(Error::Input(format!(
                "{count} of the {all} rows of --{role} do not suit the task: {problems}"
            )));
        }
        Ok(())
    }
}
