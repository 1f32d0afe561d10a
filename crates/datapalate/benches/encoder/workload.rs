//! One retrieval trial on the real model, done by the native engine and by sentence-transformers.

#[path = "../shared/memory.rs"]
mod memory;
#[path = "../shared/peer.rs"]
mod peer;

use std::path::{Path, PathBuf};
use std::time::Instant;

use datapalate_engine::{Arithmetic, Job, Objective, Optimizer, Triplet, Tuning};
use datapalate_render::{PastReasoning, Renderer, Settings, ToolStyle};
use serde::{Deserialize, Serialize};

/// All that both sides are given.
#[derive(Clone, Serialize)]
pub struct Workload {
    pub model: PathBuf,
    pub max_tokens: usize,
    pub optimizer: Optimizer,
    /// Each row is a query, its positive, and then its negatives.
    pub steps: Vec<Vec<Vec<String>>>,
    /// What the trained model embeds.
    pub texts: Vec<String>,
    pub threads: usize,
    /// Whether the peer is tuned for this processor. Tests compare with PyTorch as it comes.
    pub timed: bool,
}

#[derive(Deserialize)]
pub struct Outcome {
    pub losses: Vec<f32>,
    pub vectors: Vec<Vec<f32>>,
    pub training_seconds: f64,
    pub embedding_seconds: f64,
    /// The process's `/proc/self/status`, where there is one.
    status: String,
}

impl Workload {
    /// Its times include loading and saving the model, and the peer's do not.
    pub fn native(&self, checkpoint: &Path) -> Outcome {
        let clock = Instant::now();
        let (tools, past_reasoning) = (ToolStyle::Compact, PastReasoning::Keep);
        let settings =
            Settings { tools, past_reasoning, max_tokens: self.max_tokens, thinking: false };
        let renderer = Renderer::load_encoder(&self.model, settings).unwrap();
        let tokens = |text: &String| renderer.sentence(text).unwrap().examples.remove(0).tokens;
        let triplet = |row: &Vec<String>| Triplet {
            query: tokens(&row[0]),
            positive: tokens(&row[1]),
            negatives: row[2..].iter().map(tokens).collect(),
        };
        let steps = self.steps.iter().map(|rows| rows.iter().map(triplet).collect()).collect();
        let (objective, optimizer) = (Objective::Contrastive(steps), self.optimizer.clone());
        let job = Job { objective, optimizer, seed: 1, start: None };
        let engine =
            datapalate_engine::load("base", &self.model, Tuning::Full {}, Arithmetic::F32, None)
                .unwrap();
        let losses = engine.train(&job, checkpoint, &|_| ()).unwrap().losses;
        let training_seconds = clock.elapsed().as_secs_f64();

        let texts: Vec<Vec<u32>> = self.texts.iter().map(tokens).collect();
        let vectors = engine.open(Some(checkpoint)).unwrap().embed(&texts, &|_| ()).unwrap();
        let embedding_seconds = clock.elapsed().as_secs_f64() - training_seconds;
        Outcome {
            losses,
            vectors,
            training_seconds,
            embedding_seconds,
            status: memory::status("self"),
        }
    }

    pub fn peer(&self) -> Outcome {
        peer::run("encoder/encoder_peer.py", self)
    }
}

impl Outcome {
    /// The largest difference between two loss curves, as a share of the largest loss.
    pub fn loss_difference(&self, other: &Self) -> f32 {
        assert_eq!(self.losses.len(), other.losses.len());
        let apart = self.losses.iter().zip(&other.losses).map(|(a, b)| (a - b).abs());
        largest(apart) / largest(other.losses.iter().copied())
    }

    /// The largest distance between the two vectors of a text.
    pub fn vector_distance(&self, other: &Self) -> f32 {
        assert_eq!(self.vectors.len(), other.vectors.len());
        largest(
            self.vectors
                .iter()
                .zip(&other.vectors)
                .map(|(a, b)| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt()),
        )
    }

    pub fn peak_mebibytes(&self) -> Option<f64> {
        memory::peak_mebibytes(&self.status)
    }
}

fn largest(values: impl Iterator<Item = f32>) -> f32 {
    values.max_by(f32::total_cmp).unwrap()
}
