//! An evaluation item: an environment's first state, and what the scripted user says.

use datapalate_data::{Body, Call, Conversation, Message, Role};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::environments::{Environment, State};
use super::episode::{Episode, MAX_STEPS};

const MAX_TURNS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub environment: Environment,
    pub state: State,
    /// The names of the tools on offer at the start.
    pub tools: Vec<String>,
    pub turns: Vec<Turn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Turn {
    pub user: String,
    /// Tools that work from this turn on. Only the user's words tell the model of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unlocks: Vec<String>,
    /// Calls that lead to the state which is due at the end of the turn.
    #[serde(default)]
    pub calls: Vec<Call>,
    /// A good closing reply. Its words are not scored.
    pub reply: String,
}

impl Scenario {
    /// Reads an item, and makes sure that its own calls solve it.
    pub fn read(item: &Map<String, Value>) -> Result<Self, String> {
        let scenario: Self =
            serde_json::from_value(item.clone().into()).map_err(|error| error.to_string())?;
        scenario.fault().map_or(Ok(scenario), Err)
    }

    pub fn body(&self) -> Body {
        match serde_json::json!(self) {
            Value::Object(item) => Body::Item(item),
            _ => unreachable!("a struct is written as an object"),
        }
    }

    pub fn fault(&self) -> Option<String> {
        let Self { environment, tools, turns, .. } = self;
        if !(1..=MAX_TURNS).contains(&turns.len()) {
            return Some(format!("expected 1 to {MAX_TURNS} turns, found {}", turns.len()));
        }
        let mut named = tools.iter().chain(turns.iter().flat_map(|turn| &turn.unlocks));
        if let Some(unknown) = named.find(|name| environment.tool(name).is_none()) {
            let known = environment.actions().join(", ");
            return Some(format!("there is no tool `{unknown:.40}`; use {known} or show"));
        }
        let (mut state, mut changes) = (self.state.clone(), false);
        for (at, turn) in turns.iter().enumerate() {
            let fault = |fault: &str| Some(format!("turn {}: {fault}", at + 1));
            if turn.user.trim().is_empty() || turn.reply.trim().is_empty() {
                return fault("`user` or `reply` is blank; write both");
            }
            if turn.calls.len() >= MAX_STEPS {
                return fault(&format!("at most {} calls fit a turn; split it", MAX_STEPS - 1));
            }
            for call in &turn.calls {
                if let Err(cause) = self.execute(at, &mut state, call) {
                    return fault(&format!("its call of `{:.40}` fails: {cause}", call.name));
                }
            }
            changes |= state != self.state;
        }
        (!changes).then(|| "no turn changes the state, so doing nothing would pass".into())
    }

    /// Runs a call with the tools that are on offer in a turn.
    pub(super) fn execute(
        &self,
        turn: usize,
        state: &mut State,
        call: &Call,
    ) -> Result<String, String> {
        let unlocked = self.turns[..=turn].iter().flat_map(|turn| &turn.unlocks);
        if !self.tools.iter().chain(unlocked).any(|name| *name == call.name) {
            return Err(super::environments::NO_SUCH_TOOL.into());
        }
        self.environment.execute(state, call)
    }

    /// The trajectory that makes the scenario's own calls, and no others.
    pub fn solution(&self) -> Conversation {
        self.play(|turn| self.turns[turn].messages()).conversation
    }

    /// Plays every turn with the assistant's messages for it, whatever becomes of the state.
    pub fn play(&self, mut assistant: impl FnMut(usize) -> Vec<Message>) -> Episode<'_> {
        let mut episode = Episode::new(self);
        for turn in 0..self.turns.len() {
            for message in assistant(turn) {
                let calls = message.calls.clone();
                episode.step(message, &calls);
            }
        }
        episode
    }
}

impl Turn {
    /// One assistant message for each call, and then the reply.
    pub fn messages(&self) -> Vec<Message> {
        let reply = Message::new(Role::Assistant, &self.reply);
        self.calls.iter().map(calling).chain([reply]).collect()
    }
}

pub(super) fn calling(call: &Call) -> Message {
    Message { calls: vec![call.clone()], ..Message::new(Role::Assistant, "") }
}
