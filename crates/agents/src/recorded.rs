//! Starts the agent that a run was recorded with.

use datapalate_arena::{Agent, Tools};
use datapalate_records::{Error, Isolation};
use serde::Deserialize;

use crate::specs::Definition;
use crate::{outside, selectors};

pub struct Recorded;

impl Agent for Recorded {
    fn play(&self, tools: &mut Tools) -> Result<(), Error> {
        if tools.launch().isolation == Isolation::BuiltIn {
            let name = &tools.settings().agent;
            let selector = selectors(tools.spec()).find(|selector| selector.name == name);
            let selector = selector.ok_or_else(|| {
                Error::Input(format!("no built-in agent `{name}` can play this task"))
            })?;
            return (selector.select)(&tools.view())?.hand_in(tools, selector.method);
        }
        if tools.launch().definition.is_null() {
            return Err(Error::Input(
                "a program played this run through the library; start that program again".into(),
            ));
        }
        let definition = Definition::deserialize(&tools.launch().definition)?;
        definition.withhold_keys()?;
        let recorded = &tools.launch().program_sha256;
        if recorded.is_some() && *recorded != definition.program_sha256() {
            return Err(Error::Input(
                "the agent's program, or a file or variable that it gets, has changed since this run \
                 was recorded. Restore it and resume, or start a new run"
                    .into(),
            ));
        }
        match definition {
            Definition::Program(program) => program.play(tools),
            Definition::Api(api) => api.play(tools),
            Definition::Attached { .. } => outside::attach::play(tools),
        }
    }
}
