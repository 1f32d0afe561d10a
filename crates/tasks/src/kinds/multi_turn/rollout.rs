//! Takes a model through many items at a time, keeping each one's keys and values between turns.

use datapalate_data::{Call, Conversation, Message, Role};
use datapalate_engine::{Completion, Request, Stops};
use datapalate_render::{Question, Renderer};
use rand::RngExt;

use super::item::Item;
use crate::kind::total;
use crate::{Error, Evaluation, ItemScore, rng};

/// Open rollouts hold their keys and values, so this bounds memory. A longer item goes alone.
const TOKENS_AT_ONCE: usize = 8192;

/// What a model's message does.
#[derive(Clone, Debug, PartialEq)]
pub enum Act {
    Calls(Vec<Call>),
    /// Words for the user.
    Reply,
    /// Neither: nothing at all, or a call that cannot be read.
    Broken,
}

impl Act {
    pub fn of(text: &str, parse: impl Fn(&str) -> Result<Vec<Call>, String>) -> Self {
        let said = text.split_once("</think>").map_or(text, |(_, said)| said).trim();
        // Words may come before the calls, which then have the last line.
        let last = said.lines().last().unwrap_or_default();
        match parse(text).or_else(|_| parse(last)) {
            Ok(calls) if !calls.is_empty() => Self::Calls(calls),
            _ if said == "[]" => Self::Reply,
            _ if said.is_empty() || said.starts_with(['[', '{', '<']) => Self::Broken,
            _ if said.contains("<tool_call>") => Self::Broken,
            _ => Self::Reply,
        }
    }
}

/// An item under way.
pub trait Game {
    /// The conversation so far, followed by the message that is due. Nothing once it is over.
    fn due(&self) -> Option<Conversation>;

    /// Takes the model's message, and its log-probability of the one that was due.
    fn take(&mut self, text: String, act: Act, due_log_prob: f64);

    fn score(&self) -> ItemScore;
}

struct Rollout<'a> {
    item: u64,
    game: Box<dyn Game + 'a>,
    steps: u64,
    is_cut_off: bool,
}

pub fn evaluate(items: &[Item], mut evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
    let (mut scores, mut wave, mut tokens) = (Vec::new(), Vec::new(), 0);
    for (item, number) in items.iter().zip(0..) {
        let length = evaluation.renderer.question(&item.solution())?.prompt.len();
        if tokens + length > TOKENS_AT_ONCE && evaluation.model.keeps_dialogues() {
            scores.extend(play(std::mem::take(&mut wave), &mut evaluation)?);
            (evaluation.progress)(scores.len() as f64 / items.len() as f64);
            tokens = 0;
        }
        wave.push(Rollout { item: number, game: item.start(), steps: 0, is_cut_off: false });
        tokens += length;
    }
    scores.extend(play(wave, &mut evaluation)?);
    Ok(scores)
}

/// Each round asks for one message of every rollout that is still open.
fn play(mut wave: Vec<Rollout>, evaluation: &mut Evaluation) -> Result<Vec<ItemScore>, Error> {
    let Evaluation { model, renderer, decoding, seed, .. } = evaluation;
    let stops = Stops { tokens: renderer.stop_tokens().to_vec(), ..Stops::default() };
    loop {
        let (mut open, mut requests) = (Vec::new(), Vec::new());
        for rollout in &mut wave {
            let Some(due) = rollout.game.due() else { continue };
            let Question { prompt, answer } = renderer.question(&due)?;
            let seed = rng("rollout", &[*seed, rollout.item, rollout.steps]).random();
            requests.push(Request { prompt, draft: answer, seed, dialogue: Some(rollout.item) });
            open.push(rollout);
        }
        if open.is_empty() {
            break;
        }
        let completions = model.generate(&requests, decoding, &stops, &|_| {})?;
        for ((rollout, request), completion) in open.into_iter().zip(&requests).zip(completions) {
            rollout.take(renderer, request, completion)?;
        }
    }
    let score =
        |rollout: &Rollout| ItemScore { is_cut_off: rollout.is_cut_off, ..rollout.game.score() };
    Ok(wave.iter().map(score).collect())
}

impl Rollout<'_> {
    fn take(
        &mut self,
        renderer: &Renderer,
        request: &Request,
        completion: Completion,
    ) -> Result<(), Error> {
        let text = renderer.reply(&request.prompt, &completion.tokens)?;
        let act = match is_writable(renderer, &text) {
            true => Act::of(&text, |text| renderer.parse_calls(text)),
            false => Act::Broken,
        };
        self.steps += 1;
        self.is_cut_off |= !completion.stopped;
        self.game.take(text, act, total(&completion.draft_log_probs));
        Ok(())
    }
}

/// Whether the text can stand in a later prompt. If not, that is the model's failure and not ours.
fn is_writable(renderer: &Renderer, text: &str) -> bool {
    let turns = [(Role::User, "?"), (Role::Assistant, text), (Role::User, "?")];
    let messages = turns.map(|(role, text)| Message::new(role, text)).to_vec();
    renderer.prompt(&Conversation { tools: Vec::new(), messages }).is_ok()
}
