//! Scores a model against a recording: at each of the assistant's messages that is not
//! masked it sees the recorded past, and must make the recorded calls.

use datapalate_data::Conversation;

use super::rollout::{Act, Game};
use crate::ItemScore;
use crate::kinds::tool_calls::ToolRow;

pub struct Replay<'a> {
    recording: &'a Conversation,
    /// How many of its messages are past.
    done: usize,
    /// For each step at which the recording or the model calls, whether they agree. Steps at which
    /// both only speak are left out, or a model that never calls would get most of the score.
    verdicts: Vec<bool>,
    log_prob: f64,
    lines: Vec<String>,
}

impl<'a> Replay<'a> {
    pub fn new(recording: &'a Conversation) -> Self {
        Self { recording, done: 0, verdicts: Vec::new(), log_prob: 0.0, lines: Vec::new() }
    }

    fn next(&self) -> Option<usize> {
        let messages = &self.recording.messages;
        (self.done..messages.len()).find(|at| messages[*at].is_trained())
    }
}

impl Game for Replay<'_> {
    fn due(&self) -> Option<Conversation> {
        let messages = self.recording.messages[..=self.next()?].to_vec();
        Some(Conversation { tools: self.recording.tools.clone(), messages })
    }

    fn take(&mut self, text: String, act: Act, due_log_prob: f64) {
        let Some(at) = self.next() else { return };
        let (tools, calls) = (self.recording.tools.clone(), &self.recording.messages[at].calls);
        let verdict = match act {
            Act::Reply if calls.is_empty() => None,
            Act::Calls(made) => {
                Some(ToolRow { tools, calls: calls.clone(), ..ToolRow::default() }.accepts(&made))
            }
            Act::Reply | Act::Broken => Some(false),
        };
        let mark = if verdict == Some(false) { "wrong" } else { "right" };
        self.lines.push(format!("message {}, {mark}: {text}", at + 1));
        self.verdicts.extend(verdict);
        self.log_prob += due_log_prob;
        self.done = at + 1;
    }

    fn score(&self) -> ItemScore {
        let right = self.verdicts.iter().filter(|verdict| **verdict).count();
        ItemScore {
            score: match self.verdicts.len() {
                0 => 100.0,
                steps => 100.0 * right as f64 / steps as f64,
            },
            soft: self.log_prob,
            output: self.lines.join("\n"),
            is_cut_off: false,
        }
    }
}
