//! Harbor's Agent Trajectory Interchange Format: one document is one conversation.

use super::messages::{CALLS, REASONING, Reader};
use super::{Layout, keys, masks, tools};
use crate::columns::Columns;
use crate::field::Field;
use crate::{Body, Problem, Role};

pub(super) fn recognises(columns: Columns) -> bool {
    columns
        .column("schema_version")
        .is_some_and(|version| version.value.as_str().is_some_and(|v| v.starts_with("ATIF")))
}

pub(super) fn read(columns: Columns) -> Result<(Layout, Body), Problem> {
    let version = columns.require("schema_version")?;
    if !version.text()?.starts_with("ATIF-v1.") {
        return Err(version.expected("a version from ATIF-v1.0 on, and before ATIF-v2"));
    }
    let tools =
        columns.at_path("agent.tool_definitions").inspect(|field| columns.note_taken(field));
    let mut reader = Reader::new(columns, tools::read_all(columns, tools)?);
    let steps = columns
        .take("steps")
        .ok_or_else(|| Problem::in_field("steps", "missing; add it"))?
        .decoded()?;
    if steps.is_empty() {
        return Err(steps.problem("expected at least one step; leave this trajectory out"));
    }
    for step in steps.items("a list of steps")? {
        read_step(columns, &mut reader, &step)?;
    }
    Ok((Layout::Atif, reader.finish()?.1.into()))
}

fn read_step(columns: Columns, reader: &mut Reader, step: &Field) -> Result<(), Problem> {
    let source = step.require(&["source"])?;
    let role = match &*source.text()?.to_lowercase() {
        "system" => Role::System,
        "user" => Role::User,
        "agent" => Role::Assistant,
        _ => return Err(source.expected("system, user or agent")),
    };
    let read = [&["source", "message", "observation"][..], &masks::KEYS].concat();
    keys::refuse_unknown(columns, step, &[&REASONING, &CALLS], &read)?;
    reader.push(role, Some(step.require(&["message"])?), step)?;

    // An agent that acts through plain text, as Terminus does, sees the outcome as the user's turn.
    let has_calls = step.get(&["tool_calls"]).is_some_and(|calls| !calls.is_empty());
    let observer = if has_calls { Role::Tool } else { Role::User };
    let Some(observation) = step.get(&["observation"]) else { return Ok(()) };
    for result in observation.require(&["results"])?.items("a list of results")? {
        keys::refuse_unknown(columns, &result, &[], &["content"])?;
        // A result without content only points to a subagent's trajectory.
        if let Some(content) = result.get(&["content"]) {
            reader.push(observer, Some(content), &result)?;
        }
    }
    Ok(())
}
