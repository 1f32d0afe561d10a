//! The `rank` protocol: an agent hands in five disjoint groups of the pool, best first, with no
//! training and no feedback. They are frozen by hash, and only then is each one trained.

mod assignment;
mod coverage;
mod judge;
mod table;

pub use assignment::{ASSIGNMENT_FILE, Assignment, METHOD_FILE, visible_files};
pub use coverage::Coverage;
use datapalate_store::RunId;
use datapalate_tasks::{Row, Task};
pub use judge::{Cost, Group, Neighbours, Outcome};
use serde::{Deserialize, Serialize};
use serde_json::json;
pub use table::{as_text, scores_csv};

use crate::optimize::{self, Agent, Settings};
use crate::tools::{Served, Workspace, serve};
use crate::trajectory::{self, Ending, Event};
use crate::{Bench, Dataset, Entrant, Error, Isolation, Lab, Launch, Quota};

const ATTEMPTS: usize = 2;
const MOST_METHOD_BYTES: u64 = 1 << 20;

/// What an agent handed in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Answer {
    assignment: Assignment,
    method: String,
}

/// A selection that has ended, as the store keeps it.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Frozen {
    /// Absent if every attempt failed.
    answer: Option<Answer>,
    attempts: usize,
    faults: Vec<String>,
}

impl Lab {
    /// An entrant for a selection that was made elsewhere, and so not in isolation.
    pub fn ready_made(
        &self,
        name: String,
        assignment: Assignment,
        method: String,
    ) -> Result<Entrant, Error> {
        let frozen =
            Frozen { answer: Some(Answer { assignment, method }), attempts: 0, faults: Vec::new() };
        let definition = json!({"assignment": self.store.put_file(&serde_json::to_vec(&frozen)?)?});
        Ok(Entrant {
            name,
            launch: Launch { isolation: Isolation::None, definition, ..Launch::default() },
        })
    }
}

/// Rows of the pool as the dataset that they train.
pub(crate) fn group<'a>(
    bench: &Bench,
    rows: impl IntoIterator<Item = &'a Row>,
) -> Result<Dataset, Error> {
    bench.checker.dataset(rows.into_iter().map(|row| bench.task.kind.as_chosen(row)).collect())
}

pub(crate) fn carry_out(
    bench: &Bench,
    id: RunId,
    settings: &Settings,
    agent: &dyn Agent,
) -> Result<optimize::Outcome, Error> {
    let (store, ready_made) = (&bench.lab.store, settings.launch.definition["assignment"].as_str());
    let hash = match store.run(id)?.chosen.or(ready_made.map(String::from)) {
        Some(hash) => hash,
        None => store.put_file(&serde_json::to_vec(&select(bench, id, settings, agent)?)?)?,
    };
    store.set_chosen(id, &hash)?;
    let frozen = serde_json::from_slice(&fs_err::read(store.file(&hash)?)?)?;
    judge::judge(bench, id, settings, frozen)
}

fn select(
    bench: &Bench,
    id: RunId,
    settings: &Settings,
    agent: &dyn Agent,
) -> Result<Frozen, Error> {
    let (store, mut faults) = (&bench.lab.store, Vec::new());
    let record = |event: Event| store.put_event(id, &json!(event));
    let (begun, events) = trajectory::last_attempt(store, id)?;
    // An attempt that had ended before an interruption is checked, and not played again.
    let (mut number, mut ended) = (begun.max(1), trajectory::ending(&events));
    if begun == 0 {
        record(Event::Attempt { number })?;
    }
    loop {
        let Served { ending, failure } = match ended.take() {
            Some(ending) => Served { ending, failure: None },
            None => serve(bench, id, settings, agent)?,
        };
        let is_late = ending == Ending::out_of(Quota::Seconds);
        let checked = match &ending {
            Ending::Failed(_) => Err(vec![ending.to_string()]),
            _ if is_late => Err(vec![ending.to_string()]),
            _ => post_check(&bench.task, &Workspace::open(store, id)?)?,
        };
        match (checked, failure) {
            (Ok(answer), _) => {
                return Ok(Frozen { answer: Some(answer), attempts: number, faults });
            }
            // The agent may have failed for that, so the attempt is not held against it.
            (Err(_), Some(ours)) => {
                record(Event::Attempt { number })?;
                return Err(Error::Job(ours));
            }
            (Err(found), None) => {
                faults.extend(found.iter().map(|fault| format!("attempt {number}: {fault}")))
            }
        }
        if number == ATTEMPTS || matches!(ending, Ending::OutOf(_)) {
            return Ok(Frozen { answer: None, attempts: number, faults });
        }
        bench.lab.progress.note(&format!("{id}: {}. The agent starts afresh", faults.join("; ")));
        let workspace = store.workspace(id)?;
        let kept = workspace.with_file_name(format!("attempt-{number}"));
        if !kept.exists() {
            fs_err::rename(&workspace, kept)?;
        }
        number += 1;
        record(Event::Attempt { number })?;
    }
}

/// The agent's answer, or else each of its faults.
pub(crate) fn post_check(
    task: &Task,
    workspace: &Workspace,
) -> Result<Result<Answer, Vec<String>>, Error> {
    let copy = |path| match workspace.snapshot(path) {
        Err(error) if error.is_input() => Ok(Err(vec![error.to_string()])),
        other => other.map(Ok),
    };
    let assignment = copy(ASSIGNMENT_FILE)?.and_then(|copy| {
        Assignment::read(&copy.path, task)
            .map_err(|faults| faults.iter().map(|fault| copy.as_given(fault)).collect())
    });
    let method = match copy(METHOD_FILE)? {
        Ok(copy) if fs_err::metadata(&copy.path)?.len() > MOST_METHOD_BYTES => {
            Err(vec![format!("{METHOD_FILE} has more than 1 MiB; shorten it")])
        }
        Ok(copy) => Some(String::from_utf8_lossy(&fs_err::read(&copy.path)?).trim().to_owned())
            .filter(|method| !method.is_empty())
            .ok_or_else(|| vec![format!("{METHOD_FILE} is empty; say how you chose")]),
        Err(faults) => Err(faults),
    };
    Ok(match (assignment, method) {
        (Ok(assignment), Ok(method)) => Ok(Answer { assignment, method }),
        (assignment, method) => {
            Err(assignment.err().into_iter().chain(method.err()).flatten().collect())
        }
    })
}
