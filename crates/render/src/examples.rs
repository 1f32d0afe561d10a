//! Token ids for training and for evaluation.
//!
//! No token spans the start of an assistant turn, since a model that is given the prompt could never
//! produce it. Only there, in a reply that opens with white space, can ids differ from the tokenizer's.

use std::ops::Range;

use datapalate_data::{Conversation, Role};

use crate::chat::{Chat, Turn, no_messages};
use crate::shield::unshield;
use crate::{Error, Renderer};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Example {
    pub tokens: Vec<u32>,
    /// Whether each token is a training target. The last one always is.
    pub supervised: Vec<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rendered {
    pub examples: Vec<Example>,
    /// Tokens past the length limit. With one example per turn, only the turns' own are counted.
    /// Far past the limit, their number is extrapolated.
    pub cut_tokens: usize,
    /// Tokens of earlier reasoning that the last turn does not see. Their own turns still train on them.
    pub removed_reasoning_tokens: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Question {
    pub prompt: Vec<u32>,
    /// The gold reply, with its end token.
    pub answer: Vec<u32>,
}

impl Renderer {
    /// The conversation as the template writes it, with no generation prompt.
    pub fn text(&self, conversation: &Conversation) -> Result<String, Error> {
        Ok(unshield(&Chat::new(self, conversation)?.text()?))
    }

    /// What a conversation is trained as: one example if every trained turn sees the same past that
    /// the last one does, and otherwise one for each. Masked turns are only context.
    pub fn examples(&self, conversation: &Conversation) -> Result<Rendered, Error> {
        let chat = Chat::new(self, conversation)?;
        let turns = chat.trained_turns();
        let mut rendered = Rendered::default();
        let Some((&last_index, earlier)) = turns.split_last() else { return Ok(rendered) };
        let last = chat.turn(last_index)?;
        chat.check_context(&last.text[..last.start], last_index)?;

        if let Some(replies) = replies_within(&chat, earlier, &last)? {
            let (example, unread) = self.example(&last.text, &replies)?;
            rendered.cut_tokens =
                (example.tokens.len() + unread).saturating_sub(self.settings.max_tokens);
            rendered.examples.extend(self.cut(example));
            return Ok(rendered);
        }

        for reasoning in chat.removed_reasoning(&last.text[..last.start], last_index)? {
            rendered.removed_reasoning_tokens += self.count(&self.shield.text(reasoning)?)?;
        }
        // Once a prompt fills the limit, longer ones are not worth tokenising.
        let mut hopeless_bytes = usize::MAX;
        for index in turns {
            let turn = chat.turn(index)?;
            if turn.start >= hopeless_bytes {
                rendered.cut_tokens += self.count(&turn.text[turn.reply()])?;
                continue;
            }
            let (example, unread) = self.example(&turn.text, &[turn.reply()])?;
            let targets = |part: &[bool]| part.iter().filter(|&&target| target).count();
            let kept = self.settings.max_tokens.min(example.tokens.len());
            let (kept, cut) = example.supervised.split_at(kept);
            rendered.cut_tokens += match unread {
                0 => targets(cut),
                _ => self.count(&turn.text[turn.reply()])?.saturating_sub(targets(kept)).max(1),
            };
            match self.cut(example) {
                Some(example) => rendered.examples.push(example),
                None => hopeless_bytes = turn.start,
            }
        }
        Ok(rendered)
    }

    /// The last trained turn as the gold answer, and all before it as the prompt. Never cut.
    pub fn question(&self, conversation: &Conversation) -> Result<Question, Error> {
        let chat = Chat::new(self, conversation)?;
        let index = chat.trained_turns().pop().ok_or_else(|| {
            Error::Conversation(
                "the conversation has no assistant message to serve as the answer; add one".into(),
            )
        })?;
        let turn = chat.turn(index)?;
        chat.check_context(&turn.text[..turn.start], index)?;
        let tokens = self.vocabulary.encode(&turn.text, &[turn.start])?;
        let (prompt, answer) = tokens.ids.split_at(tokens.count_before(turn.start));
        Ok(Question { prompt: prompt.to_vec(), answer: answer.to_vec() })
    }

    /// The tokens from which to generate the next assistant turn. Never cut.
    pub fn prompt(&self, conversation: &Conversation) -> Result<Vec<u32>, Error> {
        if conversation.messages.last().ok_or_else(no_messages)?.role == Role::Assistant {
            return Err(Error::Conversation(
                "the conversation ends with the assistant's message; remove it to make a prompt"
                    .into(),
            ));
        }
        let text = Chat::new(self, conversation)?.prompt()?;
        // White space is split differently at the end of a text, and in training a reply follows.
        let mut tokens = self.vocabulary.encode(&format!("{text}A"), &[text.len()])?;
        tokens.ids.truncate(tokens.count_before(text.len()));
        Ok(tokens.ids)
    }

    /// An example's text in runs, each with whether it is supervised.
    pub fn spans(&self, example: &Example) -> Result<Vec<(String, bool)>, Error> {
        let tokens: Vec<_> =
            example.tokens.iter().copied().zip(example.supervised.iter().copied()).collect();
        let mut spans = Vec::new();
        let mut previous = Vec::new();
        for run in tokens.chunk_by(|a, b| a.1 == b.1) {
            let ids: Vec<_> = run.iter().map(|&(id, _)| id).collect();
            // Some decoders drop the space that opens a text, so decode each run after the one before.
            let both = self.decode(&[previous.as_slice(), &ids].concat())?;
            let text = match both.strip_prefix(&self.decode(&previous)?) {
                Some(text) => text.to_owned(),
                None => self.decode(&ids)?,
            };
            spans.push((text, run[0].1));
            previous = ids;
        }
        Ok(spans)
    }

    /// The tokens of shielded `text`, extrapolated if they are far more than the limit.
    fn count(&self, text: &str) -> Result<usize, Error> {
        let tokens = self.vocabulary.encode_start(text, &[], self.settings.max_tokens)?;
        Ok(tokens.ids.len() + tokens.unread)
    }

    /// All that the limit can keep or more, and about how many tokens follow that.
    fn example(&self, text: &str, replies: &[Range<usize>]) -> Result<(Example, usize), Error> {
        let starts: Vec<_> = replies.iter().map(|reply| reply.start).collect();
        let tokens = self.vocabulary.encode_start(text, &starts, self.settings.max_tokens)?;
        let mut supervised = vec![false; tokens.ids.len()];
        for reply in replies {
            supervised[tokens.count_before(reply.start)..tokens.count_before(reply.end)].fill(true);
        }
        Ok((Example { tokens: tokens.ids, supervised }, tokens.unread))
    }

    /// Cuts to the limit and then back to the last target, if one is left.
    fn cut(&self, mut example: Example) -> Option<Example> {
        example.supervised.truncate(self.settings.max_tokens);
        let length = example.supervised.iter().rposition(|&target| target)? + 1;
        example.supervised.truncate(length);
        example.tokens.truncate(length);
        Some(example)
    }
}

/// Where all replies lie in the text of the `last` turn, if that repeats each `earlier` one unchanged.
fn replies_within(
    chat: &Chat,
    earlier: &[usize],
    last: &Turn,
) -> Result<Option<Vec<Range<usize>>>, Error> {
    let mut replies = Vec::new();
    for &index in earlier {
        let turn = chat.turn(index)?;
        if !last.text[..last.start].starts_with(&turn.text) {
            return Ok(None);
        }
        replies.push(turn.reply());
    }
    replies.push(last.reply());
    Ok(Some(replies))
}
