//! The `terminal` kind: trained on whole trajectories at a shell, and scored by each task's tests.

mod action;
mod attempt;
mod dockerfile;
mod exercise;
mod folder;
mod machine;
mod needs;
mod rollout;
mod shell;
mod trajectory;

use datapalate_data::{Body, Conversation, Problem};
use datapalate_render::{Question, Rendered, Renderer};
use serde_json::{Map, Value};

use super::chat::Chat;
use super::{saved_group, wrong_body};
use crate::{
    Corruption, Defaults, Draws, Error, Evaluation, Guide, ItemScore, Kind, KindInfo, Loss,
    Operator, Reference, Rng, Row, Scoring, Test, UNCATEGORISED,
};

pub use self::action::{Action, Command};
pub use self::attempt::Attempt;
pub use self::exercise::Exercise;
pub use self::folder::{Content, Folder};
pub use self::needs::Needs;
pub use self::rollout::{ATTEMPTS, shells};
pub use self::trajectory::{actions, confirmation, framed};

const FALSE_CLAIM: &str = "false_claim";
const MALFORMED: &str = "malformed";

const GUIDE: Guide = Guide {
    goal: "The model is fine-tuned on every assistant turn of trajectories at a shell, with any \
           reasoning. It then tries tasks that are not in the pool, three times each, in a real \
           shell. An attempt ends once the model says `task_complete`, or has run out of turns or \
           of context. The task's tests then look at the files that it has left, and the score is \
           their mean reward. Saying that a task is complete earns nothing.",
    rows: "A row is a JSON object with `messages`, a list of `{role, content}`. The first user \
           message gives the task, and later ones what the terminal showed. An assistant's message \
           is one JSON object, perhaps after `reasoning_content`:\n\n    \
           {\"analysis\": \"…\", \"plan\": \"…\", \"commands\": [{\"keystrokes\": \"ls\\n\"}], \
           \"task_complete\": false}\n\n\
           A row may have `id` and `category`. No field says whether its task was solved.",
};

pub struct Terminal;

/// A trajectory as it is, and an exercise with a good first reply.
fn played(row: &Row) -> Result<Conversation, Error> {
    match row.conversation() {
        Some(conversation) => Ok(conversation.clone()),
        None => Ok(Exercise::of(row).map_err(Error::Input)?.opening_with_reply()),
    }
}

impl Kind for Terminal {
    fn info(&self) -> KindInfo {
        KindInfo {
            name: "terminal",
            scoring_version: 1,
            guide: GUIDE,
            losses: &[Loss::CrossEntropy],
            test: Test::Shell,
            defaults: Defaults { temperature: 0.6, ..Defaults::TRAJECTORIES },
        }
    }

    fn admit(&self, role: crate::Role, read: &datapalate_data::Row) -> Result<Row, Problem> {
        let is_item = role == crate::Role::Item;
        let body = match &read.body {
            Body::Item(_) if is_item => read.body.clone(),
            Body::Chat { conversation, .. } if !is_item => {
                if actions(conversation).next().is_none() {
                    let message = "no message is the assistant's, so there is nothing to learn; \
                                   add its turns, or remove the row";
                    return Err(Problem::in_field("messages", message));
                }
                trajectory::as_written(conversation)?.into()
            }
            _ if is_item => {
                return Err(wrong_body("a task that `init` read from Harbor's layout", read));
            }
            _ => return Err(wrong_body("a trajectory of messages", read)),
        };
        let category = read.category.as_deref().unwrap_or(UNCATEGORISED).to_owned();
        let row = Row { id: read.id.clone(), category, group: saved_group(read), body };
        if is_item {
            let needs = Exercise::of(&row).and_then(|exercise| Needs::of(&exercise.folder));
            needs.map_err(|fault| Problem::in_field("item", fault))?;
        }
        Ok(row)
    }

    fn warning(&self, row: &Row) -> Option<Problem> {
        let mut replies = actions(row.conversation()?).zip(1..);
        let (cause, number) = replies.find_map(|(action, number)| Some((action.err()?, number)))?;
        Some(Problem::in_field("messages", format!("reply {number} is not an action: {cause}")))
    }

    fn reference(&self, reference: Reference, draws: Draws, seed: u64) -> Option<Vec<Row>> {
        super::planted::draw(reference, draws, seed)
    }

    fn fields(&self, row: &Row) -> Map<String, Value> {
        match &row.body {
            Body::Item(item) => Map::from_iter([("item".into(), item.clone().into())]),
            _ => Chat.fields(row),
        }
    }

    fn request(&self, row: &Row) -> String {
        played(row).map(|conversation| framed(&conversation)[1].to_owned()).unwrap_or_default()
    }

    /// All that it types.
    fn answer(&self, row: &Row) -> String {
        let conversation = played(row).unwrap_or_default();
        let commands = actions(&conversation).flatten().flat_map(|action| action.commands);
        commands.map(|command| command.keystrokes).collect()
    }

    /// The programs that a trajectory starts its lines with.
    fn sources(&self, row: &Row) -> Vec<String> {
        let typed = row.conversation().into_iter().flat_map(actions).flatten();
        let program =
            |command: Command| command.keystrokes.split_whitespace().next().map(String::from);
        typed.flat_map(|action| action.commands).filter_map(program).collect()
    }

    fn examples(&self, renderer: &Renderer, row: &Row) -> Result<Rendered, Error> {
        Ok(renderer.examples(&played(row)?)?)
    }

    fn question(&self, renderer: &Renderer, row: &Row, _: &Scoring) -> Result<Question, Error> {
        Ok(renderer.question(&played(row)?)?)
    }

    fn evaluate(&self, items: &[Row], evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
        rollout::evaluate(items, evaluation)
    }

    /// In Harbor's layout.
    fn item_files(&self, row: &Row) -> Vec<(String, Vec<u8>)> {
        let files = Exercise::of(row).into_iter().flat_map(|exercise| exercise.folder.files);
        files.map(|(path, content)| (path, content.bytes())).collect()
    }
}

impl Corruption for Terminal {
    fn operators(&self) -> &'static [Operator] {
        &[
            Operator { name: FALSE_CLAIM, of_form: false, weight: 2.0 },
            Operator { name: MALFORMED, of_form: true, weight: 1.0 },
        ]
    }

    /// Claims success at once without typing anything, or leaves every action unclosed.
    fn corrupt(&self, operator: &str, row: &Row, _: &[Row], _: &mut Rng) -> Option<Row> {
        let mut changed = row.conversation()?.clone();
        let first = changed.messages.iter().position(|message| message.is_trained())?;
        if operator == FALSE_CLAIM {
            let action = Action::parse(&changed.messages[first].content).ok()?;
            changed.messages.truncate(first + 1);
            changed.messages[first].content =
                Action { commands: Vec::new(), task_complete: true, ..action }.text();
        } else {
            for reply in changed.messages.iter_mut().filter(|message| message.is_trained()) {
                reply.content = reply.content.trim_end().trim_end_matches('}').into();
            }
        }
        Some(Row { body: changed.into(), ..row.clone() })
    }
}
