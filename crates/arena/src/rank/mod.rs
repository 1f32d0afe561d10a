//! The `rank` protocol: an agent hands in five disjoint groups of the pool, best first, with no
//! training and no feedback. They are frozen by hash, and only then is each one trained.

mod coverage;
mod judge;

use datapalate_records::trajectory::{Ending, Event};
use datapalate_records::{AgentSpec, Error, Isolation, Launch, Outcome, Quota, Settings};
use datapalate_store::{RunId, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::assignment::Assignment;
use crate::assignment::answer::{Answer, post_check};
use crate::tools::{Served, serve};
use crate::workspace::Workspace;
use crate::{Agent, Arena, recorder};

const ATTEMPTS: usize = 2;

/// A selection that has ended, as the store keeps it.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Frozen {
    /// Absent if every attempt failed.
    answer: Option<Answer>,
    attempts: usize,
    faults: Vec<String>,
}

/// An agent for a selection that was made elsewhere, and so not in isolation.
pub fn ready_made(
    store: &Store,
    name: String,
    assignment: Assignment,
    method: String,
) -> Result<AgentSpec, Error> {
    let frozen =
        Frozen { answer: Some(Answer { assignment, method }), attempts: 0, faults: Vec::new() };
    let definition = json!({"assignment": store.put_file(&serde_json::to_vec(&frozen)?)?});
    Ok(AgentSpec {
        name,
        launch: Launch { isolation: Isolation::None, definition, ..Launch::default() },
    })
}

pub fn outcome(
    arena: &Arena,
    id: RunId,
    settings: &Settings,
    agent: &dyn Agent,
) -> Result<Outcome, Error> {
    let (store, ready_made) =
        (&arena.bench.lab.store, settings.launch.definition["assignment"].as_str());
    let hash = match store.run(id)?.chosen.or(ready_made.map(String::from)) {
        Some(hash) => hash,
        None => store.put_file(&serde_json::to_vec(&select(arena, id, settings, agent)?)?)?,
    };
    store.set_chosen(id, &hash)?;
    let frozen = serde_json::from_slice(&fs_err::read(store.file(&hash)?)?)?;
    judge::judge(arena, id, settings, frozen)
}

fn select(
    arena: &Arena,
    id: RunId,
    settings: &Settings,
    agent: &dyn Agent,
) -> Result<Frozen, Error> {
    let (store, mut faults) = (&arena.bench.lab.store, Vec::new());
    let record = |event: Event| store.put_event(id, &event);
    let (begun, events) = recorder::last_attempt(store, id)?;
    // An attempt that had ended before an interruption is checked, and not played again.
    let (mut number, mut ended) = (begun.max(1), recorder::ending(&events));
    if begun == 0 {
        record(Event::Attempt { number })?;
    }
    loop {
        let Served { ending, failure } = match ended.take() {
            Some(ending) => Served { ending, failure: None },
            None => serve(arena, id, settings, agent)?,
        };
        let is_late = ending == Ending::out_of(Quota::Seconds);
        let checked = match &ending {
            Ending::Failed(_) => Err(vec![ending.to_string()]),
            _ if is_late => Err(vec![ending.to_string()]),
            _ => post_check(&arena.bench.task, &Workspace::open(store, id)?)?,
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
        arena
            .bench
            .lab
            .progress
            .note(&format!("{id}: {}. The agent starts afresh", faults.join("; ")));
        let workspace = store.workspace(id)?;
        let kept = workspace.with_file_name(format!("attempt-{number}"));
        if !kept.exists() {
            fs_err::rename(&workspace, kept)?;
        }
        number += 1;
        record(Event::Attempt { number })?;
    }
}
