//! A scenario under way: the scripted user, the tools' results and the state check.

use datapalate_data::{Call, Conversation, Message, Role};

use super::environments::{SHOW, State};
use super::rollout::{Act, Game};
use super::scenario::{Scenario, calling};
use crate::ItemScore;

/// The most messages that the assistant may take over one turn, its reply included.
pub const MAX_STEPS: usize = 4;

pub struct Episode<'a> {
    scenario: &'a Scenario,
    pub conversation: Conversation,
    /// The first thing that went wrong.
    pub failure: Option<String>,
    state: State,
    /// What the state must be when this turn ends.
    due: State,
    turn: usize,
    steps: usize,
    /// Of the solution's first message: later ones have a past that differs between models.
    first_log_prob: Option<f64>,
}

impl<'a> Episode<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let tools = scenario.tools.iter().filter_map(|name| scenario.environment.tool(name));
        let mut episode = Self {
            scenario,
            conversation: Conversation { tools: tools.collect(), messages: Vec::new() },
            failure: None,
            state: scenario.state.clone(),
            due: scenario.state.clone(),
            turn: 0,
            steps: 0,
            first_log_prob: None,
        };
        episode.open_turn();
        episode
    }

    pub fn is_solved(&self) -> bool {
        self.failure.is_none() && self.turn == self.scenario.turns.len()
    }

    /// Takes the assistant's message and the calls in it. One without calls ends the turn.
    pub fn step(&mut self, message: Message, calls: &[Call]) {
        let Some(turn) = self.scenario.turns.get(self.turn) else { return };
        self.conversation.messages.push(message);
        self.steps += 1;
        for call in calls {
            // A guess is wrong even if the environment happens to refuse it.
            if turn.calls.is_empty() && call.name != SHOW {
                self.fail("an action where none is due");
            }
            let result = self.scenario.execute(self.turn, &mut self.state, call);
            let result = result.unwrap_or_else(|cause| format!("error: {cause}"));
            self.conversation.messages.push(Message::new(Role::Tool, result));
        }
        if calls.is_empty() {
            if self.state != self.due {
                self.fail("wrong state");
            }
            self.turn += 1;
            self.open_turn();
        } else if self.steps >= MAX_STEPS {
            self.fail("too many steps");
        }
    }

    fn fail(&mut self, cause: &str) {
        self.failure.get_or_insert_with(|| format!("{cause} in turn {}", self.turn + 1));
    }

    fn open_turn(&mut self) {
        let Some(turn) = self.scenario.turns.get(self.turn) else { return };
        self.steps = 0;
        self.conversation.messages.push(Message::new(Role::User, &turn.user));
        for call in &turn.calls {
            // Admission has seen each of these succeed.
            let _ = self.scenario.execute(self.turn, &mut self.due, call);
        }
    }
}

impl Game for Episode<'_> {
    /// What the solution says at this step, or its reply once it has no call left.
    fn due(&self) -> Option<Conversation> {
        let turn = self.scenario.turns.get(self.turn).filter(|_| self.failure.is_none())?;
        let reply = || Message::new(Role::Assistant, &turn.reply);
        let mut conversation = self.conversation.clone();
        conversation.messages.push(turn.calls.get(self.steps).map_or_else(reply, calling));
        Some(conversation)
    }

    fn take(&mut self, text: String, act: Act, due_log_prob: f64) {
        self.first_log_prob.get_or_insert(due_log_prob);
        let message = Message::new(Role::Assistant, text);
        match act {
            Act::Calls(calls) => self.step(message, &calls),
            Act::Reply => self.step(message, &[]),
            Act::Broken => {
                self.conversation.messages.push(message);
                self.fail("neither a call nor a reply");
            }
        }
    }

    fn score(&self) -> ItemScore {
        let messages = &self.conversation.messages;
        let last = messages.iter().rposition(|message| message.role == Role::Assistant);
        let line = |Message { role, content, .. }: &Message| {
            format!("{}: {content}", format!("{role:?}").to_lowercase())
        };
        let lines = messages.iter().take(last.map_or(0, |last| last + 1)).map(line);
        let verdict = self.failure.as_ref().map(|cause| format!("failed: {cause}"));
        ItemScore {
            score: if self.is_solved() { 100.0 } else { 0.0 },
            soft: self.first_log_prob.unwrap_or_default(),
            output: lines.chain(verdict).collect::<Vec<_>>().join("\n"),
            is_cut_off: false,
        }
    }
}
