//! The `multi-turn` kind: trained on whole trajectories, and scored by the state that it leaves.

mod corruption;
mod environments;
mod episode;
mod item;

mod replay;
mod rollout;
mod scenario;

use datapalate_data::{Body, Call, Conversation, Message, Problem, Role};
use datapalate_render::{PastReasoning, Question, Rendered, Renderer};
use serde_json::{Map, Value};

use self::item::Item;
use super::chat::Chat;
use super::{saved_group, wrong_body};
use crate::{
    Corruption, Defaults, Draws, Error, Evaluation, Guide, ItemScore, Kind, KindInfo, Loss,
    Operator, Reference, Rng, Row, Scoring, Test, UNCATEGORISED,
};

pub use self::environments::{Environment, SHOW, State};
pub use self::episode::{Episode, MAX_STEPS};
pub use self::scenario::{Scenario, Turn};

const GUIDE: Guide = Guide {
    goal: "The model is fine-tuned on the assistant's turns of tool-use trajectories. It \
           then serves users over several turns, and must make the calls that each turn \
           needs. Where a tool or a value is missing, it must make none until the user \
           supplies it. Where the tools really run, any calls that lead to the right state \
           will do, in up to four messages a turn. Its words to the user are not scored. \
           The score is the mean over the evaluation's categories.",
    rows: "A row is a JSON object with `messages` in OpenAI's layout: `role` (system, user, \
           assistant or tool), `content` and, in the assistant's, perhaps `tool_calls` and \
           `reasoning_content`. At least one is the assistant's. It may have `id`, \
           `category` and `tools`. No field says how good a trajectory is.",
};

pub struct MultiTurn;

/// A trajectory as it is, and a scenario as its solution.
pub fn played(row: &Row) -> Conversation {
    Item::of(row).map(|item| item.solution()).unwrap_or_default()
}

fn calls(conversation: &Conversation) -> impl Iterator<Item = &Call> {
    conversation.messages.iter().flat_map(|message| &message.calls)
}

impl Kind for MultiTurn {
    fn info(&self) -> KindInfo {
        KindInfo {
            name: "multi-turn",
            scoring_version: 1,
            guide: GUIDE,
            losses: &[Loss::CrossEntropy],
            test: Test::Dialogue,
            // A group has as many rows as in DataSense-Bench.
            defaults: Defaults {
                rows_per_dataset: 50,
                past_reasoning: PastReasoning::Drop,
                ..Defaults::TRAJECTORIES
            },
        }
    }

    fn admit(&self, role: crate::Role, read: &datapalate_data::Row) -> Result<Row, Problem> {
        let body = match &read.body {
            Body::Chat { conversation, .. } => {
                if !conversation.messages.iter().any(|message| message.role == Role::Assistant) {
                    let message = "no message is the assistant's, so there is nothing to learn or \
                                   to score; add its turns, or remove the row";
                    return Err(Problem::in_field("messages", message));
                }
                conversation.clone().into()
            }
            Body::Item(item) => match Scenario::read(item) {
                Ok(scenario) if role == crate::Role::Item => scenario.body(),
                Ok(scenario) => scenario.solution().into(),
                Err(fault) => return Err(Problem::in_field("item", fault)),
            },
            _ => return Err(wrong_body("a trajectory of messages, or a scenario", read)),
        };
        let category = read.category.as_deref().unwrap_or(UNCATEGORISED).to_owned();
        Ok(Row { id: read.id.clone(), category, group: saved_group(read), body })
    }

    fn reference(&self, reference: Reference, draws: Draws, seed: u64) -> Option<Vec<Row>> {
        super::planted::draw(reference, draws, seed)
    }

    fn warning(&self, row: &Row) -> Option<Problem> {
        let messages = &row.conversation()?.messages;
        let follows_no_call = |pair: &[Message]| {
            pair[1].role == Role::Tool && pair[0].role != Role::Tool && pair[0].calls.is_empty()
        };
        let at = messages.windows(2).position(follows_no_call)?;
        let message = format!(
            "message {} is a tool's result, but no call comes before it; if the call is written \
             as text, save it under `tool_calls`",
            at + 2
        );
        Some(Problem::in_field("messages", message))
    }

    fn fields(&self, row: &Row) -> Map<String, Value> {
        match &row.body {
            Body::Item(item) => Map::from_iter([("item".into(), item.clone().into())]),
            _ => Chat.fields(row),
        }
    }

    fn request(&self, row: &Row) -> String {
        Chat.request(&Row { body: played(row).into(), ..row.clone() })
    }

    /// Its calls or, if it has none, its last reply.
    fn answer(&self, row: &Row) -> String {
        match Vec::from_iter(calls(&played(row))).as_slice() {
            [] => Chat.answer(row),
            calls => serde_json::json!(calls).to_string(),
        }
    }

    /// The functions that a trajectory calls. Scenarios share their few, and are no closer for it.
    fn sources(&self, row: &Row) -> Vec<String> {
        row.conversation().into_iter().flat_map(calls).map(|call| call.name.clone()).collect()
    }

    fn examples(&self, renderer: &Renderer, row: &Row) -> Result<Rendered, Error> {
        Ok(renderer.examples(&played(row))?)
    }

    /// The solution's last message, which shows that all of it can be written.
    fn question(&self, renderer: &Renderer, row: &Row, _: &Scoring) -> Result<Question, Error> {
        Ok(renderer.question(&Item::of(row)?.solution())?)
    }

    fn evaluate(&self, items: &[Row], evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
        rollout::evaluate(&items.iter().map(Item::of).collect::<Result<Vec<_>, _>>()?, evaluation)
    }
}

impl Corruption for MultiTurn {
    fn operators(&self) -> &'static [Operator] {
        &corruption::OPERATORS
    }

    fn corrupt(&self, operator: &str, row: &Row, donors: &[Row], rng: &mut Rng) -> Option<Row> {
        let changed = corruption::apply(operator, row.conversation()?, donors, rng)?;
        Some(Row { body: changed.into(), ..row.clone() })
    }

    /// Says that each request is done, and does nothing.
    fn with_constant_answer(&self, row: &Row) -> Row {
        let Some(Conversation { tools, messages }) = row.conversation() else { return row.clone() };
        let answered = |message: &Message| match message.role {
            Role::System => vec![message.clone()],
            Role::User => vec![message.clone(), Message::new(Role::Assistant, "Done.")],
            Role::Assistant | Role::Tool => Vec::new(),
        };
        let messages = messages.iter().flat_map(answered).collect();
        Row { body: Conversation { tools: tools.clone(), messages }.into(), ..row.clone() }
    }
}
