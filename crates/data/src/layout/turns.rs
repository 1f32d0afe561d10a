//! Puts a conversation together from turns, and from the pieces in which logs write one.

use super::calls::Identified;
use super::masks::WITHIN_A_TURN;
use crate::{Conversation, Message, Problem, Role, Tool};

/// An assistant's turn, or a piece of one.
#[derive(Default)]
pub(super) struct Reply {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<Identified>,
    /// The path of the mark that masks it.
    pub mask: Option<String>,
}

#[derive(Default)]
pub(super) struct Turns {
    conversation: Conversation,
    /// The ids of the last assistant turn's calls.
    call_ids: Vec<String>,
    /// For each result since that turn, which of its calls it answers.
    answered: Vec<Option<usize>>,
    /// Whether the last assistant turn is reasoning that was written ahead of its reply.
    is_thinking: bool,
    last_mask: Option<String>,
}

impl Turns {
    pub fn tools(&self) -> &[Tool] {
        &self.conversation.tools
    }

    pub fn last_role(&self) -> Option<Role> {
        self.conversation.messages.last().map(|message| message.role)
    }

    pub fn has(&self, role: Role) -> bool {
        self.conversation.messages.iter().any(|message| message.role == role)
    }

    /// Whether the last message is the user's, and has nothing in it.
    pub fn ends_in_silence(&self) -> bool {
        let last = self.conversation.messages.last();
        last.is_some_and(|turn| turn.role == Role::User && turn.content.trim().is_empty())
    }

    pub fn follows_calls(&self) -> bool {
        let mut earlier = self.conversation.messages.iter().rev();
        earlier.find(|turn| turn.role != Role::Tool).is_some_and(|turn| !turn.calls.is_empty())
    }

    pub fn offering(tools: Vec<Tool>) -> Self {
        Self { conversation: Conversation { tools, messages: Vec::new() }, ..Self::default() }
    }

    pub fn add_tools(&mut self, mut tools: Vec<Tool>) {
        tools.retain(|tool| self.tools().iter().all(|known| known.name != tool.name));
        self.conversation.tools.extend(tools);
    }

    pub fn clear(&mut self) {
        self.conversation.messages.clear();
    }

    pub fn push(&mut self, role: Role, text: String) {
        self.conversation.messages.push(Message::new(role, text));
    }

    /// Starts a turn, unless its reasoning has.
    pub fn push_reply(&mut self, reply: Reply) -> Result<(), Problem> {
        if !(self.is_thinking && self.last_role() == Some(Role::Assistant)) {
            self.start_turn();
        }
        self.add_to_turn(reply)
    }

    /// Adds reasoning that is written ahead of its reply or calls.
    pub fn push_thought(&mut self, thought: Reply) -> Result<(), Problem> {
        let reasoning = thought.reasoning.trim().to_owned();
        if reasoning.is_empty() && thought.calls.is_empty() {
            return Ok(());
        }
        // Between parallel calls it is part of their turn, and after a reply it starts another.
        match self.follows_calls() {
            true => self.add_to_turn(Reply { reasoning, ..thought })?,
            false => self.push_reply(Reply { reasoning, ..thought })?,
        }
        self.is_thinking = !self.follows_calls();
        Ok(())
    }

    /// Calls that are written apart from any message belong to the turn that is under way.
    pub fn add_to_turn(&mut self, piece: Reply) -> Result<(), Problem> {
        if self.last_role() != Some(Role::Assistant) {
            self.start_turn();
        }
        let Reply { text, reasoning, calls, mask } = piece;
        let Some(turn) = self.conversation.messages.last_mut() else { return Ok(()) };
        let has_replied = !turn.content.is_empty() || !turn.calls.is_empty();
        if turn.masked != mask.is_some() && (has_replied || turn.masked) {
            let path = mask.or(self.last_mask.take()).unwrap_or_default();
            let message = format!("{WITHIN_A_TURN}; mark all its messages and calls alike");
            return Err(Problem::in_field(path, message));
        }
        self.is_thinking = false;
        if !turn.reasoning.is_empty() && !reasoning.is_empty() {
            turn.reasoning += "\n\n";
        }
        turn.reasoning += &reasoning;
        turn.content += &text;
        turn.masked = mask.is_some();
        self.last_mask = mask.or(self.last_mask.take());
        for (id, call) in calls {
            self.call_ids.push(id);
            turn.calls.push(call);
        }
        Ok(())
    }

    fn start_turn(&mut self) {
        self.call_ids.clear();
        self.push(Role::Assistant, String::new());
    }

    /// Ids are not kept, so results that came back out of order are put in the order of their calls.
    pub fn push_result(&mut self, id: &str, content: String) {
        if self.last_role() != Some(Role::Tool) {
            self.answered.clear();
        }
        // Where a function's name stands in for an id, several calls may have the same.
        let mut calls =
            (0..self.call_ids.len()).filter(|&at| !id.is_empty() && self.call_ids[at] == id);
        let open = calls.clone().find(|&at| !self.answered.contains(&Some(at)));
        let call = open.or(calls.next_back());
        let later =
            self.answered.iter().rev().take_while(|other| call.is_some() && **other > call).count();
        self.answered.insert(self.answered.len() - later, call);
        let messages = &mut self.conversation.messages;
        messages.insert(messages.len() - later, Message::new(Role::Tool, content));
    }

    pub fn finish(self) -> Result<Conversation, Problem> {
        match self.last_mask {
            Some(path) if !self.conversation.messages.iter().any(Message::is_trained) => {
                Err(Problem::in_field(
                    path,
                    "every turn of the assistant is marked as not to be trained on, so the row \
                     teaches nothing; remove a mark, or the row",
                ))
            }
            _ => Ok(self.conversation),
        }
    }
}
