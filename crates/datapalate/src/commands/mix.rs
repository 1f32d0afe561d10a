//! `mix`.

use std::path::PathBuf;

use clap::Args;
use datapalate_lab::mix::{Corpus, Request, mix};
use datapalate_lab::{DEFAULT_SEED, Error};
use datapalate_tasks::Helper;

use super::{Mapping, Output, from_one_to};
use crate::text::{Text, quoted};

#[derive(Args)]
#[command(
    after_help = "Example:\n  datapalate mix --base corpus.jsonl --trajectories exported --out corpora"
)]
pub struct Mix {
    /// The base corpus, with a document's `text` in each row: a file, folder, glob or hf://datasets/…
    #[arg(long, value_name = "FILE")]
    base: String,
    /// What `export --format text` wrote
    #[arg(long, value_name = "FILE")]
    trajectories: String,
    /// The size of each corpus [default: the most that both sources allow]
    #[arg(long, value_name = "N", value_parser = from_one_to(1 << 46))]
    tokens: Option<usize>,
    /// The trajectories' part of one corpus, repeats included, as 0.016 or 1.6%
    #[arg(long, default_value = "0.016", value_parser = share)]
    share: f64,
    /// How often each trajectory comes
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = from_one_to(10_000))]
    repeat: usize,
    /// The model whose tokenizer counts [default: SmolLM2-135M-Instruct]
    #[arg(long)]
    model: Option<String>,
    /// The model's branch, tag or commit
    #[arg(long)]
    revision: Option<String>,
    /// Samples the base, and chooses and orders the trajectories
    #[arg(long, default_value_t = DEFAULT_SEED)]
    seed: u64,
    #[command(flatten)]
    mapping: Mapping,
    /// A new folder for without.jsonl, with.jsonl and manifest.json
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

fn share(text: &str) -> Result<f64, std::num::ParseFloatError> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    Ok(number.trim().parse::<f64>()? / whole)
}

impl Mix {
    pub fn execute(self) -> Result<Output, Error> {
        let Self { base, trajectories, tokens, share, repeat, model, revision, seed, mapping, out } =
            self;
        let (map, model) = (mapping.parse()?, model.unwrap_or(Helper::default().model));
        let request =
            Request { base, map, trajectories, tokens, share, repeat, model, revision, seed, out };
        let (manifest, mut text) = (mix(&request)?, Text::default());
        let corpora = [&manifest.without, &manifest.with];
        let path = |own: &Corpus| request.out.join(own.file).display().to_string();
        let row = |own: &Corpus| {
            let counts = [own.documents, own.tokens, own.base_tokens, own.trajectory_tokens];
            [path(own)].into_iter().chain(counts.map(|count| count.to_string())).collect()
        };
        text.table(
            ["corpus", "documents", "tokens", "of the base", "of trajectories"],
            corpora.map(row),
        );
        text.line(format!(
            "Trajectories are {:.2}% of the second: {} distinct tokens × {repeat}.",
            100.0 * manifest.share,
            manifest.distinct_trajectory_tokens
        ));
        if manifest.whole_trajectory_documents == 0 {
            text.line("No trajectory fits whole, so this holds only the start of one, which is mostly the task's briefing. Raise --tokens or --share, or lower --repeat.");
        }
        let [without, with] = corpora.map(|own| quoted(&path(own)));
        text.gap().line("Next, on a task made with `init --fine-tuning`:");
        text.line(format!("  datapalate compare TASK {with} {without}"));
        Output::new(&manifest, &text)
    }
}
