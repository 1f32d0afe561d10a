//! The rules for a dataset's rows, the pool's passages and the probes.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use datapalate_data::{Body, Choice, Knowledge, Passage, Problem, Role};

use super::Source;
use crate::kinds::wrong_body;
use crate::{Row, Rules, TaskFiles, composed, words};

const QUESTION_WORDS: RangeInclusive<usize> = 4..=80;
pub const CONTINUATION_CHARACTERS: usize = 4000;

/// Why a row may not ask this, if it may not.
pub fn question_fault(question: &str) -> Option<String> {
    let (least, most) = (*QUESTION_WORDS.start(), *QUESTION_WORDS.end());
    // In a script without spaces, characters reach the least and never pass the most.
    let words = question.split_whitespace().count().max(words(question).take(least).count());
    if !QUESTION_WORDS.contains(&words) {
        return Some(format!(
            "a question has {least} to {most} words, and this has {words}; reword it"
        ));
    }
    let is_asked = question.trim_end().ends_with(['?', '？', '؟']);
    (!is_asked).then(|| "a question must end in `?`; reword it".into())
}

/// Questions are the same if they are equal in this form.
pub fn folded(question: &str) -> String {
    Vec::from_iter(composed(question).split_whitespace()).join(" ").to_lowercase()
}

pub fn lesson(read: &datapalate_data::Row) -> Result<Body, Problem> {
    let Body::Knowledge(row) = &read.body else {
        return Err(Problem::new(format!(
            "expected a row with `context_qid`, `context`, `question` and `teacher_continuation`, \
             found {} ({} layout); write rows about the pool's passages",
            read.body.describe(),
            read.layout
        )));
    };
    if let Some(fault) = question_fault(&row.question) {
        return Err(Problem::in_field("question", fault));
    }
    let characters = row.continuation.trim().chars().count();
    if characters > CONTINUATION_CHARACTERS {
        return Err(Problem::in_field(
            "teacher_continuation",
            format!("it has {characters} characters; shorten it to {CONTINUATION_CHARACTERS}"),
        ));
    }
    Ok(Body::Knowledge(Knowledge { context_id: row.context_id.trim().into(), ..row.clone() }))
}

/// A question with its answer, as in a list of frequently asked ones, is a passage too.
pub fn passage(read: &datapalate_data::Row) -> Result<Body, Problem> {
    let untitled = |text: String| Passage { title: String::new(), text };
    let passage = match &read.body {
        Body::Text(passage) | Body::Document(passage) => passage.clone(),
        // A passage in a folder that has `queries` in its name is read as a query.
        Body::Query(text) => {
            let title = read.fields.get("title").and_then(|title| title.as_str());
            Passage { title: title.unwrap_or_default().into(), text: text.clone() }
        }
        Body::Chat { conversation, .. } => match conversation.messages.as_slice() {
            [asked, reply] if (asked.role, reply.role) == (Role::User, Role::Assistant) => {
                untitled(format!("{}\n{}", asked.content.trim(), reply.content.trim()))
            }
            _ => return Err(wrong_body("a passage, or one question with its answer", read)),
        },
        _ => return Err(wrong_body("a passage", read)),
    };
    if passage.text.trim().is_empty() {
        return Err(Problem::in_field(
            "text",
            "the passage is empty; fill it in, or remove the row",
        ));
    }
    Ok(Body::Text(passage))
}

pub fn probe(read: &datapalate_data::Row) -> Result<Body, Problem> {
    match &read.body {
        Body::Choice(Choice { options, .. })
            if options.iter().any(|option| option.trim().is_empty()) =>
        {
            Err(Problem::in_field("options", "an option is empty; fill it in, or remove it"))
        }
        Body::Choice(Choice { system, .. }) if !system.is_empty() => Err(Problem::in_field(
            "system",
            "a probe is asked without a system turn; move it into the question, or set it aside \
             with --map system=",
        )),
        Body::Choice(_) => Ok(read.body.clone()),
        body => Err(Problem::new(format!(
            "expected a multiple-choice question, found {} ({} layout); name the column of its \
             options with --map options=COLUMN, or of its wrong answers with --map distractors=COLUMN",
            body.describe(),
            read.layout
        ))),
    }
}

/// Contexts are the pool's, if the task has a pool, and no question or id comes twice.
pub fn rules(files: &TaskFiles) -> Rules<'_> {
    let passages = files.pool.iter().chain(&files.sources).filter_map(Source::of);
    let texts: HashMap<&str, &str> = passages.map(|passage| (passage.id, passage.text)).collect();
    let (mut asked, mut ids) = (HashSet::new(), HashSet::new());
    Box::new(move |row: &Row| {
        let Body::Knowledge(Knowledge { context_id, context, question, .. }) = &row.body else {
            return Ok(());
        };
        match texts.get(context_id.as_str()) {
            Some(text) if text != context => return Err(edited(context_id, context, text)),
            None if !files.pool.is_empty() => {
                let message =
                    format!("no passage of the pool has the id `{context_id:.60}`; copy one");
                return Err(Problem::in_field("context_qid", message));
            }
            _ => {}
        }
        if !asked.insert((context_id.clone(), folded(question))) {
            let message = "an earlier row asks the same of this passage; reword or remove one";
            return Err(Problem::in_field("question", message));
        }
        if row.id.clone().is_some_and(|id| !ids.insert(id)) {
            let message = "an earlier row has the same id; make it unique, or leave it out";
            return Err(Problem::in_field("id", message));
        }
        Ok(())
    })
}

fn edited(id: &str, context: &str, text: &str) -> Problem {
    let same = context.chars().zip(text.chars()).take_while(|(a, b)| a == b).count();
    let [found, expected] =
        [context, text].map(|whole| String::from_iter(whole.chars().skip(same).take(20)));
    let message = format!(
        "from character {}, it has {found:?} where passage `{id:.60}` has {expected:?}; copy the \
         passage's text unedited",
        same + 1
    );
    Problem::in_field("context", message)
}
