//! `mix`.

use std::path::PathBuf;

use clap::Args;
use datapalate_init::mix::{Manifest, Request, mix};
use datapalate_lab::DEFAULT_SEED;
use datapalate_records::Error;
use datapalate_tasks::Helper;
use serde::Serialize;

use crate::flags::Mapping;
use crate::flags::values::{from_one_to, refuse};

#[derive(Args, Clone, Default)]
#[command(
    after_help = "Example:\n  datapalate mix --base corpus.jsonl --trajectories exported --out corpora"
)]
pub struct Mix {
    /// The base corpus, with a document's `text` in each row: a file, folder, glob or hf://datasets/…
    #[arg(long, value_name = "FILE")]
    pub base: String,
    /// What `export --format text` wrote
    #[arg(long, value_name = "FILE")]
    pub trajectories: String,
    /// The size of each corpus [default: the most that both sources allow]
    #[arg(long, value_name = "N", value_parser = from_one_to(1 << 46))]
    pub tokens: Option<usize>,
    /// The trajectories' part of one corpus, repeats included, as 0.016 or 1.6% [default: 0.016]
    #[arg(long, value_parser = share)]
    pub share: Option<f64>,
    /// How often each trajectory comes [default: 10]
    #[arg(long, value_name = "N", value_parser = from_one_to(10_000))]
    pub repeat: Option<usize>,
    /// The model whose tokenizer counts [default: SmolLM2-135M-Instruct]
    #[arg(long)]
    pub model: Option<String>,
    /// The model's branch, tag or commit
    #[arg(long)]
    pub revision: Option<String>,
    /// Samples the base, and chooses and orders the trajectories [default: 1]
    #[arg(long)]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub mapping: Mapping,
    /// A new folder for without.jsonl, with.jsonl and manifest.json
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
}

fn share(text: &str) -> Result<f64, std::num::ParseFloatError> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    Ok(number.trim().parse::<f64>()? / whole)
}

#[derive(Serialize)]
pub struct Mixed {
    #[serde(flatten)]
    pub manifest: Manifest,
    #[serde(skip)]
    pub out: PathBuf,
}

impl Mix {
    pub fn execute(self) -> Result<Mixed, Error> {
        refuse(&[(
            [self.tokens, self.repeat].contains(&Some(0)),
            "`tokens` and `repeat` must be 1 or more",
        )])?;
        let request = Request {
            map: self.mapping.parse()?,
            base: self.base,
            trajectories: self.trajectories,
            tokens: self.tokens,
            share: self.share.unwrap_or(0.016),
            repeat: self.repeat.unwrap_or(10),
            model: self.model.unwrap_or(Helper::default().model),
            revision: self.revision,
            seed: self.seed.unwrap_or(DEFAULT_SEED),
            out: self.out,
        };
        Ok(Mixed { manifest: mix(&request)?, out: request.out })
    }
}
