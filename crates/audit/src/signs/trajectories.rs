//! Signs that an agent's trajectory did not go well.

use std::collections::HashSet;

use datapalate_data::{Conversation, Message, Role};
use datapalate_records::audit::Cause;
use datapalate_tasks::kinds::terminal::actions;
use datapalate_tasks::{Kind, Row, Test};

use super::{Hit, Sign};

const CLOSING_WORDS: [&str; 6] =
    ["done", "complete", "finished", "success", "all set", "anything else"];
const ERROR_WORDS: [&str; 5] = ["error", "failed", "invalid", "not found", "exception"];

const MALFORMED: &str = "A turn is malformed.";
const UNFINISHED: &str = "It does not say that it is done.";
const FAILED: &str = "An action ends in an error.";
const REPEATED: &str = "An action is repeated.";

pub(crate) fn sign(kind: &dyn Kind, rows: &[Row]) -> Sign {
    let hits = rows.iter().enumerate().flat_map(|(at, row)| {
        faults(kind, row).into_iter().map(move |text| Hit::new(at, 0.3, text))
    });
    Sign { cause: Cause::Form, hits: hits.collect() }
}

pub fn faults(kind: &dyn Kind, row: &Row) -> Vec<&'static str> {
    let checks = match row.conversation().filter(|_| kind.info().test == Test::Shell) {
        Some(conversation) => at_a_shell(conversation),
        None => with_tools(kind, row),
    };
    checks.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault).collect()
}

fn mentions(message: &Message, words: &[&str]) -> bool {
    words.iter().any(|word| message.content.to_lowercase().contains(word))
}

/// Here actions are text, and their results are the user's turns.
fn at_a_shell(conversation: &Conversation) -> Vec<(bool, &'static str)> {
    let replies = Vec::from_iter(actions(conversation));
    let played = conversation.messages.iter().skip_while(|message| message.role != Role::Assistant);
    let mut screens = played.filter(|message| message.role == Role::User);
    let (mut commands, mut typed) =
        (replies.iter().flatten().flat_map(|reply| &reply.commands), HashSet::new());
    vec![
        (replies.iter().all(Result::is_ok), MALFORMED),
        (matches!(replies.last(), Some(Ok(last)) if last.task_complete), UNFINISHED),
        (!screens.any(|screen| mentions(screen, &ERROR_WORDS)), FAILED),
        (commands.all(|command| typed.insert(&command.keystrokes)), REPEATED),
    ]
}

fn with_tools(kind: &dyn Kind, row: &Row) -> Vec<(bool, &'static str)> {
    let messages = row.conversation().map_or(&[][..], |conversation| &conversation.messages);
    let last = messages.last().filter(|last| last.role == Role::Assistant && last.calls.is_empty());
    let (mut calls, mut made) = (messages.iter().flat_map(|it| &it.calls), HashSet::new());
    vec![
        (kind.warning(row).is_none(), MALFORMED),
        (last.is_some_and(|last| !last.content.trim().is_empty()), "It does not end with a reply."),
        (last.is_some_and(|last| mentions(last, &CLOSING_WORDS)), UNFINISHED),
        (!messages.iter().any(|it| it.role == Role::Tool && mentions(it, &ERROR_WORDS)), FAILED),
        (calls.all(|call| made.insert(serde_json::json!([call.name, call.arguments]))), REPEATED),
    ]
}
