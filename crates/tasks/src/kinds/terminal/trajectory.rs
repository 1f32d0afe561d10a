//! A pool's rows, in the words that the model saw and wrote.

use datapalate_data::{Conversation, Message, Problem, Role};
use serde::Deserialize;

use super::action::{Action, Command};

/// Around the instruction, in the first message of Terminus's trajectories.
const BEFORE: &str = "Task Description:\n";
const AFTER: &str = "\n\nCurrent terminal state:\n";

/// The first message, as the words before its instruction, that, and the words after it.
pub fn framed(conversation: &Conversation) -> [&str; 3] {
    let first = conversation.messages.iter().find(|message| message.role == Role::User);
    let text = first.map_or("", |message| &message.content);
    let start = text.find(BEFORE).map_or(0, |at| at + BEFORE.len());
    let end = text[start..].rfind(AFTER).map_or(text.len(), |at| start + at);
    [&text[..start], &text[start..end], &text[end..]]
}

/// The question with which Terminus answers the first claim that a task is complete.
pub fn confirmation(conversation: &Conversation) -> Option<&str> {
    let claims = |message: &Message| {
        Action::parse(&message.content).is_ok_and(|action| action.task_complete)
    };
    let mut turns = conversation.messages.windows(2);
    let turn = turns.find(|pair| pair[0].role == Role::Assistant && claims(&pair[0]))?;
    turn[1].content.trim_end().lines().last().filter(|line| line.contains("task_complete"))
}

/// Each reply of the assistant, as an action if it is one.
pub fn actions(conversation: &Conversation) -> impl Iterator<Item = Result<Action, String>> {
    let replies = conversation.messages.iter().filter(|message| message.role == Role::Assistant);
    replies.map(|reply| Action::parse(&reply.content))
}

/// ATIF stores an action taken apart, as text and calls. This puts each together again.
pub fn as_written(conversation: &Conversation) -> Result<Conversation, Problem> {
    let mut messages: Vec<Message> = Vec::new();
    for step in conversation.messages.chunk_by(|a, b| (a.role, b.role) == (Role::Tool, Role::Tool))
    {
        let first = &step[0];
        let is_taken_apart = !first.calls.is_empty()
            || (first.content.starts_with("Analysis: ") && Action::parse(&first.content).is_err());
        messages.push(match first.role {
            Role::Tool => {
                let results = Vec::from_iter(step.iter().map(|result| result.content.as_str()));
                Message::new(Role::User, results.join("\n"))
            }
            Role::Assistant if is_taken_apart => {
                let content = format!("{:#}", serde_json::json!(action(first)?));
                Message { content, calls: Vec::new(), ..first.clone() }
            }
            _ => first.clone(),
        });
    }
    Ok(Conversation { tools: Vec::new(), messages })
}

fn action(Message { content, calls, .. }: &Message) -> Result<Action, Problem> {
    let (analysis, plan) = content.split_once("\nPlan: ").unwrap_or((content, ""));
    let analysis = analysis.strip_prefix("Analysis: ").unwrap_or(analysis);
    let mut action = Action { analysis: analysis.into(), plan: plan.into(), ..Action::default() };
    for call in calls {
        match (call.name.as_str(), Command::deserialize(&call.arguments)) {
            ("mark_task_complete", _) => action.task_complete = true,
            ("bash_command", Ok(command)) => action.commands.push(command),
            (name, _) => {
                return Err(Problem::in_field(
                    "tool_calls",
                    format!(
                        "the call of `{name:.60}` is neither `bash_command` with `keystrokes` nor \
                         `mark_task_complete`; other agents' trajectories suit --kind multi-turn"
                    ),
                ));
            }
        }
    }
    Ok(action)
}
