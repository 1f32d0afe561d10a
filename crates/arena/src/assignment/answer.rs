//! The two files that an agent hands in under `rank`.

use datapalate_records::Error;
use datapalate_tasks::Task;
use serde::{Deserialize, Serialize};

use super::{ASSIGNMENT_FILE, Assignment, METHOD_FILE};
use crate::workspace::Workspace;

const MOST_METHOD_BYTES: u64 = 1 << 20;

/// What an agent handed in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub assignment: Assignment,
    pub method: String,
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
