//! Faults for trajectories that came from elsewhere, and so cannot be run again.

use datapalate_data::{Conversation, Message, Role};
use rand::seq::IndexedRandom;
use serde_json::Value;

use crate::{Operator, Rng, Row};

const SKIPPED_CALLS: &str = "skipped_calls";
const REPEATED_CALLS: &str = "repeated_calls";
const WRONG_ARGUMENTS: &str = "wrong_arguments";
const DONORS_TRIED: usize = 20;

pub const OPERATORS: [Operator; 3] = [
    Operator { name: WRONG_ARGUMENTS, of_form: false, weight: 2.0 },
    Operator { name: SKIPPED_CALLS, of_form: false, weight: 1.0 },
    Operator { name: REPEATED_CALLS, of_form: true, weight: 1.0 },
];

pub fn apply(
    operator: &str,
    conversation: &Conversation,
    donors: &[Row],
    rng: &mut Rng,
) -> Option<Conversation> {
    // Each message, with the results that follow it.
    let steps = conversation.messages.chunk_by(|_, next| next.role == Role::Tool);
    let has_calls = |step: &&[Message]| !step[0].calls.is_empty();
    let messages: Vec<Message> = match operator {
        SKIPPED_CALLS => steps.filter(|step| !has_calls(step)).flatten().cloned().collect(),
        REPEATED_CALLS => {
            let repeated = steps.flat_map(|step| vec![step; 1 + usize::from(has_calls(&step))]);
            repeated.flatten().cloned().collect()
        }
        WRONG_ARGUMENTS => with_borrowed_arguments(&conversation.messages, donors, rng),
        _ => return None,
    };
    let has_reply = messages.iter().any(Message::is_trained);
    has_reply.then(|| Conversation { tools: conversation.tools.clone(), messages })
}

/// Each call's first argument takes a value of the same type from another row.
fn with_borrowed_arguments(messages: &[Message], donors: &[Row], rng: &mut Rng) -> Vec<Message> {
    let lent = donors.sample(rng, DONORS_TRIED).filter_map(Row::conversation);
    let calls = lent.flat_map(|donor| &donor.messages).flat_map(|message| &message.calls);
    let values: Vec<&Value> = calls.flat_map(|call| call.arguments.values()).collect();
    let mut messages = messages.to_vec();
    let calls = messages.iter_mut().flat_map(|message| &mut message.calls);
    for argument in calls.filter_map(|call| call.arguments.values_mut().next()) {
        let same_type =
            |value: &Value| std::mem::discriminant(value) == std::mem::discriminant(argument);
        let others: Vec<&Value> =
            values.iter().copied().filter(|value| same_type(value) && *value != argument).collect();
        if let Some(other) = others.choose(rng) {
            *argument = (*other).clone();
        }
    }
    messages
}
