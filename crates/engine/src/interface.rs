//! What every engine does, and the data that crosses to it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Decoding, Error, Optimizer};

/// Called with the share of the work that is done, from 0 to 1.
pub type OnProgress<'a> = &'a dyn Fn(f64);

pub trait Engine {
    /// Trains a fresh copy of the model and writes its checkpoint into the folder `out`.
    fn train(&self, job: &Job, out: &Path, progress: OnProgress) -> Result<TrainingLog, Error>;

    /// Opens a checkpoint that [`Engine::train`] wrote or, without one, the base model.
    fn open(&self, checkpoint: Option<&Path>) -> Result<Box<dyn Model + '_>, Error>;

    /// What it computes on, if that need not be this machine's CPU.
    fn device(&self) -> Result<Option<String>, Error> {
        Ok(None)
    }
}

pub trait Model {
    /// The log-probability of each supervised token of each example.
    fn log_probs(
        &mut self,
        examples: &[Example],
        progress: OnProgress,
    ) -> Result<Vec<Vec<f32>>, Error>;

    /// One completion for each request, in order. None depends on the other requests.
    fn generate(
        &mut self,
        requests: &[Request],
        decoding: &Decoding,
        stops: &Stops,
        progress: OnProgress,
    ) -> Result<Vec<Completion>, Error>;

    /// Whether each open [`Request::dialogue`] takes memory. If not, the model sizes its own batches,
    /// and is best given many requests at once.
    fn keeps_dialogues(&self) -> bool {
        true
    }

    /// The log-probability of each token of each option of each question.
    fn options(
        &mut self,
        questions: &[Options],
        progress: OnProgress,
    ) -> Result<Vec<Vec<Vec<f32>>>, Error> {
        if questions.iter().any(|question| question.prompt.is_empty()) {
            return Err(Error::Invalid("a prompt has no token".into()));
        }
        let examples: Vec<Example> = questions.iter().flat_map(Options::examples).collect();
        let mut scored = self.log_probs(&examples, progress)?.into_iter();
        Ok(questions.iter().map(|q| scored.by_ref().take(q.options.len()).collect()).collect())
    }

    /// A vector of unit length for each text. An encoder pools as its sentence-transformers files
    /// say, and a decoder takes the mean of its final, normed hidden states.
    fn embed(&mut self, texts: &[Vec<u32>], progress: OnProgress) -> Result<Vec<Vec<f32>>, Error> {
        let _ = (texts, progress);
        Err(Error::Invalid("this engine cannot embed texts; choose the native engine".into()))
    }

    /// The names of a classifier's classes. No other model has any, and neither has a base model.
    fn classes(&self) -> &[String] {
        &[]
    }

    /// For each text, the log-probability of each of [`Model::classes`].
    fn classify(
        &mut self,
        texts: &[Vec<u32>],
        progress: OnProgress,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let _ = (texts, progress);
        Err(Error::Invalid("this model was not trained as a classifier".into()))
    }
}

/// A prompt, and the continuations among which the model is to choose.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    pub prompt: Vec<u32>,
    pub options: Vec<Vec<u32>>,
}

impl Options {
    /// The prompt followed by each option, which is supervised.
    pub fn examples(&self) -> impl Iterator<Item = Example> {
        self.options.iter().map(|option| Example {
            tokens: [self.prompt.as_slice(), option].concat(),
            supervised: [vec![false; self.prompt.len()], vec![true; option.len()]].concat(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Example {
    pub tokens: Vec<u32>,
    /// Whether each token is a target. The first has nothing to be predicted from, and never is.
    pub supervised: Vec<bool>,
}

impl Example {
    /// All but the last token, from which nothing is predicted.
    pub(crate) fn input(&self) -> &[u32] {
        &self.tokens[..self.tokens.len() - 1]
    }

    /// Each position whose next token is supervised, with that token.
    pub fn targets(&self) -> impl Iterator<Item = (usize, u32)> {
        let next = self.tokens.iter().zip(&self.supervised).skip(1);
        next.enumerate().filter(|(_, (_, supervised))| **supervised).map(|(at, (id, _))| (at, *id))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub objective: Objective,
    pub optimizer: Optimizer,
    /// Seeds the adapter's first values.
    pub seed: u64,
    /// A checkpoint to start from instead.
    pub start: Option<PathBuf>,
}

/// A loss, with the examples of each optimiser step in the form that this loss needs.
///
/// The caller fixes order and batches, so that all engines train on the same steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Objective {
    /// The mean over a step's supervised tokens.
    CrossEntropy(Vec<Vec<Example>>),
    /// The mean over a step's queries of the cross-entropy of each one's positive, among all the
    /// step's positives and negatives, by cosine times [`Triplet::SCALE`]. Other copies of a
    /// query's own positive are left out of its softmax.
    Contrastive(Vec<Vec<Triplet>>),
    /// The forward KL divergence from the base model, over the whole vocabulary: the mean over each
    /// lesson's supervised tokens, and then over a step's lessons.
    Distillation(Vec<Vec<Lesson>>),
    /// The mean over a step's texts of the cross-entropy of each one's class. Unless the job has a
    /// start, the head begins as a logistic regression on the untrained model.
    Classification { classes: Vec<String>, steps: Vec<Vec<Labelled>> },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Labelled {
    /// An encoder's texts end in its separator, so what follows the first of those is a pair's second.
    pub tokens: Vec<u32>,
    /// An index into the classes.
    pub class: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Triplet {
    pub query: Vec<u32>,
    pub positive: Vec<u32>,
    pub negatives: Vec<Vec<u32>>,
}

impl Triplet {
    /// The inverse of the softmax's temperature.
    pub const SCALE: f32 = 20.0;
}

/// The same supervised tokens after two prompts: the base model's, and that of the model in training.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lesson {
    pub teacher: Example,
    pub student: Example,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrainingLog {
    /// The loss of each step, before its update.
    pub losses: Vec<f32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub prompt: Vec<u32>,
    /// A continuation to score, such as the gold answer. It never changes the output, but as far
    /// as the model agrees with it, its tokens are checked in one pass and not one by one.
    pub draft: Vec<u32>,
    /// Seeds sampling.
    pub seed: u64,
    /// Names a dialogue that will go on. The model keeps its state until the next call, where a
    /// request of the same name pays only for the tokens that are new.
    pub dialogue: Option<u64>,
}

/// Scores each request's draft, for a model that does not do so as it generates.
pub fn score_drafts(
    model: &mut dyn Model,
    requests: &[Request],
    completions: &mut [Completion],
) -> Result<(), Error> {
    let drafted = requests.iter().zip(completions).filter(|(request, _)| !request.draft.is_empty());
    let (questions, completions): (Vec<Options>, Vec<&mut Completion>) = drafted
        .map(|(request, completion)| {
            (
                Options { prompt: request.prompt.clone(), options: vec![request.draft.clone()] },
                completion,
            )
        })
        .unzip();
    for (completion, scored) in completions.into_iter().zip(model.options(&questions, &|_| ())?) {
        completion.draft_log_probs = scored.concat();
    }
    Ok(())
}

/// What ends a completion before the length limit does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stops {
    pub tokens: Vec<u32>,
    /// First tokens after which no reply can be right, such as prose where a list is due. Such a
    /// reply ends after [`Stops::GLIMPSE`] tokens, which are enough to show what went wrong.
    pub false_starts: BTreeSet<u32>,
}

impl Stops {
    pub const GLIMPSE: usize = 8;

    /// Ends a false start, for a model that did not itself.
    pub fn cut(&self, completion: &mut Completion) {
        let Completion { tokens, stopped, .. } = completion;
        if tokens.len() >= Self::GLIMPSE && self.false_starts.contains(&tokens[0]) {
            tokens.truncate(Self::GLIMPSE);
            *stopped = false;
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    /// Without the stop token.
    pub tokens: Vec<u32>,
    /// Whether it ended with a stop token.
    pub stopped: bool,
    /// The log-probability of each token of the request's draft.
    pub draft_log_probs: Vec<f32>,
}
