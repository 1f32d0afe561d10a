//! Batched decoding with a KV cache.
//!
//! A request's prompt and draft go through in one pass, sharing any prefix with their neighbours.
//! If the model leaves the draft, the sequence joins those that are decoded a token at a time, and
//! others take their places as they end. Equal requests, such as several attempts at one task, are
//! one sequence for as long as they sample the same tokens.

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

/// One run of tokens, with every request whose reply it is so far.
struct Sequence<'a> {
    /// Any of them: all have this prompt and draft.
    request: &'a Request,
    memory: Memory,
    /// How many of the prompt's tokens `memory` held at the start.
    remembered: usize,
    /// Never empty.
    replies: Vec<Reply>,
}

struct Reply {
    /// Of its request.
    index: usize,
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
        let (mut earlier, equals) = (std::mem::take(dialogues), equal_requests(requests));
        let distinct: Vec<&Request> = equals.iter().map(|equal| &requests[equal[0]]).collect();
        let mut waiting = admissions(&distinct, &earlier).into_iter().peekable();
        let mut completions = vec![Completion::default(); requests.len()];
        let (mut active, mut done) = (Vec::<Sequence>::new(), 0);

        while done < requests.len() {
            let bytes: usize = active.iter().flat_map(|s| &s.memory).map(Past::bytes).sum();
            match waiting.next_if(|_| active.len() < SEQUENCES_PER_STEP && bytes < MEMORY_BYTES) {
                Some(admitted) => {
                    let start = |at: &usize| self.start(requests, &equals[*at], &mut earlier);
                    let mut fresh: Vec<Sequence> = admitted.iter().map(start).collect();
                    self.read_prompts(&mut fresh)?;
                    active.append(&mut fresh);
                }
                None => self.step(&mut active)?,
            }
            active = active.into_iter().flat_map(Sequence::parted).collect();
            for sequence in active.extract_if(.., |sequence| sequence.replies[0].ended) {
                let seen = sequence.seen();
                for Reply { index, completion, .. } in sequence.replies {
                    if let Some(name) = requests[index].dialogue {
                        dialogues.insert(name, (seen.clone(), sequence.memory.clone()));
                    }
                    completions[index] = completion;
                    done += 1;
                }
                progress(done as f64 / requests.len() as f64);
            }
        }
        Ok(completions)
    }

    fn start<'r>(
        &self,
        requests: &'r [Request],
        equal: &[usize],
        earlier: &mut Dialogues,
    ) -> Sequence<'r> {
        let request = &requests[equal[0]];
        let kept = equal.iter().map(|index| earlier.remove(&requests[*index].dialogue?));
        let kept = Vec::from_iter(kept).swap_remove(0);
        let (seen, memory) = kept.unwrap_or_else(|| (Vec::new(), self.model.empty_memory()));
        // The prompt's last token is always run, since its logits give the first new token.
        let reusable = &request.prompt[..request.prompt.len() - 1];
        let reply = |index: &usize| Reply {
            index: *index,
            rng: ChaCha8Rng::seed_from_u64(requests[*index].seed),
            completion: Completion::default(),
            ended: false,
        };
        let replies = equal.iter().map(reply).collect();
        Sequence { request, memory, remembered: common_prefix(&seen, reusable), replies }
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
                let reading =
                    readers.iter().enumerate().filter(|(_, (reader, _))| *reader == index);
                for (row, (_, offset)) in reading {
                    let draft = &sequence.request.draft;
                    let scored = draft.get(*offset).map(|token| log_prob(logits.row(row), *token));
                    for reply in &mut sequence.replies {
                        reply.completion.draft_log_probs.extend(scored);
                        if !reply.ended && reply.completion.tokens == draft[..*offset] {
                            self.take_token(reply, logits.row(row))?;
                        }
                    }
                }
                Ok(())
            })
        })
    }

    /// Decodes one token for every sequence.
    fn step(&self, sequences: &mut [Sequence]) -> Result<(), Error> {
        let lengths = sequences.iter().map(|s| s.request.prompt.len() + s.written().len());
        let batch = Batch::new(&self.model.shape, lengths.map(|length| length - 1..length));
        let last: Vec<u32> = sequences.iter().filter_map(|s| s.written().last()).copied().collect();
        let memories = Some(sequences.iter_mut().map(|s| &mut s.memory).collect());
        let (layers, x) = (0..self.model.layers.len(), self.model.embedding.look_up(&last));
        let output = self.model.forward(layers, x, Pass { memories, ..Pass::over(&batch) });
        self.model.for_logits(&output, |rows, logits: &mut Matrix| {
            let readers = sequences[rows].par_iter_mut().enumerate();
            readers.try_for_each(|(row, Sequence { replies, .. })| {
                replies.iter_mut().try_for_each(|reply| self.take_token(reply, logits.row(row)))
            })
        })
    }

    fn take_token(&self, reply: &mut Reply, logits: &[f32]) -> Result<(), Error> {
        let token = choose(logits, self.decoding, &mut reply.rng)?;
        let completion = &mut reply.completion;
        completion.stopped = self.stops.tokens.contains(&token);
        if !completion.stopped {
            completion.tokens.push(token);
        }
        let (length, first) = (completion.tokens.len(), completion.tokens.first());
        let is_hopeless = length >= Stops::GLIMPSE
            && first.is_some_and(|first| self.stops.false_starts.contains(first));
        reply.ended = completion.stopped || is_hopeless || length >= self.decoding.max_new_tokens;
        Ok(())
    }
}

/// The indices of the requests, grouped by prompt and draft.
fn equal_requests(requests: &[Request]) -> Vec<Vec<usize>> {
    let (mut groups, mut places) = (Vec::<Vec<usize>>::new(), HashMap::new());
    for (index, Request { prompt, draft, .. }) in requests.iter().enumerate() {
        let place = *places.entry((prompt, draft)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(index);
    }
    groups
}

/// The indices of the requests that are read together: first dialogues that go on, whose memory
/// is already taken, and then the others by their openings.
fn admissions(requests: &[&Request], earlier: &Dialogues) -> Vec<Vec<usize>> {
    let seen = |index: usize| Some(&earlier.get(&requests[index].dialogue?)?.0);
    let (going_on, fresh): (Vec<usize>, Vec<usize>) =
        (0..requests.len()).partition(|index| seen(*index).is_some());
    let unseen = |index: &usize| {
        let Request { prompt, draft, .. } = requests[*index];
        let known = seen(*index).map_or(0, |seen| common_prefix(seen, prompt));
        (prompt.len() - known).max(1) + draft.len()
    };
    let inputs: Vec<Vec<u32>> = fresh.iter().map(|index| first_input(requests[*index])).collect();
    let shared = by_prefix(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let shared = shared.iter().map(|batch| batch.iter().map(|place| fresh[*place]).collect());
    by_tokens(&going_on, unseen).map(<[_]>::to_vec).chain(shared).collect()
}

/// The prompt, and the draft but for its last token.
fn first_input(Request { prompt, draft, .. }: &Request) -> Vec<u32> {
    [prompt, &draft[..draft.len().saturating_sub(1)]].concat()
}

impl Sequence<'_> {
    fn written(&self) -> &[u32] {
        &self.replies[0].completion.tokens
    }

    /// One sequence for each way that the replies have gone.
    fn parted(mut self) -> Vec<Self> {
        let mut parts = Vec::new();
        let way = |reply: &Reply| (reply.completion.tokens.clone(), reply.ended);
        loop {
            let first = way(&self.replies[0]);
            let replies = Vec::from_iter(self.replies.extract_if(.., |reply| way(reply) == first));
            if self.replies.is_empty() {
                parts.push(Self { replies, ..self });
                return parts;
            }
            parts.push(Self { replies, memory: self.memory.clone(), ..self });
        }
    }

    /// The tokens whose keys and values are in memory. The one chosen last was never run.
    fn seen(&self) -> Vec<u32> {
        let Completion { tokens, stopped, .. } = &self.replies[0].completion;
        [&self.request.prompt, &tokens[..tokens.len() - usize::from(!stopped)]].concat()
    }
}
