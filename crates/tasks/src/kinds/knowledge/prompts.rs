//! What the student, the teacher and the model under test read.
//!
//! A change here changes scores, so it must raise the kind's `scoring_version`.

use datapalate_data::{Conversation, Knowledge, Message, Problem, Role};
use datapalate_render::{Example, Rendered, Renderer};

use crate::{Error, Loss};

const INSTRUCTION: &str = "Be brief.";
/// Of a continuation, only these are trained on, and then the end token.
const CONTINUATION_TOKENS: usize = 128;
/// Beyond this, the teacher's context loses its beginning.
const TEACHER_TOKENS: usize = 2048;

fn asking(text: &str) -> Conversation {
    let messages = vec![Message::new(Role::System, INSTRUCTION), Message::new(Role::User, text)];
    Conversation { tools: Vec::new(), messages }
}

/// A question alone, up to where the reply starts.
pub fn prompt(renderer: &Renderer, question: &str) -> Result<Vec<u32>, Error> {
    Ok(renderer.prompt(&asking(question.trim()))?)
}

pub fn student(renderer: &Renderer, row: &Knowledge) -> Result<Rendered, Error> {
    let mut conversation = asking(row.question.trim());
    conversation.messages.push(Message::new(Role::Assistant, row.continuation.trim()));
    let mut rendered = renderer.examples(&conversation)?;
    for Example { tokens, supervised } in &mut rendered.examples {
        let end = supervised.iter().take_while(|is_supervised| !**is_supervised).count()
            + CONTINUATION_TOKENS;
        if tokens.len() > end {
            tokens.truncate(end);
            tokens.extend(renderer.stop_tokens().first());
            supervised.truncate(tokens.len());
            // What the length limit took would not have been trained on anyway.
            rendered.cut_tokens = 0;
        }
    }
    Ok(rendered)
}

pub fn teacher(renderer: &Renderer, row: &Knowledge) -> Result<Example, Error> {
    let examples = student(renderer, row)?.examples.into_iter();
    let pairs = examples.flat_map(|example| example.tokens.into_iter().zip(example.supervised));
    let reply: Vec<u32> =
        pairs.filter_map(|(token, is_supervised)| is_supervised.then_some(token)).collect();

    let mut context = row.context.clone();
    loop {
        let tokens = teacher_prompt(renderer, &context, &row.question)?;
        let excess = (tokens.len() + reply.len()).saturating_sub(TEACHER_TOKENS);
        if excess == 0 || context.is_empty() {
            let supervised = [vec![false; tokens.len()], vec![true; reply.len()]].concat();
            return Ok(Example { tokens: [tokens, reply].concat(), supervised });
        }
        // The text is cut, and not its tokens, which may end within a character.
        let context_tokens = renderer.encode_text(&context)?;
        let lost =
            renderer.decode(&context_tokens[..excess.min(context_tokens.len())])?.chars().count();
        context = context.chars().skip(lost.max(1)).collect();
    }
}

fn teacher_prompt(renderer: &Renderer, context: &str, question: &str) -> Result<Vec<u32>, Error> {
    prompt(renderer, &format!("Context: {context}\nQuestion: {}", question.trim()))
}

/// What [`student`] or [`teacher`] would cut off.
pub fn overflow(
    renderer: &Renderer,
    row: &Knowledge,
    loss: Loss,
) -> Result<Option<Problem>, Error> {
    let reply = renderer.encode_text(row.continuation.trim())?.len();
    if reply > CONTINUATION_TOKENS {
        let fault = format!(
            "it has {reply} tokens, and no more than {CONTINUATION_TOKENS} are trained on; shorten it"
        );
        return Ok(Some(Problem::in_field("teacher_continuation", fault)));
    }
    if loss != Loss::Distillation {
        return Ok(None);
    }
    let read = teacher_prompt(renderer, &row.context, &row.question)?.len() + reply + 1;
    Ok((read > TEACHER_TOKENS).then(|| {
        let fault = format!("the teacher would have {read} tokens to read, and reads no more than {TEACHER_TOKENS}; split the passage");
        Problem::in_field("context", fault)
    }))
}

pub fn shorten(renderer: &Renderer, row: &mut Knowledge) -> Result<(), Error> {
    loop {
        let tokens = renderer.encode_text(row.continuation.trim())?;
        if tokens.len() <= CONTINUATION_TOKENS {
            return Ok(());
        }
        // The text is cut, and not its tokens, which may end within a character.
        let kept = renderer.decode(&tokens[..CONTINUATION_TOKENS])?.chars().count();
        let kept = kept.min(row.continuation.chars().count() - 1);
        row.continuation = row.continuation.chars().take(kept).collect();
    }
}
