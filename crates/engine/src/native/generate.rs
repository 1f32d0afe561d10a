//! Batched decoding with a KV cache.
//!
//! A request's prompt and draft go through in one pass, sharing any prefix with their neighbours.
//! If the model leaves the draft, the sequence joins those that are decoded a token at a time, and
//! others take their places as they end.

use std::collections::HashMap;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::attention::Past;
use super::batch::{Batch, by_prefix, by_tokens, common_prefix};
use super::decoder::{Decoder, Memory, Pass};
use super::kernels::Matrix;
use super::logits::{choose, log_prob};
use super::trunk::Trunk;
use crate::{Completion, Decoding, Error, OnProgress, Request, Stops};

/// More sequences than this gain little, since the weights are then read slower than they are used.
const SEQUENCES_PER_STEP: usize = 64;
const MEMORY_BYTES: usize = 512 << 20;

/// The tokens that each open dialogue has seen, and their keys and values.
pub type Dialogues = HashMap<u64, (Vec<u32>, Memory)>;

pub struct Generator<'a> {
    pub model: &'a Decoder,
    pub trunk: &'a Trunk,
    pub decoding: &'a Decoding,
    pub stops: &'a Stops,
}

struct Sequence<'a> {
    index: usize,
    request: &'a Request,
    memory: Memory,
    /// How many of the prompt's tokens `memory` held at the start.
    remembered: usize,
    rng: ChaCha8Rng,
    completion: Completion,
    ended: bool,
}

impl Generator<'_> {
    pub fn generate(
        &self,
        requests: &[Request],
        dialogues: &mut Dialogues,
        progress: OnProgress,
    ) -> Result<Vec<Completion>, Error> {
        let mut earlier = std::mem::take(dialogues);
        let mut waiting = admissions(requests, &earlier).into_iter().peekable();
        let mut completions = vec![Completion::default(); requests.len()];
        let (mut active, mut done) = (Vec::<Sequence>::new(), 0);

        while done < requests.len() {
            let bytes: usize = active.iter().flat_map(|s| &s.memory).map(Past::bytes).sum();
            match waiting.next_if(|_| active.len() < SEQUENCES_PER_STEP && bytes < MEMORY_BYTES) {
                Some(admitted) => {
                    let start = |index: &usize| self.start(*index, &requests[*index], &mut earlier);
                    let mut fresh: Vec<Sequence> = admitted.iter().map(start).collect();
                    self.read_prompts(&mut fresh)?;
                    active.append(&mut fresh);
                }
                None => self.step(&mut active)?,
            }
            for sequence in active.extract_if(.., |sequence| sequence.ended) {
                if let Some(name) = sequence.request.dialogue {
                    dialogues.insert(name, (sequence.seen(), sequence.memory));
                }
                completions[sequence.index] = sequence.completion;
                done += 1;
                progress(done as f64 / requests.len() as f64);
            }
        }
        Ok(completions)
    }

    fn start<'r>(
        &self,
        index: usize,
        request: &'r Request,
        earlier: &mut Dialogues,
    ) -> Sequence<'r> {
        let kept = request.dialogue.and_then(|name| earlier.remove(&name));
        let (seen, memory) = kept.unwrap_or_else(|| (Vec::new(), self.model.empty_memory()));
        // The prompt's last token is always run, since its logits give the first new token.
        let reusable = &request.prompt[..request.prompt.len() - 1];
        Sequence {
            index,
            request,
            memory,
            remembered: common_prefix(&seen, reusable),
            rng: ChaCha8Rng::seed_from_u64(request.seed),
            completion: Completion::default(),
            ended: false,
        }
    }

    /// Runs prompts and drafts, scores the drafts, and takes tokens for as long as they agree.
    fn read_prompts(&self, sequences: &mut [Sequence]) -> Result<(), Error> {
        let inputs: Vec<Vec<u32>> = sequences.iter().map(|s| first_input(s.request)).collect();
        let inputs: Vec<&[u32]> = inputs.iter().map(Vec::as_slice).collect();
        let fresh = sequences.iter().all(|sequence| sequence.remembered == 0);
        let batch = if fresh {
            Batch::sharing(&self.model.shape, &inputs)
        } else {
            let new = sequences.iter().zip(&inputs).map(|(s, input)| s.remembered..input.len());
            Batch::new(&self.model.shape, new)
        };
        // Each wanted row's sequence, and the index of the token that it predicts.
        let (mut wanted, mut readers) = (Vec::new(), Vec::new());
        for (sequence, span) in batch.spans.iter().enumerate() {
            let Request { prompt, draft, .. } = sequences[sequence].request;
            for offset in 0..draft.len().max(1) {
                wanted.push(span.row_at(prompt.len() - 1 + offset));
                readers.push((sequence, offset));
            }
        }

        let mut memories: Vec<&mut Memory> = sequences.iter_mut().map(|s| &mut s.memory).collect();
        let trunk = if fresh { self.trunk } else { &Trunk::NONE };
        let x = trunk.forward(self.model, &inputs, &batch, Some(&mut memories));
        let pass = Pass { wanted: Some(&wanted), memories: Some(memories), ..Pass::over(&batch) };
        let output = self.model.forward(trunk.depth..self.model.layers.len(), x, pass);

        self.model.for_logits(&output, |rows, logits| {
            let readers = &readers[rows];
            sequences.par_iter_mut().enumerate().try_for_each(|(index, sequence)| {
                let own = readers.iter().enumerate().filter(|(_, (reader, _))| *reader == index);
                for (row, (_, offset)) in own {
                    let draft = &sequence.request.draft;
                    let scored = draft.get(*offset).map(|token| log_prob(logits.row(row), *token));
                    sequence.completion.draft_log_probs.extend(scored);
                    if !sequence.ended && sequence.completion.tokens == draft[..*offset] {
                        self.take_token(sequence, logits.row(row))?;
                    }
                }
                Ok(())
            })
        })
    }

    /// Decodes one token for every sequence.
    fn step(&self, sequences: &mut [Sequence]) -> Result<(), Error> {
        let lengths = sequences.iter().map(|s| s.request.prompt.len() + s.completion.tokens.len());
        let batch = Batch::new(&self.model.shape, lengths.map(|length| length - 1..length));
        let last: Vec<u32> =
            sequences.iter().filter_map(|s| s.completion.tokens.last()).copied().collect();
        let memories = Some(sequences.iter_mut().map(|s| &mut s.memory).collect());
        let (layers, x) = (0..self.model.layers.len(), self.model.embedding.look_up(&last));
        let output = self.model.forward(layers, x, Pass { memories, ..Pass::over(&batch) });
        self.model.for_logits(&output, |rows, logits: &mut Matrix| {
            let readers = sequences[rows].par_iter_mut().enumerate();
            readers.try_for_each(|(row, sequence)| self.take_token(sequence, logits.row(row)))
        })
    }

    fn take_token(&self, sequence: &mut Sequence, logits: &[f32]) -> Result<(), Error> {
        let token = choose(logits, self.decoding, &mut sequence.rng)?;
        let completion = &mut sequence.completion;
        completion.stopped = self.stops.tokens.contains(&token);
        if !completion.stopped {
            completion.tokens.push(token);
        }
        let (length, first) = (completion.tokens.len(), completion.tokens.first());
        let is_hopeless = length >= Stops::GLIMPSE
            && first.is_some_and(|first| self.stops.false_starts.contains(first));
        sequence.ended =
            completion.stopped || is_hopeless || length >= self.decoding.max_new_tokens;
        Ok(())
    }
}

/// The indices of the requests that are read together: first dialogues that go on, whose memory
/// is already taken, and then the others by their openings.
fn admissions(requests: &[Request], earlier: &Dialogues) -> Vec<Vec<usize>> {
    let seen = |index: usize| Some(&earlier.get(&requests[index].dialogue?)?.0);
    let (going_on, fresh): (Vec<usize>, Vec<usize>) =
        (0..requests.len()).partition(|index| seen(*index).is_some());
    let unseen = |index: &usize| {
        let Request { prompt, draft, .. } = &requests[*index];
        let known = seen(*index).map_or(0, |seen| common_prefix(seen, prompt));
        (prompt.len() - known).max(1) + draft.len()
    };
    let inputs: Vec<Vec<u32>> = fresh.iter().map(|index| first_input(&requests[*index])).collect();
    let shared = by_prefix(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let shared = shared.iter().map(|batch| batch.iter().map(|place| fresh[*place]).collect());
    by_tokens(&going_on, unseen).map(<[_]>::to_vec).chain(shared).collect()
}

/// The prompt, and the draft but for its last token.
fn first_input(Request { prompt, draft, .. }: &Request) -> Vec<u32> {
    [prompt, &draft[..draft.len().saturating_sub(1)]].concat()
}

impl Sequence<'_> {
    /// The tokens whose keys and values are in memory. The one chosen last was never run.
    fn seen(&self) -> Vec<u32> {
        let Completion { tokens, stopped, .. } = &self.completion;
        [&self.request.prompt, &tokens[..tokens.len() - usize::from(!stopped)]].concat()
    }
}
