//! Agents: the built-in ones, programs in a sandbox, and our own loop over a model's API. All are
//! clients of the lab's tools, and none sees a label or an evaluation item.

mod api;
mod entrants;
mod file;
mod keys;
mod negatives;
mod outside;
mod price;
mod questions;
mod rankers;
mod rules;
mod selector;
mod setback;
mod tool_rules;

use datapalate_lab::calibrate::Baseline;
use datapalate_lab::optimize::{Agent, Tools};
use datapalate_lab::{Error, Isolation};
use datapalate_tasks::{Protocol, Spec};
use entrants::Definition;
pub use entrants::{Options, entrants};
pub use outside::{Request, socket_of};
pub use price::Price;
pub use rankers::{RANKERS, Ranker};
pub use selector::{RANDOM, RULES, Selector};
use selector::{Select, Selection};
use serde::Deserialize;

/// The built-in agents of the `optimize` protocol.
pub const AGENTS: [Selector; 8] = [
    RANDOM,
    RULES,
    negatives::BM25,
    negatives::DENSE,
    negatives::DENSE_MARGIN,
    questions::GENERIC,
    questions::GAPS,
    questions::HELPER,
];
/// What `calibrate` sets between random and the expert, where it suits the task.
pub const BASELINES: [&dyn Baseline; 12] = [
    &RULES,
    &negatives::BM25,
    &negatives::DENSE,
    &negatives::DENSE_MARGIN,
    &questions::GENERIC,
    &questions::GAPS,
    &questions::HELPER,
    &rankers::LENGTH,
    &rankers::HIGH_LOSS,
    &rankers::LOW_LOSS,
    &rankers::CUES,
    &rankers::COVERAGE,
];

/// The built-in agents that can play this task.
fn suiting(spec: &Spec) -> Vec<&'static str> {
    match spec.protocol {
        Protocol::Optimize => {
            AGENTS.iter().filter(|own| own.plays(&spec.kind)).map(|own| own.name).collect()
        }
        Protocol::Rank => {
            RANKERS.iter().filter(|own| own.plays(&spec.kind)).map(|own| own.name).collect()
        }
    }
}

fn is_built_in(name: &str) -> bool {
    AGENTS.iter().any(|own| own.name == name) || RANKERS.iter().any(|own| own.name == name)
}

fn unknown(name: &str, tasks: &[&Spec]) -> Error {
    let built_in =
        tasks.first().map_or_else(|| AGENTS.map(|own| own.name).to_vec(), |spec| suiting(spec));
    Error::Input(format!(
        "there is no agent `{name}`; the agents are {}, cmd:PROGRAM, api:PROVIDER/MODEL, claude-code, \
         codex, gemini, mcp, or an agent file",
        built_in.join(", ")
    ))
}

/// A built-in agent.
pub fn agent_named(name: &str) -> Result<Box<dyn Agent>, Error> {
    match is_built_in(name) {
        true => Ok(Box::new(BuiltIn(name.into()))),
        false => Err(unknown(name, &[])),
    }
}

struct BuiltIn(String);

impl Agent for BuiltIn {
    fn play(&self, tools: &mut Tools) -> Result<(), Error> {
        let (selector, ranker) = (
            AGENTS.iter().find(|own| own.name == self.0),
            RANKERS.iter().find(|own| own.name == self.0),
        );
        match (tools.protocol(), selector, ranker) {
            (Protocol::Optimize, Some(selector), _) => selector.play(tools),
            (Protocol::Rank, _, Some(ranker)) => ranker.play(tools),
            _ => Err(Error::Input(format!("the agent `{}` cannot play this protocol", self.0))),
        }
    }
}

/// Whichever agent a run was recorded with.
pub struct Recorded;

impl Agent for Recorded {
    fn play(&self, tools: &mut Tools) -> Result<(), Error> {
        if tools.launch().isolation == Isolation::BuiltIn {
            return agent_named(&tools.settings().agent)?.play(tools);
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
            Definition::Attached {} => outside::attach::play(tools),
        }
    }
}
