//! A passage of the pool, and the rows that can be written about it.

use datapalate_data::{Body, Knowledge, Passage};

use super::admission::CONTINUATION_CHARACTERS;
use crate::Row;

/// The words by which a question names a passage, at most.
const SUBJECT_WORDS: usize = 12;

#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub id: &'a str,
    pub category: &'a str,
    /// Empty if there is none.
    pub title: &'a str,
    pub text: &'a str,
}

impl<'a> Source<'a> {
    /// Nothing for a row that is not a passage with an id.
    pub fn of(row: &'a Row) -> Option<Self> {
        let Body::Text(Passage { title, text }) = &row.body else { return None };
        Some(Self { id: row.id.as_ref()?, category: &row.category, title, text })
    }

    /// A dataset's row on this passage. The continuation is cut to the length that a row may have.
    pub fn row(self, question: String, continuation: String) -> Row {
        let body = Body::Knowledge(Knowledge {
            context_id: self.id.into(),
            context: self.text.into(),
            question,
            continuation: continuation.trim().chars().take(CONTINUATION_CHARACTERS).collect(),
        });
        Row { id: None, category: self.category.into(), group: None, body }
    }

    /// What a question can call the passage: its title, or else its first words.
    pub fn subject(self) -> String {
        let first =
            |text: &str| Vec::from_iter(text.split_whitespace().take(SUBJECT_WORDS)).join(" ");
        match first(self.title) {
            title if title.is_empty() => format!("\"{}\"", first(self.text)),
            title => title,
        }
    }

    /// The question that fits any passage, answered by as many of its first sentences.
    pub fn generic(self, most_sentences: usize) -> Row {
        let told: Vec<&str> = sentences(self.text).take(most_sentences).collect();
        self.row(format!("What do you know about {}?", self.subject()), told.join(" "))
    }
}

/// Splits at line ends, and after a full stop, question mark or exclamation mark that a space
/// follows or is part of.
pub fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let mut previous = ' ';
    let is_break = move |next: char| {
        let follows_mark = ['.', '?', '!'].contains(&std::mem::replace(&mut previous, next));
        ['\n', '。', '？', '！'].contains(&next) || (follows_mark && next.is_whitespace())
    };
    text.split_inclusive(is_break).map(str::trim).filter(|sentence| !sentence.is_empty())
}
