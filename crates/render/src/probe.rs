//! Learns a chat template's habits by trying it on small conversations.

use minijinja::Value;
use minijinja::value::Serde;
use serde_json::json;

use crate::Error;
use crate::style::{THINK, join_reasoning};
use crate::template::{Request, Template};
use crate::vocabulary::Vocabulary;

pub const QUESTION: &str = "probe-question";
const ANSWER: &str = "probe-answer";
const REASONING: &str = "probe-reasoning";
const SYSTEM: &str = "probe-system";
/// How a prompt ends that has begun the model's reasoning for it.
pub const OPENED: &str = "<think>\n";

pub struct Habits {
    pub reasoning: Reasoning,
    /// `enable_thinking` for a prompt that leads straight to a plain answer, and for one that
    /// leads to reasoning. Neither is given where the template's default does that.
    pub thinking: [Option<bool>; 2],
    /// Whether a system message is taken, and stays where it is as the conversation goes on.
    pub takes_system: bool,
    /// The text that opens an assistant turn.
    pub opening: String,
    /// What a reply has just before its answer, and just before its reasoning, other than think tags.
    pub answer_marks: Vec<String>,
    pub reasoning_mark: String,
    /// The tokens that may close one, the usual one first, as text and as ids.
    pub endings: Vec<String>,
    pub stop_tokens: Vec<u32>,
    /// The added tokens that frame turns, which some tokenizers do not call special.
    pub frame: Vec<(u32, String)>,
}

/// How the reasoning of the last turn gets into its text.
#[derive(Clone, Copy, PartialEq)]
pub enum Reasoning {
    /// As the message's `reasoning_content`.
    Field,
    /// In think tags, within its content.
    Content,
    /// The template removes it from any turn, so we put it there.
    Inserted,
}

impl Habits {
    pub fn probe(
        template: &Template,
        vocabulary: &Vocabulary,
        eos_ids: &[u32],
    ) -> Result<Self, Error> {
        let unusable = |cause: &str| Error::UnusableTemplate(cause.into());
        let render = |messages: &[&serde_json::Value], generation_prompt, thinking| {
            let messages = messages.iter().map(|message| Value::from(Serde(message))).collect();
            let request =
                Request { messages, tools: &Value::from(()), generation_prompt, thinking };
            template.render(request).map_err(|error| match error {
                Error::Refused(cause) => Error::UnusableTemplate(cause),
                other => other,
            })
        };
        let user = json!({"role": "user", "content": QUESTION});
        let plain = json!({"role": "assistant", "content": ANSWER});
        let reasoned =
            json!({"role": "assistant", "content": ANSWER, "reasoning_content": REASONING});
        let tagged = json!({"role": "assistant", "content": join_reasoning(REASONING, ANSWER)});

        let shows = |reply, thinking| {
            render(&[&user, reply], false, thinking).is_ok_and(|text| text.contains(REASONING))
        };
        let reasoning = match (shows(&reasoned, None), shows(&tagged, None)) {
            (true, _) => Reasoning::Field,
            (false, true) => Reasoning::Content,
            (false, false) => Reasoning::Inserted,
        };
        // What the template puts between the prompt and the answer, if the one leads to the other.
        let lead = |before: &[&serde_json::Value], reply, thinking| -> Result<_, Error> {
            let prompt = render(before, true, thinking)?;
            let text = render(&[before, &[reply]].concat(), false, thinking)?;
            let reply = text.strip_prefix(reasoning.stem(&prompt));
            Ok(reply.and_then(|reply| Some(reply[..reply.find(ANSWER)?].to_owned())))
        };
        let (off, plain_lead) =
            match (lead(&[&user], &plain, None)?, lead(&[&user], &plain, Some(false))?) {
                (Some(usual), Some(off)) if off.len() < usual.len() => (Some(false), off),
                (Some(usual), _) => (None, usual),
                (None, Some(off)) => (Some(false), off),
                (None, None) => {
                    return Err(unusable(
                        "its generation prompt does not lead to the assistant's text",
                    ));
                }
            };
        let reasoned_lead = |thinking| {
            let lead = lead(&[&user], &reasoned, thinking).ok().flatten()?;
            let (before, after) = lead.split_once(REASONING)?;
            Some((thinking, before.trim().to_owned(), after.trim().to_owned()))
        };
        // Some templates write the reasoning in any case, but ask the model for it only if told to.
        let asks_if_told = reasoning == Reasoning::Field
            && render(&[&user], true, Some(true)).ok() != render(&[&user], true, None).ok();
        let tried = if asks_if_told { [Some(true), None] } else { [None, Some(true)] };
        let (on, reasoning_mark, after_reasoning) =
            tried.into_iter().find_map(reasoned_lead).unwrap_or_default();

        let text = render(&[&user, &plain], false, off)?;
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

        let system = json!({"role": "system", "content": SYSTEM});
        let takes_system = matches!(lead(&[&system, &user], &plain, off), Ok(Some(_)))
            && render(&[&system, &user], true, off)?.contains(SYSTEM);
        let (asked, prompt) = (render(&[&user], false, None)?, render(&[&user], true, None)?);
        let mut frame = vocabulary.added_tokens_in(&text)?;
        frame.retain(|(_, token)| !THINK.contains(&token.as_str()));
        let is_own = |mark: &String| !mark.is_empty() && !mark.contains(THINK[1]);
        Ok(Self {
            reasoning,
            thinking: [off, on],
            takes_system,
            opening: prompt.strip_prefix(&asked).unwrap_or_default().into(),
            answer_marks: [after_reasoning, plain_lead.trim().into()]
                .into_iter()
                .filter(is_own)
                .collect(),
            reasoning_mark,
            endings: stop_tokens.iter().filter_map(|&id| vocabulary.token(id)).collect(),
            stop_tokens,
            frame,
        })
    }

    /// Whether a reply starts with a mark, or within reasoning that the prompt has opened.
    pub fn leads_replies(&self) -> bool {
        self.opening.trim_end().ends_with(THINK[0]) || !self.answer_marks.is_empty()
    }
}

impl Reasoning {
    /// The part of a prompt that the template repeats in the finished turn.
    pub fn stem(self, prompt: &str) -> &str {
        prompt.strip_suffix(OPENED).filter(|_| self == Self::Inserted).unwrap_or(prompt)
    }
}
