//! Batched decoding with a KV cache.
//!
//! A request's prompt and draft go through in one pass. If the model leaves the draft, the
//! sequence joins those that are decoded a token at a time, and others take their places as they
//! end.

use std::collections::HashMap;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::attention::Past;
use super::batch::{Batch, by_tokens};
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
        let numbered: Vec<(usize, &Request)> = requests.iter().enumerate().collect();
        let mut waiting = by_tokens(&numbered, |(_, r)| r.prompt.len() + r.draft.len()).peekable();
        let mut completions = vec![Completion::default(); requests.len()];
        let (mut active, mut done) = (Vec::<Sequence>::new(), 0);

        while done < requests.len() {
            let bytes: usize = active.iter().flat_map(|s| &s.memory).map(Past::bytes).sum();
            match waiting.next_if(|_| active.len() < SEQUENCES_PER_STEP && bytes < MEMORY_BYTES) {
                Some(admitted) => {
                    let start = |&(index, request)| self.start(index, request, &mut earlier);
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
            remembered: seen.iter().zip(reusable).take_while(|(a, b)| a == b).count(),
            rng: ChaCha8Rng::seed_from_u64(request.seed),
            completion: Completion::default(),
            ended: false,
        }
    }

    /// Runs prompts and drafts, scores the drafts, and takes tokens for as long as they agree.
    fn read_prompts(&self, sequences: &mut [Sequence]) -> Result<(), Error> {
        let inputs: Vec<Vec<u32>> = sequences.iter().map(Sequence::first_input).collect();
        let positions =
            sequences.iter().zip(&inputs).map(|(s, new)| s.remembered..s.remembered + new.len());
        let batch = Batch::new(&self.model.shape, positions);
        // Each wanted row's sequence, and the index of the token that it predicts.
        let (mut wanted, mut readers) = (Vec::new(), Vec::new());
        for (sequence, span) in batch.spans.iter().enumerate() {
            let predicted = sequences[sequence].request.draft.len().max(1);
            wanted.extend(span.rows.end - predicted..span.rows.end);
            readers.extend((0..predicted).map(|offset| (sequence, offset)));
        }

        let fresh = sequences.iter().all(|sequence| sequence.remembered == 0);
        let mut memories: Vec<&mut Memory> = sequences.iter_mut().map(|s| &mut s.memory).collect();
        let (first_layer, x) = if fresh {
            let inputs: Vec<&[u32]> = inputs.iter().map(Vec::as_slice).collect();
            (self.trunk.depth, self.trunk.forward(self.model, &inputs, Some(&mut memories)))
        } else {
            (0, self.model.embedding.look_up(&inputs.concat()))
        };
        let pass = Pass { wanted: Some(&wanted), memories: Some(memories), ..Pass::over(&batch) };
        let output = self.model.forward(first_layer..self.model.layers.len(), x, pass);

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

impl Sequence<'_> {
    /// The new part of the prompt, and the draft but for its last token.
    fn first_input(&self) -> Vec<u32> {
        let Request { prompt, draft, .. } = self.request;
        [&prompt[self.remembered..], &draft[..draft.len().saturating_sub(1)]].concat()
    }

    /// The tokens whose keys and values are in memory. The one chosen last was never run.
    fn seen(&self) -> Vec<u32> {
        let Completion { tokens, stopped, .. } = &self.completion;
        [&self.request.prompt, &tokens[..tokens.len() - usize::from(!stopped)]].concat()
    }
}
