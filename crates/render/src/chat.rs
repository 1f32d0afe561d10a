//! One conversation under a model's template: its text, and where each assistant turn lies in it.
//!
//! All text here is shielded, so any special token in it is the template's.

use std::ops::Range;

use datapalate_data::{Conversation, Message, Role};
use minijinja::Value;
use minijinja::value::Serde;
use serde_json::json;

use crate::literal::Format;
use crate::probe::{Habits, OPENED, Reasoning};
use crate::renderer::Layout;
use crate::template::{Request, Template};
use crate::{Error, PastReasoning, Renderer, style};

pub struct Chat<'a> {
    renderer: &'a Renderer,
    template: &'a Template,
    habits: &'a Habits,
    /// The conversation in the recipe's tool style.
    pub styled: Conversation,
    tools: Value,
    /// Each message as the template gets it when it is the last one, and when it is an earlier one.
    as_last: Vec<Value>,
    as_earlier: Vec<Value>,
}

/// A conversation's text as far as the end token of an assistant turn.
pub struct Turn {
    pub text: String,
    /// Where the generation prompt ends and the assistant's own text begins.
    pub start: usize,
}

impl Turn {
    pub fn reply(&self) -> Range<usize> {
        self.start..self.text.len()
    }
}

impl<'a> Chat<'a> {
    pub fn new(renderer: &'a Renderer, conversation: &Conversation) -> Result<Self, Error> {
        let Layout::Chat { template, habits } = &*renderer.layout else {
            return Err(Error::Encoder);
        };
        let mut styled = style::apply(renderer.settings.tools, conversation)?;
        if !habits.takes_system {
            style::fold_system(&mut styled.messages);
        }
        let shielded = |value: serde_json::Value| {
            renderer.shield.value(&value).map(|value| Value::from(Serde(value)))
        };
        let tools = match styled.tools.as_slice() {
            [] => Value::from(()),
            tools => shielded(tools.iter().map(style::openai_schema).collect())?,
        };
        let (mut as_last, mut as_earlier) = (Vec::new(), Vec::new());
        for message in &styled.messages {
            let whole = shielded(fields(habits, message, &message.reasoning))?;
            as_earlier.push(match renderer.settings.past_reasoning {
                PastReasoning::Drop if !message.reasoning.is_empty() => {
                    shielded(fields(habits, message, ""))?
                }
                _ => whole.clone(),
            });
            as_last.push(whole);
        }
        Ok(Self { renderer, template, habits, styled, tools, as_last, as_earlier })
    }

    /// The assistant's turns, but for the masked ones, which are only context.
    pub fn trained_turns(&self) -> Vec<usize> {
        (0..self.as_last.len()).filter(|&index| self.styled.messages[index].is_trained()).collect()
    }

    /// The whole conversation, as the template writes it.
    pub fn text(&self) -> Result<String, Error> {
        let last = self.as_last.len().checked_sub(1).ok_or_else(no_messages)?;
        let text = self.through(last)?;
        self.check_context(&text, last + 1)?;
        Ok(text)
    }

    /// The whole conversation, and the opening of an assistant turn after it.
    pub fn prompt(&self) -> Result<String, Error> {
        let count = self.as_last.len();
        let text = self.prompt_for(count)?;
        self.check_context(&text, count)?;
        Ok(text)
    }

    /// Reasoning that the template opens in any case is closed at once if none is wanted.
    fn prompt_for(&self, index: usize) -> Result<String, Error> {
        let prompt = self.render(self.as_earlier[..index].to_vec(), true, index)?;
        let stem = self.habits.reasoning.stem(&prompt);
        Ok(match stem.len() < prompt.len() && !self.may_reason(index) {
            true => format!("{stem}{}", style::join_reasoning("", "")),
            false => prompt,
        })
    }

    /// The text through message `index`, with the reasoning that the template leaves out of it.
    fn with_reasoning(&self, mut text: String, index: usize) -> Result<String, Error> {
        let prompt = self.render(self.as_earlier[..index].to_vec(), true, index)?;
        let (stem, reasoning) =
            (self.habits.reasoning.stem(&prompt), &self.styled.messages[index].reasoning);
        if text.starts_with(stem) && (prompt.ends_with(OPENED) || !reasoning.is_empty()) {
            let reasoning = self.renderer.shield.text(reasoning)?;
            text.insert_str(stem.len(), &style::join_reasoning(&reasoning, ""));
        }
        Ok(text)
    }

    /// `index` need not exist yet.
    fn may_reason(&self, index: usize) -> bool {
        self.renderer.settings.thinking
            || self.styled.messages.get(index).is_some_and(|message| !message.reasoning.is_empty())
    }

    pub fn turn(&self, index: usize) -> Result<Turn, Error> {
        let habits = self.habits;
        let refused = |cause: &str| Error::Refused(format!("{} {cause}", self.describe(index)));
        let mut text = self.through(index)?;
        let start = if index == 0 {
            // Templates cannot write a prompt from no messages, so look for the opening itself.
            text.rfind(&habits.opening)
                .map(|at| at + habits.opening.len())
                .filter(|_| !habits.opening.is_empty())
        } else {
            if habits.reasoning == Reasoning::Inserted {
                text = self.with_reasoning(text, index)?;
            }
            let prompt = self.prompt_for(index)?;
            text.starts_with(&prompt).then_some(prompt.len())
        };
        let start = start.ok_or_else(|| refused("does not follow on from the prompt for it"))?;
        let length =
            habits.endings.iter().find_map(|token| Some(text[start..].rfind(token)? + token.len()));
        text.truncate(start + length.ok_or_else(|| refused("gets no end-of-turn token"))?);

        let message = &self.styled.messages[index];
        let names = message.calls.iter().map(|call| ("a call", &call.name));
        for (what, part) in [("the text", &message.content), ("the reasoning", &message.reasoning)]
            .into_iter()
            .chain(names)
        {
            if self.find(&text[start..], part)?.is_none() {
                return Err(Error::Lost(format!("{what} of {}", self.describe(index))));
            }
        }
        Ok(Turn { text, start })
    }

    /// Checks that `text` holds the tools and the first `count` messages, reasoning aside.
    pub fn check_context(&self, text: &str, count: usize) -> Result<(), Error> {
        for tool in &self.styled.tools {
            self.find(text, &tool.name)?
                .ok_or_else(|| Error::Lost(format!("the tool `{}`", tool.name)))?;
        }
        let mut done = 0;
        for (index, message) in self.styled.messages[..count].iter().enumerate() {
            let lost = || Error::Lost(format!("all or part of {}", self.describe(index)));
            if message.role == Role::System {
                // Templates move system text about, so its place says nothing.
                self.find(text, &message.content)?.ok_or_else(lost)?;
                continue;
            }
            for part in
                std::iter::once(&message.content).chain(message.calls.iter().map(|call| &call.name))
            {
                done += self.find(&text[done..], part)?.ok_or_else(lost)?;
            }
        }
        Ok(())
    }

    /// The reasoning of the messages before `index` that `context` does not show.
    pub fn removed_reasoning(&self, context: &str, index: usize) -> Result<Vec<&str>, Error> {
        let mut removed = Vec::new();
        let mut done = 0;
        for message in &self.styled.messages[..index] {
            let kept = self.renderer.settings.past_reasoning == PastReasoning::Keep;
            let content = self.find(&context[done..], &message.content)?.map(|end| done + end);
            // Reasoning stands before its message's text, and may recur in later messages.
            let end =
                content.filter(|_| !message.content.trim().is_empty()).unwrap_or(context.len());
            let shown = kept && self.find(&context[done..end], &message.reasoning)?.is_some();
            if !message.reasoning.is_empty() && !shown {
                removed.push(message.reasoning.as_str());
            }
            done = content.unwrap_or(done);
        }
        Ok(removed)
    }

    /// Where `part` first ends in `text`. Templates may trim it or write it as a JSON string.
    fn find(&self, text: &str, part: &str) -> Result<Option<usize>, Error> {
        let part = self.renderer.shield.text(part.trim())?;
        let escaped = [false, true]
            .map(|ascii| Format { ascii, ..Format::default() }.write(&part.as_str().into()));
        let forms = std::iter::once(part.as_str())
            .chain(escaped.iter().map(|quoted| &quoted[1..quoted.len() - 1]));
        Ok(forms.fold(None, |end, form| {
            text[..end.unwrap_or(text.len())].find(form).map(|at| at + form.len()).or(end)
        }))
    }

    fn through(&self, index: usize) -> Result<String, Error> {
        self.render(
            [&self.as_earlier[..index], &self.as_last[index..=index]].concat(),
            false,
            index,
        )
    }

    /// Renders for the sake of message `index`, which need not exist yet.
    fn render(
        &self,
        messages: Vec<Value>,
        generation_prompt: bool,
        index: usize,
    ) -> Result<String, Error> {
        let thinking = self.habits.thinking[usize::from(self.may_reason(index))];
        self.template.render(Request { messages, tools: &self.tools, generation_prompt, thinking })
    }

    /// By its first words, since the tool style adds and merges messages and so shifts their numbers.
    fn describe(&self, index: usize) -> String {
        let message = &self.styled.messages[index];
        let role = format!("{:?}", message.role).to_lowercase();
        format!(
            "the {role} message that begins {:?}",
            message.content.chars().take(30).collect::<String>()
        )
    }
}

pub fn no_messages() -> Error {
    Error::Conversation("the conversation has no messages; add a user message".into())
}

fn fields(habits: &Habits, message: &Message, reasoning: &str) -> serde_json::Value {
    let mut fields = json!({"role": message.role, "content": message.content});
    if message.role == Role::Assistant && habits.reasoning == Reasoning::Field {
        // Even when empty: without it, such templates cut the text at any `</think>` in it.
        fields["reasoning_content"] = reasoning.into();
    } else if !reasoning.is_empty() && habits.reasoning == Reasoning::Content {
        fields["content"] = style::join_reasoning(reasoning, &message.content).into();
    }
    if !message.calls.is_empty() {
        fields["tool_calls"] = message
            .calls
            .iter()
            .map(|call| json!({"type": "function", "function": call}))
            .collect();
    }
    fields
}
