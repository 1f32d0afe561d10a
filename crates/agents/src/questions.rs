//! Agents that write the rows of a `knowledge` task.

use std::collections::{HashMap, HashSet};

use datapalate_arena::{Sampling, Selection, View};
use datapalate_records::Error;
use datapalate_tasks::kinds::knowledge::{Source, folded, question_fault, sentences};
use datapalate_tasks::{KindInfo, Loss, Row, rng, subset};

use crate::Selector;

pub const GENERIC: Selector = Selector::writing("generic-question", has_teacher, |view| {
    Ok(Selection::Rows(generic(view)?, None))
});
pub const GAPS: Selector =
    Selector::writing("fill-the-gap", has_teacher, |view| Ok(Selection::Rows(gaps(view)?, None)));
pub const HELPER: Selector = Selector::writing("helper-questions", has_teacher, |view| {
    Ok(Selection::Rows(helper(view)?, None))
});

/// Of a sentence's words, those that a question quotes. More would break the rule on its length.
const QUOTED_WORDS: usize = 60;
const QUESTION_TOKENS: usize = 32;
/// It has no examples, since a small model asks about those instead.
const HELPER_PROMPT: &str =
    "Turn this statement into a question that starts with What, Where or Which.\nStatement: ";

fn has_teacher(kind: KindInfo) -> bool {
    kind.losses.contains(&Loss::Distillation)
}

/// The passages that the splits draw on or, if the task does not say, all. In random order.
fn passages<'a>(view: &View<'a>) -> Vec<Source<'a>> {
    let rows = if view.sources().is_empty() { view.pool() } else { view.sources() };
    let shuffled = subset(rows, usize::MAX, &mut rng("passages", &[view.seed]));
    shuffled.into_iter().filter_map(Source::of).collect()
}

/// One question for each passage, answered by the whole of it.
fn generic(view: &View) -> Result<Vec<Row>, Error> {
    Ok(passages(view)
        .iter()
        .take(view.count())
        .map(|passage| passage.generic(usize::MAX))
        .collect())
}

/// A sentence, and the word of it that is most worth asking for.
struct Statement<'a> {
    passage: Source<'a>,
    sentence: &'a str,
    keyword: &'a str,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Every passage's sentence with the rarest word, then every passage's second, and so on. Rare
/// words are likelier to be facts, and the budget seldom covers every sentence.
fn statements<'a>(view: &View<'a>) -> Vec<Statement<'a>> {
    let mut passages_with: HashMap<String, usize> = HashMap::new();
    for passage in view.pool().iter().filter_map(Source::of) {
        let distinct: HashSet<String> = words(passage.text).map(str::to_lowercase).collect();
        distinct.into_iter().for_each(|word| *passages_with.entry(word).or_default() += 1);
    }
    let commonness = |word: &&str| passages_with.get(&word.to_lowercase()).copied();

    let mut turns: Vec<(usize, Statement)> = Vec::new();
    for passage in passages(view).into_iter().take(view.count()) {
        let title: HashSet<&str> = words(passage.title).collect();
        let statement = |sentence: &'a str| {
            let quoted = sentence.split_whitespace().take(QUOTED_WORDS).flat_map(words);
            let keyword = quoted.filter(|word| !title.contains(word)).min_by_key(commonness)?;
            Some(Statement { passage, sentence, keyword })
        };
        let told = sentences(passage.text).filter(|sentence| !sentence.ends_with('?'));
        let mut statements: Vec<Statement> = told.filter_map(statement).collect();
        statements.sort_by_cached_key(|statement| commonness(&statement.keyword));
        turns.extend(statements.into_iter().enumerate());
    }
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, statement)| statement).collect()
}

/// The rows so far, which keep to the kind's rules.
#[derive(Default)]
struct Written<'a> {
    rows: Vec<Row>,
    asked: HashSet<(&'a str, String)>,
}

impl<'a> Written<'a> {
    /// The reply is the whole sentence, since a small teacher seldom starts with the bare answer.
    fn add(&mut self, statement: &Statement<'a>, question: String) {
        let Statement { passage, sentence, .. } = *statement;
        if question_fault(&question).is_none() && self.asked.insert((passage.id, folded(&question)))
        {
            self.rows.push(passage.row(question, sentence.into()));
        }
    }

    fn finished(mut self, view: &View, otherwise: &str) -> Result<Vec<Row>, Error> {
        self.rows.truncate(view.count());
        if self.rows.is_empty() { Err(Error::Input(otherwise.into())) } else { Ok(self.rows) }
    }
}

fn gaps(view: &View) -> Result<Vec<Row>, Error> {
    let mut written = Written::default();
    for statement in statements(view) {
        let Statement { passage, sentence, keyword } = statement;
        let blanked = |part: &str| match words(part).any(|word| word == keyword) {
            true => part.replacen(keyword, "___", 1),
            false => part.to_owned(),
        };
        let quoted: Vec<String> =
            sentence.split_whitespace().take(QUOTED_WORDS).map(blanked).collect();
        // An untitled passage goes by its first words, which could give the answer away.
        let about = match passage.title.trim() {
            "" => String::new(),
            _ => format!("{}: ", passage.subject()),
        };
        written.add(&statement, format!("{about}{} What fills the gap?", quoted.join(" ")));
    }
    written.finished(view, "the passages have no sentence to make a gap in; choose another agent")
}

/// Asks for a question on one sentence after another, until enough of them keep to the rules.
fn helper(view: &View) -> Result<Vec<Row>, Error> {
    let sampling = Sampling { max_tokens: QUESTION_TOKENS, ..Sampling::default() };
    let (statements, mut written) = (statements(view), Written::default());
    // A helper that fails this often will not do better with the remaining sentences.
    let mut waiting = &statements[..statements.len().min(view.count().saturating_mul(3))];
    while !waiting.is_empty() && written.rows.len() < view.count() {
        let asked;
        (asked, waiting) = waiting.split_at(waiting.len().min(view.count() - written.rows.len()));
        let prompt = |statement: &Statement| format!("{HELPER_PROMPT}{}", statement.sentence);
        let replies =
            view.small_model_call(&Vec::from_iter(asked.iter().map(prompt)), &sampling)?;
        for (statement, reply) in asked.iter().zip(replies) {
            if let Some(question) = first_question(&reply.text) {
                written.add(statement, question.into());
            }
        }
    }
    written
        .finished(view, "the helper model wrote no usable question; name another in `helper.model`")
}

/// Without a label or a lead-in before it.
fn first_question(reply: &str) -> Option<&str> {
    let asked = &reply[..=reply.find('?')?];
    Some(asked.rsplit(['\n', ':']).next()?.trim_start_matches([' ', '"', '*']))
}
