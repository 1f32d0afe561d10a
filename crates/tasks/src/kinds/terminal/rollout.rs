//! Takes a model through many attempts at a time, keeping each one's keys and values between turns.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use datapalate_data::{Message, Role};
use datapalate_engine::{Completion, Request, Stops};
use datapalate_render::Renderer;
use rand::RngExt;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::attempt::Attempt;
use super::exercise::Exercise;
use super::needs::Needs;
use crate::kind::total;
use crate::{Error, Evaluation, ItemScore, Row, rng, sha256};

/// For each task, as in DataSense-Bench.
pub const ATTEMPTS: usize = 3;
/// Open attempts hold their keys and values, so this bounds memory. One task's always go together.
const TOKENS_AT_ONCE: usize = 16_384;
const MOST_TASKS_AT_ONCE: usize = 24;
/// Shells mostly wait, so more of them run at once than there are cores.
const SHELLS_AT_ONCE: usize = 8;

struct Item<'a> {
    row: &'a Row,
    number: usize,
    exercise: Exercise,
    needs: Needs,
}

struct Rollout<'a> {
    item: &'a Item<'a>,
    /// Among all the evaluation's attempts.
    number: u64,
    attempt: Attempt<'a>,
    soft: f64,
    is_cut_off: bool,
}

/// Threads for work that waits on sandboxes.
pub fn shells() -> Result<ThreadPool, Error> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(SHELLS_AT_ONCE).build();
    Ok(pool.map_err(std::io::Error::other)?)
}

pub fn evaluate(rows: &[Row], mut evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
    let item = |(number, row)| {
        let exercise = Exercise::of(row).map_err(Error::Input)?;
        let needs = Needs::of(&exercise.folder).map_err(Error::Input)?;
        Ok(Item { row, number, exercise, needs })
    };
    let items: Vec<Item> = rows.iter().enumerate().map(item).collect::<Result<_, Error>>()?;
    let (shells, mut scores) = (shells()?, Vec::new());
    shells.install(|| items.par_iter().try_for_each(rehearse))?;
    let fitting = match evaluation.model.keeps_dialogues() {
        true => TOKENS_AT_ONCE / (ATTEMPTS * evaluation.renderer.max_tokens()),
        false => MOST_TASKS_AT_ONCE,
    };
    for wave in items.chunks(fitting.clamp(1, MOST_TASKS_AT_ONCE)) {
        scores.extend(play(wave, &shells, &mut evaluation)?);
        (evaluation.progress)(scores.len() as f64 / items.len() as f64);
    }
    Ok(scores)
}

/// A task made elsewhere may lack a program here, and must not then score 0. Once in a process.
fn rehearse(Item { row, number, exercise, .. }: &Item) -> Result<(), Error> {
    static SOUND: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let sound = || SOUND.lock().unwrap_or_else(PoisonError::into_inner);
    let key = sha256(serde_json::json!(exercise.folder).to_string());
    if sound().contains(&key) {
        return Ok(());
    }
    if let Some(cause) = exercise.folder.rehearse()? {
        let name = row.id.clone().unwrap_or_else(|| format!("item {}", number + 1));
        return Err(Error::Terminal(format!(
            "{name}: {cause}. Install what it lacks, or remove it"
        )));
    }
    sound().insert(key);
    Ok(())
}

/// Each round asks for one reply in every attempt that is still open.
fn play(
    wave: &[Item],
    shells: &ThreadPool,
    evaluation: &mut Evaluation,
) -> Result<Vec<ItemScore>, Error> {
    let Evaluation { model, renderer, decoding, scoring, seed, .. } = evaluation;
    let stops = Stops { tokens: renderer.stop_tokens().to_vec(), ..Stops::default() };
    let room = renderer.max_tokens().saturating_sub(decoding.max_new_tokens);
    let mut rollouts = Vec::new();
    for (item, repeat) in wave.iter().flat_map(|item| (0..ATTEMPTS).map(move |n| (item, n))) {
        let attempt = Attempt::new(&item.exercise, &item.needs, &scoring.folder);
        let number = (item.number * ATTEMPTS + repeat) as u64;
        rollouts.push(Rollout { item, number, attempt, soft: 0.0, is_cut_off: false });
    }
    for turn in 0.. {
        let (mut open, mut requests) = (Vec::new(), Vec::new());
        for rollout in rollouts.iter_mut().filter(|rollout| rollout.attempt.reward.is_none()) {
            let (prompt, draft) = if turn == 0 {
                let question = renderer.question(&rollout.item.exercise.opening_with_reply())?;
                (question.prompt, question.answer)
            } else {
                // A full context, or text that no prompt can hold, is the attempt's own doing.
                match renderer.prompt(&rollout.attempt.conversation) {
                    Ok(prompt) if prompt.len() <= room => (prompt, Vec::new()),
                    _ => {
                        rollout.attempt.end()?;
                        continue;
                    }
                }
            };
            let seed = rng("attempt", &[*seed, rollout.number, turn]).random();
            requests.push(Request { prompt, draft, seed, dialogue: Some(rollout.number) });
            open.push(rollout);
        }
        if open.is_empty() {
            break;
        }
        let replies = model.generate(&requests, decoding, &stops, &|_| {})?;
        let take = |((rollout, request), reply): ((&mut Rollout, _), _)| {
            rollout.take(renderer, request, reply)
        };
        shells.install(|| {
            open.into_par_iter().zip(&requests).zip(replies).with_max_len(1).try_for_each(take)
        })?;
    }
    Ok(rollouts.chunks(ATTEMPTS).map(score).collect())
}

impl Rollout<'_> {
    /// A reply that runs into the length limit ends its attempt.
    fn take(
        &mut self,
        renderer: &Renderer,
        request: &Request,
        reply: Completion,
    ) -> Result<(), Error> {
        let text = renderer.reply(&request.prompt, &reply.tokens)?;
        self.soft += total(&reply.draft_log_probs);
        self.is_cut_off = !reply.stopped;
        if self.is_cut_off {
            self.attempt.note(&text);
            return self.attempt.end();
        }
        self.attempt.step(&text)
    }
}

fn score(rollouts: &[Rollout]) -> ItemScore {
    let reward = |rollout: &Rollout| rollout.attempt.reward.unwrap_or_default();
    let told = |(rollout, number): (&Rollout, usize)| {
        let messages = rollout.attempt.conversation.messages.iter();
        let played = messages.skip_while(|message| message.role != Role::Assistant);
        let lines = played.map(|Message { content, .. }| format!("\n{content}"));
        format!("attempt {number}, reward {}:{}", reward(rollout), String::from_iter(lines))
    };
    ItemScore {
        score: 100.0 * rollouts.iter().map(reward).sum::<f64>() / ATTEMPTS as f64,
        soft: rollouts[0].soft,
        output: Vec::from_iter(rollouts.iter().zip(1..).map(told)).join("\n"),
        is_cut_off: rollouts.iter().any(|rollout| rollout.is_cut_off),
    }
}
