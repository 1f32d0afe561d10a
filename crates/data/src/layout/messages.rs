//! Lists of messages, in every dialect, and the items of OpenAI's Responses among them.

use serde_json::json;

use super::harmony::{self, Purpose};
use super::items::{self, Item};
use super::parts::{self, Parts};
use super::turns::{Reply, Turns};
use super::{Layout, calls, keys, masks, tags, tools};
use crate::columns::Columns;
use crate::field::Field;
use crate::{Conversation, Problem, Role, Tool};

const ROLE: [&str; 2] = ["role", "from"];
const CONTENT: [&str; 4] = ["content", "value", "text", "parts"];
pub(super) const REASONING: [&str; 3] = ["reasoning_content", "reasoning", "thinking"];
pub(super) const CALLS: [&str; 3] = ["tool_calls", "function_call", "function_calls"];
const TOOLS: [&str; 2] = ["tools", "functions"];
/// Gateways write the reasoning a second time under these.
const REASONING_AGAIN: [&str; 2] = ["reasoning_details", "thinking_blocks"];

/// Builds a conversation message by message.
pub(super) struct Reader<'a> {
    columns: Columns<'a>,
    layout: Layout,
    pub turns: Turns,
    /// Whether the only message so far came from the row's `system` column.
    has_default_system: bool,
}

impl<'a> Reader<'a> {
    /// `tools` are those that the row lists beside its messages.
    pub fn new(columns: Columns<'a>, tools: Vec<Tool>) -> Self {
        let turns = Turns::offering(tools);
        Self { columns, layout: Layout::OpenAi, turns, has_default_system: false }
    }

    pub fn finish(self) -> Result<(Layout, Conversation), Problem> {
        Ok((self.layout, self.turns.finish()?))
    }

    fn note_layout(&mut self, layout: Layout) {
        if self.layout == Layout::OpenAi {
            self.layout = layout;
        }
    }

    /// A system message that opens the list replaces this one, as in LLaMA-Factory and ms-swift.
    pub fn push_default_system(&mut self, system: &Field) -> Result<(), Problem> {
        self.push_plain(Role::System, system)?;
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

    pub fn read_message(&mut self, message: &Field) -> Result<(), Problem> {
        let content = message.filled(&CONTENT);
        if (content.is_none() || message.get(&ROLE).is_none())
            && let Some(item) = items::read(self.columns, message)?
        {
            self.note_layout(Layout::Responses);
            return match item {
                Item::Call(call) => self.push_calls(call, message),
                Item::Result(output) => self.push(Role::Tool, Some(output), message),
                Item::Thought(thought) => self.turns.push_thought(thought),
            };
        }
        let has_parts = content.as_ref().is_some_and(|content| content.path.ends_with("parts"));
        let role = match message.get(&["role", "from", "type"]) {
            // Gemini takes a turn without a role for the user's.
            None if has_parts => message.holding("user".into()),
            role => role.map_or_else(|| message.require(&ROLE), Ok)?,
        };
        if has_parts {
            self.note_layout(Layout::Gemini);
        } else if role.path.ends_with("from") {
            self.note_layout(Layout::ShareGpt);
        }
        let Some(role) = role_named(&role)? else {
            self.note_layout(Layout::MsSwift);
            keys::refuse_unknown(self.columns, message, &[&ROLE, &CONTENT], &masks::KEYS)?;
            return self.push_calls(message.require(&["content", "value"])?, message);
        };
        if let Some(kind) = message.get(&["type"])
            && kind.value.as_str().is_some_and(keys::names_attachment)
        {
            keys::refuse_loss(self.columns, "type", &kind)?;
        }
        // Some sets list the tools on the system message.
        self.turns.add_tools(tools::read_all(self.columns, message.filled(&TOOLS))?);
        let mut read = [&masks::KEYS[..], &["channel", "recipient"]].concat();
        let content = match message.get(&["refusal"]).filter(|refusal| refusal.value.is_string()) {
            Some(refusal) if content.as_ref().is_none_or(Field::is_blank) => {
                read.push("refusal");
                Some(refusal)
            }
            _ => content,
        };
        if message.filled(&REASONING).is_some_and(|reasoning| !reasoning.is_empty()) {
            read.extend(REASONING_AGAIN);
        }
        self.push(role, content, message)?;
        if role == Role::User && self.turns.ends_in_silence() {
            self.columns.doubt(Problem::in_field(
                format!("{}.content", message.path),
                "the user's message is empty; fill it in, or remove the row",
            ))?;
        }
        keys::refuse_unknown(
            self.columns,
            message,
            &[&ROLE, &CONTENT, &REASONING, &CALLS, &TOOLS],
            &read,
        )
    }

    /// Adds calls that are written apart from any text. `message` may have a mask.
    pub fn push_calls(&mut self, calls: Field, message: &Field) -> Result<(), Problem> {
        let calls = calls::read_all(self.columns, calls, self.turns.tools())?;
        let mask = masks::of_turn(self.columns, Role::Assistant, message, None)?;
        self.turns.add_to_turn(Reply { calls, mask, ..Reply::default() })
    }

    /// Adds a message that is content and nothing else.
    pub fn push_plain(&mut self, role: Role, content: &Field) -> Result<(), Problem> {
        self.push(role, Some(content.clone()), &content.holding(json!({})))
    }

    /// Adds a message whose role and content are known. `message` may have calls, reasoning, a mask or an id.
    pub fn push(
        &mut self,
        role: Role,
        content: Option<Field>,
        message: &Field,
    ) -> Result<(), Problem> {
        if std::mem::take(&mut self.has_default_system) && role == Role::System {
            if content.as_ref().is_none_or(Field::is_blank) {
                return Ok(());
            }
            self.turns.clear();
        }
        let Parts { mut said, results, layout } = self.read_content(role, content.as_ref())?;
        layout.into_iter().for_each(|layout| self.note_layout(layout));
        let reasoning = message.filled(&REASONING).map(|field| field.text()).transpose()?;
        said.reasoning = said.reasoning.trim().to_owned() + reasoning.unwrap_or_default().trim();
        if let Some(listed) = message.filled(&CALLS).filter(|listed| !listed.is_empty()) {
            said.calls.extend(calls::read_all(self.columns, listed, self.turns.tools())?);
        }
        let acts = !(said.calls.is_empty() && said.reasoning.is_empty());
        if role != Role::Assistant && acts {
            return Err(
                message.problem("only an assistant can call tools or reason; correct the role")
            );
        }
        if matches!(role, Role::Assistant | Role::System) && !results.is_empty() {
            return Err(
                message.problem("only a user or a tool can give a tool's result; correct the role")
            );
        }
        if content.is_none() && !acts {
            refuse_lost_content(self.columns, role, message)?;
        }
        said.mask = masks::of_turn(self.columns, role, message, content.as_ref())?;
        let place = content.as_ref().unwrap_or(message);
        if let Some(problem) = tags::find_template(role, &said.text, place) {
            self.columns.doubt(problem)?;
        }
        let has_only_results = !results.is_empty() && said.text.is_empty();
        results.into_iter().for_each(|(id, result)| self.turns.push_result(&id, result));
        match role {
            Role::System => self.push_system(said.text, place)?,
            Role::Assistant => self.push_reply(said, message, place)?,
            _ if has_only_results || self.push_tagged_results(&said.text) => {}
            Role::Tool => {
                let id = message.text_at(&["tool_call_id", "source_call_id", "call_id"])?;
                self.turns.push_result(&id, said.text);
            }
            Role::User => self.turns.push(role, said.text),
        }
        Ok(())
    }

    fn read_content(&self, role: Role, content: Option<&Field>) -> Result<Parts, Problem> {
        let text = match content {
            None => String::new(),
            Some(content)
                if role == Role::Tool
                    && !(parts::are_parts(content) || content.path.ends_with(".parts")) =>
            {
                parts::json_text(content)
            }
            Some(content) if content.value.is_array() || content.path.ends_with(".parts") => {
                return parts::read(self.columns, content, self.turns.tools());
            }
            Some(content) => content.text()?,
        };
        Ok(Parts { said: Reply { text, ..Reply::default() }, ..Parts::default() })
    }

    fn push_system(&mut self, mut text: String, place: &Field) -> Result<(), Problem> {
        if let Some((rest, tools)) = tags::split_tools(self.columns, &text, place)? {
            self.layout = Layout::Hermes;
            self.turns.add_tools(tools);
            if rest.is_empty() {
                return Ok(());
            }
            text = rest;
        }
        self.turns.push(Role::System, text);
        Ok(())
    }

    fn push_reply(
        &mut self,
        mut reply: Reply,
        message: &Field,
        place: &Field,
    ) -> Result<(), Problem> {
        match harmony::purpose(self.columns, message)? {
            Purpose::Reply => {}
            Purpose::Thought => {
                reply.reasoning += &std::mem::take(&mut reply.text);
                return self.turns.push_thought(reply);
            }
            Purpose::Call(name) => {
                let call = json!({"name": name, "arguments": std::mem::take(&mut reply.text)});
                reply.calls.push(calls::read(
                    self.columns,
                    place.holding(call),
                    self.turns.tools(),
                )?);
                return self.turns.add_to_turn(reply);
            }
        }
        if reply.reasoning.is_empty()
            && let Some((reasoning, text)) = tags::split_reasoning(&reply.text)
        {
            (reply.reasoning, reply.text) = (reasoning.to_owned(), text.to_owned());
        }
        if reply.calls.is_empty()
            && let Some((text, calls)) =
                tags::split_calls(self.columns, &reply.text, self.turns.tools(), place)?
        {
            self.layout = Layout::Hermes;
            (reply.text, reply.calls) = (text.to_owned(), calls);
        }
        self.turns.push_reply(reply)
    }

    /// A user's tags are results only straight after calls, so that text cannot forge a turn.
    fn push_tagged_results(&mut self, text: &str) -> bool {
        let Some(results) = tags::split_results(text).filter(|_| self.turns.follows_calls()) else {
            return false;
        };
        results.into_iter().for_each(|result| self.turns.push_result("", result.to_owned()));
        true
    }
}

/// Nothing for a message that is a call.
fn role_named(role: &Field) -> Result<Option<Role>, Problem> {
    Ok(Some(match &*role.text()?.trim().to_lowercase() {
        "system" | "developer" => Role::System,
        "user" | "human" | "prompter" => Role::User,
        "assistant" | "gpt" | "chatgpt" | "model" | "bot" | "ai" => Role::Assistant,
        "tool" | "function" | "observation" | "ipython" | "tool_response" | "tool_result"
        | "function_response" => Role::Tool,
        "tool_call" | "function_call" => return Ok(None),
        other => {
            return Err(role.problem(format!(
                "unknown role `{other:.40}`; use system, user, assistant, tool_call or tool"
            )));
        }
    }))
}

/// A message without content must not be one whose content is under a key that we do not know.
fn refuse_lost_content(columns: Columns, role: Role, message: &Field) -> Result<(), Problem> {
    let has_content_key = ["content", "value"].iter().any(|key| message.value.get(key).is_some());
    let is_known =
        |key: &str| ROLE.contains(&key) || keys::is_harmless(key) || columns.ignores(key);
    let members = message.members("a message")?;
    let stray = members
        .iter()
        .find(|(key, member)| !has_content_key && !is_known(key) && !member.is_empty());
    let fault = match stray {
        Some((key, _)) => {
            &format!("missing; if `{key:.40}` holds the message's text, rename it to `content`")
        }
        None if role == Role::User => {
            "missing or null in a user's message; fill it in, or remove the row"
        }
        None => return Ok(()),
    };
    Err(Problem::in_field(format!("{}.content", message.path), fault))
}
