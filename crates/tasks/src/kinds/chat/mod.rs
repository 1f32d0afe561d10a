//! The `chat` kind: general supervised fine-tuning, scored by the metric that the task names.

mod command;
mod fields;
mod metrics;
mod similarity;

use std::borrow::Cow;

use datapalate_data::{Body, Choice, Conversation, Message, Problem, Role, paper_tool_json};
use datapalate_render::{Question, Rendered, Renderer};
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::{Map, Value, json};

use super::{saved_group, wrong_body};
use crate::{
    Corruption, Defaults, Error, Evaluation, Guide, ItemScore, Kind, KindInfo, Loss, Metric,
    Operator, Rng, Row, Scoring, Test, UNCATEGORISED, words,
};

const MISMATCHED_ANSWER: &str = "mismatched_answer";
const TRUNCATED_ANSWER: &str = "truncated_answer";
const SCRAMBLED_ANSWER: &str = "scrambled_answer";

const GUIDE: Guide = Guide {
    goal: "The model is fine-tuned on the assistant's turns of your conversations, and then \
           answers requests that it has not seen.",
    rows: "A row is a JSON object with `messages`, a list of `{role, content}` in which at \
           least one is the assistant's. It may have `id`, `category` and `tools`. A \
           multiple-choice row has `question`, `options` and `answer_index`, from 0, instead.",
};

pub struct Chat;

/// A multiple-choice row is trained as its question and its right option.
fn conversation(row: &Row) -> Cow<'_, Conversation> {
    match &row.body {
        Body::Chat { conversation, .. } => Cow::Borrowed(conversation),
        Body::Choice(choice) => Cow::Owned(exchange(choice, choice.answer)),
        _ => Cow::Owned(Conversation::default()),
    }
}

fn exchange(choice: &Choice, option: usize) -> Conversation {
    let system = (!choice.system.is_empty()).then(|| Message::new(Role::System, &choice.system));
    let mut messages = Vec::from_iter(system);
    messages.push(Message::new(Role::User, &choice.question));
    messages.push(Message::new(Role::Assistant, &choice.options[option]));
    Conversation { tools: Vec::new(), messages }
}

/// The messages before the last reply that is trained on, and that reply.
fn last_exchange(conversation: &Conversation) -> (&[Message], Option<&Message>) {
    let messages = &conversation.messages;
    let last = messages.iter().rposition(Message::is_trained);
    (&messages[..last.unwrap_or(messages.len())], last.map(|last| &messages[last]))
}

/// The row with each trained reply in plain words rewritten.
fn with_replies(row: &Row, mut rewrite: impl FnMut(&str) -> String) -> Row {
    let mut conversation = conversation(row).into_owned();
    for message in &mut conversation.messages {
        if message.is_trained() && message.calls.is_empty() {
            message.content = rewrite(&message.content);
        }
    }
    Row { body: conversation.into(), ..row.clone() }
}

/// The row with another last reply, if that is one in plain words.
pub fn with_reply(row: &Row, reply: &str) -> Option<Row> {
    let mut row = row.clone();
    let Body::Chat { conversation, .. } = &mut row.body else { return None };
    let last = conversation.messages.iter_mut().rfind(|message| message.is_trained())?;
    reply.clone_into(&mut last.content);
    last.calls.is_empty().then_some(row)
}

fn message_json(Message { role, content, reasoning, calls, masked }: &Message) -> Value {
    let mut message = json!({"role": role, "content": content});
    if !reasoning.is_empty() {
        message["reasoning_content"] = json!(reasoning);
    }
    if !calls.is_empty() {
        message["tool_calls"] =
            calls.iter().map(|call| json!({"type": "function", "function": call})).collect();
    }
    if *masked {
        message["weight"] = json!(0);
    }
    message
}

/// A table of texts is most often one of texts with their labels.
fn labelled_text(read: &datapalate_data::Row) -> Problem {
    let mut columns = read.fields.keys().map(String::as_str);
    let label = columns.find(|column| column.eq_ignore_ascii_case("label"));
    let found = if label.is_some() { "labelled text, which" } else { "text; with labels, that" };
    Problem::new(format!(
        "expected a conversation, found {found} takes --kind classification; to train a chat \
         model to write the label, add --map prompt=text --map completion={}",
        label.unwrap_or("COLUMN")
    ))
}

/// Answers of up to this many words are short enough to be matched exactly.
const SHORT_ANSWER: usize = 5;
/// Beyond this many words, two right answers may share few of them.
const LONG_ANSWER: usize = 40;

impl Chat {
    /// The metric that suits these items, and why. One of the model's own output comes first.
    pub fn fitting_metric(items: &[&Row]) -> (Metric, &'static str) {
        let written = |item: &&Row| {
            let has_calls =
                last_exchange(&conversation(item)).1.is_some_and(|reply| !reply.calls.is_empty());
            (!has_calls).then(|| Self.answer(item))
        };
        let answers = Vec::from_iter(items.iter().filter_map(written));
        let most = |holds: fn(&str) -> bool| {
            10 * answers.iter().filter(|answer| holds(answer)).count() >= 9 * items.len()
        };
        if items.iter().all(|item| matches!(item.body, Body::Choice(_))) {
            (Metric::Choice, "The items have options, so the score is multiple choice")
        } else if most(|answer| fields::structure(answer).is_some()) {
            (Metric::Fields, "The answers are JSON, so the score is F1 over their fields")
        } else if most(|answer| words(answer).count() <= SHORT_ANSWER) {
            (Metric::Exact, "The answers are short, so the score is exact match")
        } else if most(|answer| words(answer).count() <= LONG_ANSWER) {
            (Metric::F1, "The answers are a line or two, so the score is F1 over their words")
        } else {
            (Metric::Likelihood, "The answers are long, so the score is their likelihood")
        }
    }
}

impl Kind for Chat {
    fn info(&self) -> KindInfo {
        KindInfo {
            name: "chat",
            scoring_version: 2,
            guide: GUIDE,
            losses: &[Loss::CrossEntropy],
            test: Test::Metric,
            // With fewer and smaller steps, a few hundred rows leave the model half-trained, and
            // its scores swing from seed to seed.
            defaults: Defaults { batch: 2, small_model_rate: Some(2e-3), ..Defaults::USUAL },
        }
    }

    fn admit(&self, _: crate::Role, read: &datapalate_data::Row) -> Result<Row, Problem> {
        let body = match read.body.clone() {
            Body::Chat { conversation, alternatives, .. } => {
                if last_exchange(&conversation).1.is_none() {
                    let message = "no message is the assistant's, so there is nothing to learn; add the reply";
                    return Err(Problem::in_field("messages", message));
                }
                Body::Chat { conversation, accepted: None, alternatives }
            }
            choice @ Body::Choice(_) => choice,
            Body::Text(_) | Body::Labelled(_) => return Err(labelled_text(read)),
            _ => return Err(wrong_body("a conversation or a multiple-choice question", read)),
        };
        let category = read.category.as_deref().unwrap_or(UNCATEGORISED).to_owned();
        Ok(Row { id: read.id.clone(), category, group: saved_group(read), body })
    }

    fn warning(&self, row: &Row) -> Option<Problem> {
        let conversation = conversation(row);
        (conversation.tools.is_empty() && self.answer(row).trim().is_empty()).then(|| {
            Problem::new("the last reply is empty, which teaches the model to say nothing")
        })
    }

    fn fields(&self, row: &Row) -> Map<String, Value> {
        let fields = match &row.body {
            Body::Chat { conversation: Conversation { tools, messages }, alternatives, .. } => {
                vec![
                    ("messages", messages.iter().map(message_json).collect()),
                    ("tools", tools.iter().map(paper_tool_json).collect()),
                    ("alternatives", json!(alternatives)),
                ]
            }
            Body::Choice(Choice { system, question, options, answer }) => vec![
                ("system", json!(system)),
                ("question", json!(question)),
                ("options", json!(options)),
                ("answer_index", json!(answer)),
            ],
            _ => return Map::new(),
        };
        let filled = fields
            .into_iter()
            .filter(|(_, value)| value != "" && !value.as_array().is_some_and(Vec::is_empty));
        filled.map(|(key, value)| (key.to_owned(), value)).collect()
    }

    fn request(&self, row: &Row) -> String {
        // Many questions may share a stem such as "Which is true?".
        if let Body::Choice(Choice { question, options, .. }) = &row.body {
            let sorted: std::collections::BTreeSet<&str> =
                options.iter().map(String::as_str).collect();
            return format!("{question}\n{}", Vec::from_iter(sorted).join("\n"));
        }
        let conversation = conversation(row);
        let asked =
            last_exchange(&conversation).0.iter().filter(|message| message.role == Role::User);
        asked.map(|message| message.content.as_str()).collect::<Vec<_>>().join("\n")
    }

    fn answer(&self, row: &Row) -> String {
        match last_exchange(&conversation(row)).1 {
            Some(reply) if !reply.calls.is_empty() => {
                format!("{}{}", reply.content, json!(reply.calls))
            }
            Some(reply) => reply.content.clone(),
            None => String::new(),
        }
    }

    fn examples(&self, renderer: &Renderer, row: &Row) -> Result<Rendered, Error> {
        Ok(renderer.examples(&conversation(row))?)
    }

    fn question(
        &self,
        renderer: &Renderer,
        row: &Row,
        scoring: &Scoring,
    ) -> Result<Question, Error> {
        let conversation = conversation(row);
        let has_calls = last_exchange(&conversation).1.is_some_and(|reply| !reply.calls.is_empty());
        let fault = match scoring.metric {
            Some(Metric::Choice) if !matches!(row.body, Body::Choice(_)) => {
                "the `choice` metric needs options, and this row has none"
            }
            Some(Metric::Exact | Metric::F1 | Metric::Fields) if has_calls => {
                "its answer is a tool call, which the `tool-calls` kind or the `likelihood` \
                 metric scores"
            }
            Some(Metric::Exact | Metric::F1) if self.answer(row).trim().is_empty() => {
                "its answer is empty"
            }
            Some(Metric::Fields) if fields::structure(&self.answer(row)).is_none() => {
                "its answer is no JSON object or list, which the `fields` metric needs"
            }
            _ => return Ok(renderer.question(&conversation)?),
        };
        Err(Error::Input(fault.into()))
    }

    fn evaluate(&self, items: &[Row], evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
        metrics::evaluate(items, evaluation)
    }
}

impl Corruption for Chat {
    fn operators(&self) -> &'static [Operator] {
        &[
            Operator { name: MISMATCHED_ANSWER, of_form: false, weight: 2.0 },
            Operator { name: SCRAMBLED_ANSWER, of_form: false, weight: 1.0 },
            Operator { name: TRUNCATED_ANSWER, of_form: false, weight: 1.0 },
        ]
    }

    fn corrupt(&self, operator: &str, row: &Row, donors: &[Row], rng: &mut Rng) -> Option<Row> {
        if let Body::Choice(choice) = &row.body {
            let wrong: Vec<usize> =
                (0..choice.options.len()).filter(|at| *at != choice.answer).collect();
            let body = Body::Choice(Choice { answer: *wrong.choose(rng)?, ..choice.clone() });
            return (operator == MISMATCHED_ANSWER).then(|| Row { body, ..row.clone() });
        }
        let changed = with_replies(row, |reply| {
            let mut words: Vec<&str> = reply.split(' ').collect();
            match operator {
                MISMATCHED_ANSWER => {
                    let mut others = donors.sample(rng, 20).map(|donor| self.answer(donor));
                    return others.find(|other| other != reply).unwrap_or_else(|| reply.to_owned());
                }
                SCRAMBLED_ANSWER => words.shuffle(rng),
                _ => words.truncate(words.len().div_ceil(3)),
            }
            words.join(" ")
        });
        Some(changed)
    }

    fn with_one_answer(&self, row: &Row) -> Row {
        let body =
            row.conversation().map_or_else(|| row.body.clone(), |whole| whole.clone().into());
        Row { body, ..row.clone() }
    }

    fn with_constant_answer(&self, row: &Row) -> Row {
        with_replies(row, |_| "I do not know.".into())
    }

    fn is_right(&self, row: &Row, truth: &Row) -> bool {
        conversation(row).messages == conversation(truth).messages
    }
}
