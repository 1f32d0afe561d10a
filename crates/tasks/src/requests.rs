//! When the system turn is part of what a row asks.
//!
//! Mostly it is not: an item that is put under another system prompt has still been copied. But where
//! one file has the same words under several, the system turn is what tells those rows apart.

use std::collections::{HashMap, HashSet};

use datapalate_data::{Body, Role};

use crate::{Kind, Row, normalised};

pub struct Requests<'a> {
    kind: &'a dyn Kind,
    /// The normalised requests that come under several system turns.
    open: HashSet<String>,
}

impl<'a> Requests<'a> {
    pub fn among<'r>(kind: &'a dyn Kind, rows: impl IntoIterator<Item = &'r Row>) -> Self {
        Self { kind, open: HashSet::new() }.and_among(rows)
    }

    /// Also looks at another file's rows, without comparing them with the first's.
    #[must_use]
    pub fn and_among<'r>(mut self, rows: impl IntoIterator<Item = &'r Row>) -> Self {
        let rows = Vec::from_iter(rows);
        if rows.iter().all(|row| system(row).is_empty()) {
            return self;
        }
        let mut first = HashMap::new();
        for row in rows {
            let request = normalised(&self.kind.request(row));
            if *first.entry(request.clone()).or_insert(system(row)) != system(row) {
                self.open.insert(request);
            }
        }
        self
    }

    /// What the row asks.
    pub fn of(&self, row: &Row) -> String {
        self.framed(row, self.kind.request(row))
    }

    /// `text`, after the row's system turn if that counts.
    pub(crate) fn framed(&self, row: &Row, text: String) -> String {
        let counts =
            !self.open.is_empty() && self.open.contains(&normalised(&self.kind.request(row)));
        if counts { format!("{}\n{text}", system(row)) } else { text }
    }
}

/// The text of the row's first system turn, which is empty if it has none.
pub(crate) fn system(row: &Row) -> &str {
    match &row.body {
        Body::Chat { conversation, .. } => {
            let turn = conversation.messages.iter().find(|message| message.role == Role::System);
            turn.map_or("", |turn| turn.content.trim())
        }
        Body::Choice(choice) => choice.system.trim(),
        _ => "",
    }
}
