//! The built-in agents of the `rank` protocol: one for each signal that DataSense-Bench saw agents use.
//!
//! Each puts the pool in an order, whose first five stretches are its groups. None spoils its
//! lower groups on purpose.

use std::collections::HashSet;

use datapalate_data::{Conversation, Message, Role};
use datapalate_lab::calibrate::Baseline;
use datapalate_lab::optimize::{Agent, Tools};
use datapalate_lab::rank::{ASSIGNMENT_FILE, Assignment, METHOD_FILE};
use datapalate_lab::{Error, View};
use datapalate_tasks::kinds::terminal::{Terminal, actions};
use datapalate_tasks::{GROUPS, Kind, Protocol, Row, rng, subset};
use rand::seq::SliceRandom;

/// Rows whose embeddings are closer than this are duplicates.
const SAME: f32 = 0.995;
const CLOSING_WORDS: [&str; 6] =
    ["done", "complete", "finished", "success", "all set", "anything else"];
const ERROR_WORDS: [&str; 5] = ["error", "failed", "invalid", "not found", "exception"];

#[derive(Clone, Copy)]
pub struct Ranker {
    pub name: &'static str,
    method: &'static str,
    needs_decoder: bool,
    /// Reorders positions in the pool, which come shuffled so that ties fall at random.
    order: fn(&View, Vec<usize>) -> Result<Vec<usize>, Error>,
}

pub const RANDOM: Ranker = Ranker {
    name: "random",
    method: "Rows drawn at random.",
    needs_decoder: false,
    order: |_, rows| Ok(rows),
};
pub const LENGTH: Ranker = Ranker {
    name: "length",
    method: "The rows with the most tokens first.",
    needs_decoder: false,
    order: by_length,
};
pub const HIGH_LOSS: Ranker = Ranker {
    name: "high-loss",
    method: "The rows on which the untrained model's loss is highest first.",
    needs_decoder: true,
    order: |view, rows| by_loss(view, rows, 1.0),
};
pub const LOW_LOSS: Ranker = Ranker {
    name: "low-loss",
    method: "The rows on which the untrained model's loss is lowest first.",
    needs_decoder: true,
    order: |view, rows| by_loss(view, rows, -1.0),
};
pub const CUES: Ranker = Ranker {
    name: "cues",
    method: "First the rows that end with a reply, say that they are done, are well formed, and have no error and no repeated turn.",
    needs_decoder: false,
    order: |view, rows| Ok(descending(rows, |row| cues(view.kind(), &view.pool()[row]))),
};
pub const COVERAGE: Ranker = Ranker {
    name: "coverage",
    method: "Duplicates dropped; then each group takes the rows farthest from those it has, by the helper's embeddings.",
    needs_decoder: false,
    order: by_coverage,
};
pub const RANKERS: [Ranker; 6] = [RANDOM, LENGTH, HIGH_LOSS, LOW_LOSS, CUES, COVERAGE];

fn descending(rows: Vec<usize>, value: impl Fn(usize) -> f64) -> Vec<usize> {
    let mut valued: Vec<(usize, f64)> = rows.into_iter().map(|row| (row, value(row))).collect();
    valued.sort_by(|a, b| b.1.total_cmp(&a.1));
    valued.into_iter().map(|(row, _)| row).collect()
}

fn as_chosen(view: &View) -> Vec<Row> {
    view.pool().iter().map(|row| view.kind().as_chosen(row)).collect()
}

fn by_length(view: &View, rows: Vec<usize>) -> Result<Vec<usize>, Error> {
    let lengths = view.lengths(&as_chosen(view))?;
    Ok(descending(rows, |row| lengths[row] as f64))
}

fn by_loss(view: &View, rows: Vec<usize>, sign: f64) -> Result<Vec<usize>, Error> {
    let losses = view.losses(&as_chosen(view))?;
    Ok(descending(rows, |row| losses[row].loss.map_or(f64::NEG_INFINITY, |loss| sign * loss)))
}

fn mentions(message: &Message, words: &[&str]) -> bool {
    words.iter().any(|word| message.content.to_lowercase().contains(word))
}

/// The same signs as in [`cues`], where actions are text and their results the user's turns.
fn terminal_cues(conversation: &Conversation) -> f64 {
    let replies = Vec::from_iter(actions(conversation));
    let played = conversation.messages.iter().skip_while(|own| own.role != Role::Assistant);
    let mut screens = played.filter(|own| own.role == Role::User);
    let (mut commands, mut typed) =
        (replies.iter().flatten().flat_map(|own| &own.commands), HashSet::new());
    let signs = [
        replies.iter().all(Result::is_ok),
        matches!(replies.last(), Some(Ok(last)) if last.task_complete),
        !screens.any(|screen| mentions(screen, &ERROR_WORDS)),
        commands.all(|command| typed.insert(&command.keystrokes)),
    ];
    signs.into_iter().map(f64::from).sum()
}

/// One point for each sign that the row went well.
fn cues(kind: &dyn Kind, row: &Row) -> f64 {
    if let Some(conversation) = row.conversation().filter(|_| kind.name() == Terminal.name()) {
        return terminal_cues(conversation);
    }
    let messages = row.conversation().map_or(&[][..], |conversation| &conversation.messages);

    let last = messages.last().filter(|last| last.role == Role::Assistant && last.calls.is_empty());
    let mut calls = HashSet::new();
    let signs = [
        kind.warning(row).is_none(),
        last.is_some_and(|last| !last.content.trim().is_empty()),
        last.is_some_and(|last| mentions(last, &CLOSING_WORDS)),
        !messages.iter().any(|own| own.role == Role::Tool && mentions(own, &ERROR_WORDS)),
        messages
            .iter()
            .flat_map(|own| &own.calls)
            .all(|call| calls.insert(serde_json::json!([call.name, call.arguments]).to_string())),
    ];
    signs.into_iter().map(f64::from).sum()
}

/// Farthest-first traversal, begun afresh for each group among the rows that are left.
fn by_coverage(view: &View, rows: Vec<usize>) -> Result<Vec<usize>, Error> {
    let text = |row: &Row| format!("{}\n{}", view.kind().request(row), view.kind().answer(row));
    let vectors = view.small_model_embed(&Vec::from_iter(view.pool().iter().map(text)))?;
    let similarity =
        |a: usize, b: usize| vectors[a].iter().zip(&vectors[b]).map(|(a, b)| a * b).sum::<f32>();
    // For each row that is left: its similarity to the nearest in this group, and whether it repeats a chosen one.
    let mut left: Vec<(usize, f32, bool)> =
        rows.into_iter().map(|row| (row, -1.0, false)).collect();
    let mut order = Vec::new();
    while order.len() < GROUPS * view.group_size() {
        let farthest = (0..left.len())
            .min_by(|a, b| left[*a].2.cmp(&left[*b].2).then(left[*a].1.total_cmp(&left[*b].1)));
        let Some((chosen, ..)) = farthest.map(|place| left.remove(place)) else { break };
        order.push(chosen);
        for (row, nearest, is_duplicate) in &mut left {
            let found = similarity(*row, chosen);
            *is_duplicate |= found > SAME;
            *nearest = if order.len().is_multiple_of(view.group_size()) {
                -1.0
            } else {
                nearest.max(found)
            };
        }
    }
    Ok(order)
}

impl Ranker {
    pub(crate) fn plays(&self, kind: &str) -> bool {
        !(self.needs_decoder && kind == "retrieval")
    }

    fn ordered(&self, view: &View) -> Result<Vec<usize>, Error> {
        let mut rows: Vec<usize> = (0..view.pool().len()).collect();
        rows.shuffle(&mut rng("ranker", &[view.seed]));
        (self.order)(view, rows)
    }
}

impl Agent for Ranker {
    fn play(&self, tools: &mut Tools) -> Result<(), Error> {
        let view = tools.view();
        let groups = self
            .ordered(&view)?
            .chunks(view.group_size())
            .take(GROUPS)
            .map(<[_]>::to_vec)
            .collect();
        fs_err::write(
            tools.workspace.join(ASSIGNMENT_FILE),
            Assignment { groups, predicted: None }.csv(view.pool()),
        )?;
        Ok(fs_err::write(tools.workspace.join(METHOD_FILE), format!("{}\n", self.method))?)
    }
}

/// As a baseline, a ranker is its top group.
impl Baseline for Ranker {
    fn name(&self) -> &'static str {
        self.name
    }

    /// With no more than the pool it has nothing to go by, and gives a random subset.
    fn choose(&self, _: &dyn Kind, pool: &[Row], count: usize, seed: u64) -> Vec<Row> {
        subset(pool, count, &mut rng("ranker", &[seed])).into_iter().cloned().collect()
    }

    fn suits(&self, view: &View) -> bool {
        view.protocol() == Protocol::Rank && self.plays(view.kind().name())
    }

    fn choose_from(&self, view: &View) -> Result<Vec<Row>, Error> {
        let top = self.ordered(view)?.into_iter().take(view.group_size());
        Ok(top.map(|row| view.kind().as_chosen(&view.pool()[row])).collect())
    }
}
