//! Lists of messages: OpenAI's, ShareGPT's and ms-swift's, with Anthropic's content blocks.

use super::{Layout, calls, tags, tools};
use crate::field::Field;
use crate::{Conversation, Message, Problem, Role, Tool};

/// Reads a list of messages. `tools` are those that the row lists beside it.
pub(super) fn read(list: &Field, tools: Vec<Tool>) -> Result<(Layout, Conversation), Problem> {
    let mut reader = Reader::new(tools);
    reader.extend(list)?;
    Ok(reader.finish())
}

/// Builds a conversation message by message.
pub(super) struct Reader {
    layout: Layout,
    conversation: Conversation,
    /// Whether the only message so far came from the row's `system` column.
    has_default_system: bool,
    /// The ids of the last assistant turn's calls.
    call_ids: Vec<String>,
    /// For each result since that turn, which of its calls it answers.
    answered: Vec<Option<usize>>,
}

impl Reader {
    pub fn new(tools: Vec<Tool>) -> Self {
        let conversation = Conversation { tools, messages: Vec::new() };
        Self {
            layout: Layout::OpenAi,
            conversation,
            call_ids: Vec::new(),
            answered: Vec::new(),
            has_default_system: false,
        }
    }

    pub fn finish(self) -> (Layout, Conversation) {
        (self.layout, self.conversation)
    }

    pub fn last_role(&self) -> Option<Role> {
        self.conversation.messages.last().map(|message| message.role)
    }

    /// A system message that opens the list replaces this one, as in LLaMA-Factory and ms-swift.
    pub fn push_default_system(&mut self, system: &Field) -> Result<(), Problem> {
        self.push(Role::System, Some(system.clone()), system)?;
        self.has_default_system = true;
        Ok(())
    }

    pub fn extend(&mut self, list: &Field) -> Result<(), Problem> {
        let items = list.items("a list of messages")?;
        if items.is_empty() {
            return Err(list.problem("expected at least one message; add one, or remove the row"));
        }
        items.into_iter().try_for_each(|item| self.read_message(&item.decoded()?))
    }

    fn read_message(&mut self, message: &Field) -> Result<(), Problem> {
        let role = message.require(&["role", "from"])?;
        if role.path.ends_with("from") && self.layout == Layout::OpenAi {
            self.layout = Layout::ShareGpt;
        }
        let content = message.get(&["content", "value", "text", "parts"]);
        let role = match &*role.text()?.trim().to_lowercase() {
            "system" | "developer" => Role::System,
            "user" | "human" | "prompter" => Role::User,
            "assistant" | "gpt" | "chatgpt" | "model" | "bot" | "ai" => Role::Assistant,
            "tool" | "function" | "observation" | "ipython" | "tool_response" | "tool_result"
            | "function_response" => Role::Tool,
            "tool_call" | "function_call" => {
                refuse_untrained(message)?;
                if self.layout == Layout::OpenAi {
                    self.layout = Layout::MsSwift;
                }
                return self.push_calls(message.require(&["content", "value"])?);
            }
            other => {
                return Err(role.problem(format!(
                    "unknown role `{other:.40}`; use system, user, assistant, tool_call or tool"
                )));
            }
        };
        // Some sets list the tools on the system message.
        self.add_tools(tools::read_all(message.get(&["tools", "functions"]))?);
        self.push(role, content, message)
    }

    /// Calls that are written apart from any message belong to the assistant turn that is under way.
    pub fn push_calls(&mut self, calls: Field) -> Result<(), Problem> {
        let calls = calls::read_all(calls, &self.conversation.tools)?;
        self.call_ids.clear();
        match self.conversation.messages.last_mut() {
            Some(last) if last.role == Role::Assistant => last.calls.extend(calls),
            _ => self.conversation.messages.push(calls::assistant_turn(calls)),
        }
        Ok(())
    }

    /// Adds a message whose role and content are known. `message` may have calls, reasoning or an id.
    pub fn push(
        &mut self,
        role: Role,
        content: Option<Field>,
        message: &Field,
    ) -> Result<(), Problem> {
        if std::mem::take(&mut self.has_default_system) && role == Role::System {
            self.conversation.messages.clear();
        }
        let mut turn = Message::new(role, "");
        let mut call_ids = Vec::new();
        let messages_before = self.conversation.messages.len();
        match &content {
            Some(content) if role == Role::Tool && !is_text(content) => {
                turn.content = content.value.to_string()
            }
            Some(content) if content.value.is_array() => {
                self.read_parts(content, &mut turn, &mut call_ids)?
            }
            Some(content) => turn.content = content.text()?,
            None => turn.content = message.text_at(&["refusal"])?,
        }
        turn.reasoning += message.text_at(&["reasoning_content", "reasoning", "thinking"])?.trim();
        let listed = ["tool_calls", "function_call", "function_calls"]
            .iter()
            .find_map(|key| message.get(&[key]).filter(|f| !f.is_empty()));
        if let Some(listed) = listed {
            for call in listed.decoded()?.one_or_many() {
                call_ids.push(call.text_at(&["id", "tool_call_id"])?);
                turn.calls.push(calls::read(call, &self.conversation.tools)?);
            }
        }
        if role != Role::Assistant && !(turn.calls.is_empty() && turn.reasoning.is_empty()) {
            return Err(
                message.problem("only an assistant can call tools or reason; correct the role")
            );
        }
        if content.is_none() && turn == Message::new(role, "") {
            refuse_lost_content(role, message)?;
        }
        let place = content.as_ref().unwrap_or(message);
        match role {
            Role::System => return self.push_system(turn, place),
            Role::Assistant => {
                refuse_untrained(message)?;
                self.read_assistant_tags(&mut turn, place)?;
                self.call_ids = call_ids;
                self.answered.clear();
            }
            Role::User
                if turn.content.is_empty()
                    && self.conversation.messages.len() > messages_before =>
            {
                return Ok(());
            }
            Role::User | Role::Tool if self.push_tagged_results(&turn) => return Ok(()),
            Role::Tool => {
                self.push_result(
                    turn.content,
                    message.text_at(&["tool_call_id", "source_call_id"])?,
                );
                return Ok(());
            }
            Role::User => {}
        }
        self.conversation.messages.push(turn);
        Ok(())
    }

    fn read_parts(
        &mut self,
        parts: &Field,
        turn: &mut Message,
        call_ids: &mut Vec<String>,
    ) -> Result<(), Problem> {
        for part in parts.items("a list of parts")? {
            match &*part.text_at(&["type"])? {
                _ if part.value.is_string() => turn.content += &part.text()?,
                "" | "text" | "input_text" | "output_text" | "refusal" => {
                    turn.content += &part.require(&["text", "content", "refusal"])?.text()?;
                }
                "thinking" | "reasoning" => {
                    turn.reasoning += part.require(&["thinking", "text"])?.text()?.trim()
                }
                "tool_use" => {
                    call_ids.push(part.text_at(&["id"])?);
                    turn.calls.push(calls::read(part, &self.conversation.tools)?);
                }
                "tool_result" if turn.role == Role::User => {
                    let mut result = Message::new(Role::Tool, "");
                    match part.get(&["content"]) {
                        Some(inner) if inner.value.is_array() => {
                            self.read_parts(&inner, &mut result, call_ids)?
                        }
                        _ => result.content = part.text_at(&["content"])?,
                    }
                    self.push_result(result.content, part.text_at(&["tool_use_id"])?);
                }
                other => {
                    return Err(part.problem(format!(
                        "a part of type `{other:.40}` cannot be trained on as text; remove it, or the row"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Ids are not kept, so results that came back out of order are put in the order of their calls.
    fn push_result(&mut self, content: String, id: String) {
        if self.last_role() != Some(Role::Tool) {
            self.answered.clear();
        }
        let call_index = self.call_ids.iter().position(|call| *call == id);
        let later = self
            .answered
            .iter()
            .rev()
            .take_while(|other| call_index.is_some() && **other > call_index)
            .count();
        self.answered.insert(self.answered.len() - later, call_index);
        let messages = &mut self.conversation.messages;
        messages.insert(messages.len() - later, Message::new(Role::Tool, content));
    }

    fn add_tools(&mut self, tools: Vec<Tool>) {
        let listed = &mut self.conversation.tools;
        let new: Vec<_> = tools
            .into_iter()
            .filter(|tool| listed.iter().all(|known| known.name != tool.name))
            .collect();
        listed.extend(new);
    }

    fn push_system(&mut self, mut turn: Message, place: &Field) -> Result<(), Problem> {
        if let Some((text, tools)) = tags::split_tools(&turn.content, place)? {
            self.layout = Layout::Hermes;
            self.add_tools(tools);
            if text.is_empty() {
                return Ok(());
            }
            turn.content = text;
        }
        self.conversation.messages.push(turn);
        Ok(())
    }

    fn read_assistant_tags(&mut self, turn: &mut Message, place: &Field) -> Result<(), Problem> {
        if turn.reasoning.is_empty()
            && let Some((reasoning, reply)) = tags::split_reasoning(&turn.content)
        {
            (turn.reasoning, turn.content) = (reasoning.to_owned(), reply.to_owned());
        }
        if turn.calls.is_empty()
            && let Some((text, calls)) =
                tags::split_calls(&turn.content, &self.conversation.tools, place)?
        {
            self.layout = Layout::Hermes;
            (turn.content, turn.calls) = (text.to_owned(), calls);
        }
        Ok(())
    }

    /// A user's tags are results only straight after calls, so that text cannot forge a turn.
    fn push_tagged_results(&mut self, turn: &Message) -> bool {
        let mut earlier = self.conversation.messages.iter().rev();
        let follows_calls =
            earlier.find(|m| m.role != Role::Tool).is_some_and(|m| !m.calls.is_empty());
        let Some(results) = tags::split_results(&turn.content).filter(|_| follows_calls) else {
            return false;
        };
        results.into_iter().for_each(|result| self.push_result(result.to_owned(), String::new()));
        true
    }
}

/// Whether a tool's result is text or typed parts, as opposed to the JSON value that the tool returned.
fn is_text(content: &Field) -> bool {
    let is_part = |part: &serde_json::Value| {
        part["type"].as_str().is_some_and(|kind| {
            (kind.ends_with("text") && part["text"].is_string())
                || kind.contains("image")
                || kind.contains("audio")
        })
    };
    match content.value.as_array() {
        Some(parts) => !parts.is_empty() && parts.iter().all(is_part),
        None => !content.value.is_object(),
    }
}

/// A message without content must not be one whose content is under a key that we do not know.
fn refuse_lost_content(role: Role, message: &Field) -> Result<(), Problem> {
    let has_content_key = ["content", "value"].iter().any(|key| message.value.get(key).is_some());
    let is_known =
        |key: &str| matches!(key, "role" | "from" | "name" | "source") || key.ends_with("id");
    let members = message.members("a message")?;
    match members
        .iter()
        .find(|(key, member)| !has_content_key && !is_known(key) && !member.is_empty())
    {
        Some((key, _)) => Err(Problem::in_field(
            format!("{}.content", message.path),
            format!("missing; if `{key:.40}` holds the message's text, rename it to `content`"),
        )),
        None if role == Role::User => Err(Problem::in_field(
            format!("{}.content", message.path),
            "missing or null in a user's message; fill it in, or remove the row",
        )),
        None => Ok(()),
    }
}

/// Every assistant turn is trained on, so one that its author switched off cannot be let through.
fn refuse_untrained(message: &Field) -> Result<(), Problem> {
    let is_off = |switch: &Field| switch.flag() == Some(false) || switch.number() == Some(0.0);
    match ["weight", "loss", "train", "training"]
        .iter()
        .filter_map(|key| message.get(&[key]))
        .find(is_off)
    {
        Some(switch) => Err(switch.problem(
            "this turn is marked as not to be trained on, but every assistant turn is; \
             remove the mark, or the row",
        )),
        None => Ok(()),
    }
}
