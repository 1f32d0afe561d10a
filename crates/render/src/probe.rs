//! Learns a chat template's habits by trying it on small conversations.

use minijinja::Value;
use minijinja::value::Serde;
use serde_json::json;

use crate::Error;
use crate::style::THINK;
use crate::template::{Request, Template};
use crate::vocabulary::Vocabulary;

pub const QUESTION: &str = "probe-question";
const ANSWER: &str = "probe-answer";
const REASONING: &str = "probe-reasoning";

pub struct Habits {
    /// Whether the template writes a message's `reasoning_content`.
    pub reads_reasoning: bool,
    /// Whether only `enable_thinking=false` makes the prompt lead straight to a plain answer.
    pub needs_thinking_off: bool,
    /// The text that opens an assistant turn.
    pub opening: String,
    /// The tokens that may close one, the usual one first, as text and as ids.
    pub endings: Vec<String>,
    pub stop_tokens: Vec<u32>,
    /// The added tokens that frame turns, which some tokenizers do not call special.
    pub frame: Vec<(u32, String)>,
}

impl Habits {
    pub fn probe(
        template: &Template,
        vocabulary: &Vocabulary,
        eos_ids: &[u32],
    ) -> Result<Self, Error> {
        let unusable = |cause: &str| Error::UnusableTemplate(cause.into());
        let render = |messages: &[&serde_json::Value], generation_prompt, thinking_off| {
            let messages = messages.iter().map(|message| Value::from(Serde(message))).collect();
            let request =
                Request { messages, tools: &Value::from(()), generation_prompt, thinking_off };
            template.render(request).map_err(|error| match error {
                Error::Refused(cause) => Error::UnusableTemplate(cause),
                other => other,
            })
        };
        let user = json!({"role": "user", "content": QUESTION});
        let plain = json!({"role": "assistant", "content": ANSWER});
        let reasoned =
            json!({"role": "assistant", "content": ANSWER, "reasoning_content": REASONING});

        // What the template puts between the prompt and the answer, if the one leads to the other.
        let gap = |thinking_off| -> Result<Option<usize>, Error> {
            let (prompt, text) = (
                render(&[&user], true, thinking_off)?,
                render(&[&user, &plain], false, thinking_off)?,
            );
            Ok(text.strip_prefix(&prompt).and_then(|reply| reply.find(ANSWER)))
        };
        let needs_thinking_off = match (gap(false)?, gap(true)?) {
            (Some(usual), Some(off)) => off < usual,
            (None, None) => {
                return Err(unusable(
                    "its generation prompt does not lead to the assistant's text",
                ));
            }
            (usual, _) => usual.is_none(),
        };

        let text = render(&[&user, &plain], false, needs_thinking_off)?;
        let after_answer = text.rsplit(ANSWER).next().unwrap_or_default();
        let end_of_turn = vocabulary.added_tokens_in(after_answer)?.into_iter().next();
        let (end_of_turn, _) = end_of_turn
            .ok_or_else(|| unusable("it closes the assistant's turn with no special token"))?;
        let mut stop_tokens = vec![end_of_turn];
        for &id in eos_ids {
            if !stop_tokens.contains(&id) {
                stop_tokens.push(id);
            }
        }

        let (asked, prompt) = (render(&[&user], false, false)?, render(&[&user], true, false)?);
        let mut frame = vocabulary.added_tokens_in(&text)?;
        frame.retain(|(_, token)| !THINK.contains(&token.as_str()));
        Ok(Self {
            reads_reasoning: render(&[&user, &reasoned], false, false)?.contains(REASONING),
            needs_thinking_off,
            opening: prompt.strip_prefix(&asked).unwrap_or_default().into(),
            endings: stop_tokens.iter().filter_map(|&id| vocabulary.token(id)).collect(),
            stop_tokens,
            frame,
        })
    }
}
