//! `init`.

use std::path::{Path, PathBuf};

use clap::Args;
use datapalate_lab::init::{Made, Request, SetOptions, init_with};
use datapalate_lab::{DEFAULT_SEED, Error, duration};
use datapalate_tasks::{
    Budget, Data, EngineName, FORMAT, Helper, Metric, Protocol, Scoring, Spec, Task,
};

use super::recipe_flags::RecipeFlags;
use super::{Mapping, Output, from_one_to, word};
use crate::text::{Text, counts, quoted};

const DEFAULT_ROWS_PER_DATASET: usize = 200;
/// As in DataSense-Bench.
const TRAJECTORIES_PER_GROUP: usize = 50;
/// An agent may train as many rows as this many full datasets have.
const FULL_TRIALS: usize = 10;

#[derive(Args)]
#[command(after_help = "Examples:\n  datapalate init my-task --kind chat --eval test.jsonl\n  \
    datapalate init my-task --kind tool-calls --pool train.json --eval test.json --corrupt 0.5")]
pub struct Init {
    /// A new folder for the task
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// chat, tool-calls, retrieval, knowledge, multi-turn or terminal
    #[arg(long)]
    kind: String,
    /// The rows that an agent may choose from; `compare` needs none
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pool: Vec<String>,
    /// Gives the recipe two stages: continued pre-training on each dataset's text, then fine-tuning on these rows
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["pool", "protocol", "rows_per_dataset"])]
    fine_tuning: Vec<String>,
    /// Evaluation rows, split into feedback and target; may be the pool's own file. For terminal, folders of Harbor tasks
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    eval: Vec<String>,
    /// Evaluation rows from another distribution
    #[arg(long, value_name = "FILE", num_args = 1..)]
    hidden: Vec<String>,
    /// Spoil this share of the pool, and record how, so that there is an expert to compare with
    #[arg(long, value_name = "SHARE", requires = "pool", num_args = 0..=1, default_missing_value = "0.5", value_parser = share)]
    corrupt: Option<f64>,
    /// optimize or rank [default: rank for a multi-turn or terminal pool, or else optimize]
    #[arg(long, value_parser = word::<Protocol>)]
    protocol: Option<Protocol>,
    #[command(flatten)]
    mapping: Mapping,
    /// The column that names a row's source; rows of one source stay in one split
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,
    /// About how many evaluation rows to use at most
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = from_one_to(1 << 31))]
    eval_rows: usize,
    /// The most hidden rows to use
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = from_one_to(1 << 31))]
    hidden_rows: usize,
    /// For retrieval: the most documents that a set keeps; judged ones always stay [default: all]
    #[arg(long, value_name = "N", value_parser = from_one_to(1 << 31))]
    documents: Option<usize>,
    /// For retrieval: a set in which no query may find the document with its id, whatever its text
    #[arg(long, value_name = "SET", num_args = 1..)]
    ignore_identical_ids: Vec<String>,
    /// Seeds the splitting and the corruption
    #[arg(long, alias = "seed", default_value_t = DEFAULT_SEED)]
    data_seed: u64,
    /// The most rows that an agent may hand in [default: 200, or 50 for multi-turn, if there is a pool]
    #[arg(long, value_name = "N", value_parser = from_one_to(1 << 27))]
    rows_per_dataset: Option<usize>,
    /// For chat: exact, f1, choice or likelihood [default: what suits the answers]
    #[arg(long, value_parser = word::<Metric>)]
    metric: Option<Metric>,
    /// For chat: a program that reads one JSON object an item, and prints one score from 0 to 1 a line
    #[arg(long, value_name = "COMMAND", conflicts_with = "metric")]
    score_command: Option<String>,
    #[command(flatten)]
    recipe: RecipeFlags,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("expected a share from 0 to 1, such as 0.5")
}

/// A path that exists as it will be found from anywhere, and any other word as it is.
pub fn anchored(word: &str) -> String {
    let absolute = std::path::absolute(word).ok().filter(|path| path.exists());
    absolute.map_or_else(|| word.to_owned(), |path| path.display().to_string())
}

impl Init {
    pub fn execute(self) -> Result<Output, Error> {
        let usual_rows = match self.kind.as_str() {
            "multi-turn" => TRAJECTORIES_PER_GROUP,
            _ => DEFAULT_ROWS_PER_DATASET,
        };
        let rows_per_dataset =
            self.rows_per_dataset.or((!self.pool.is_empty()).then_some(usual_rows));
        let name = std::path::absolute(&self.folder)?
            .file_name()
            .map(|name| name.to_string_lossy().into_owned());
        let has_trajectories =
            !self.pool.is_empty() && ["multi-turn", "terminal"].contains(&self.kind.as_str());
        let has_stages = !self.fine_tuning.is_empty();
        let spec = Spec {
            format: FORMAT,
            name: name.unwrap_or_else(|| "task".into()),
            version: 1,
            description: String::new(),
            protocol: self.protocol.unwrap_or(if has_trajectories {
                Protocol::Rank
            } else {
                Protocol::Optimize
            }),
            data: Data { seed: self.data_seed, ..Data::default() },
            recipe: self.recipe.recipe(&self.kind, has_stages),
            scoring: Scoring {
                metric: self.metric.or(self.score_command.as_ref().map(|_| Metric::Command)),
                command: self.score_command.as_deref().map(anchored_command).transpose()?,
                ..Scoring::default()
            },
            budget: Budget {
                rows_per_dataset,
                trained_rows: rows_per_dataset.map(|rows| FULL_TRIALS * rows),
                ..Budget::default()
            },
            kind: self.kind,
            helper: Helper::default(),
            calibration: None,
            source: None,
            evaluator: None,
        };
        let plays_rules = spec.protocol == Protocol::Optimize
            && ["chat", "tool-calls"].contains(&spec.kind.as_str());
        // The time of a first stage depends on a corpus that is not known yet.
        let is_timed = spec.recipe.engine == EngineName::Native && !has_stages;
        let sets = SetOptions {
            documents: self.documents,
            ignore_identical_ids: self.ignore_identical_ids,
        };
        let request = Request {
            map: self.mapping.parse()?,
            folder: self.folder,
            spec,
            fits_max_tokens: self.recipe.max_tokens.is_none(),
            max_new_tokens: self.recipe.max_new_tokens,
            pool: [self.pool, self.fine_tuning].concat(),
            eval: self.eval,
            hidden: self.hidden,
            group: self.group,
            corrupt: self.corrupt,
            eval_rows: self.eval_rows,
            hidden_rows: self.hidden_rows,
        };
        let made = init_with(request, &sets)?;
        let mut output = Output::new(&made, &describe(&made, has_stages, plays_rules, is_timed))?;
        if !is_timed {
            output.json["trial_seconds"].take();
        }
        Ok(output)
    }
}

/// The command will run in the task's folder, where the files that it names here are not.
fn anchored_command(command: &str) -> Result<String, Error> {
    let words = shlex::split(command).filter(|words| !words.is_empty());
    let words = words
        .ok_or_else(|| Error::Input("--score-command is empty or has an open quote".into()))?;
    let on_path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = std::env::split_paths(&on_path).chain([PathBuf::new()]);
    if !folders.any(|folder| folder.join(&words[0]).is_file()) {
        let program = &words[0];
        return Err(Error::Input(format!(
            "--score-command: there is no program `{program}`; check its path, or install it"
        )));
    }
    let anchor = |word: &String| {
        quoted(&if Path::new(word).is_file() { anchored(word) } else { word.clone() })
    };
    Ok(words.iter().map(anchor).collect::<Vec<_>>().join(" "))
}

fn describe(made: &Made, has_stages: bool, plays_rules: bool, is_timed: bool) -> Text {
    let (folder, mut text) = (made.folder.display().to_string(), Text::default());
    text.line(format!("Made the {} task {folder}, for {}", made.kind, made.model));
    let sources = made
        .sources
        .iter()
        .map(|source| vec![source.role.into(), counts(&source.layouts), source.source.clone()]);
    text.table(["", "recognised", "in"], sources);

    if has_stages {
        text.line(format!(
            "Stages    pre-training on a dataset's text, then fine-tuning on {} rows",
            made.pool
        ));
    } else if made.pool > 0 {
        text.line(format!(
            "Pool      {} rows, {} of them corrupted on purpose",
            made.pool, made.corrupted
        ));
    }
    let kept_together = made.grouped_by.as_ref().map(|by| format!("by {by}, ")).unwrap_or_default();
    text.line(format!(
        "Split     {} feedback and {} target items, {kept_together}with no request in both",
        made.feedback, made.target
    ));
    if let Some(hidden) = made.hidden {
        text.line(format!("Hidden    {hidden} items"));
    }
    if made.categories.len() > 1 {
        text.line(format!(
            "Score     the mean over the target's categories: {}",
            counts(&made.categories)
        ));
    }
    if is_timed {
        text.line(format!(
            "A trial   about {} for {} rows on this machine",
            duration(made.trial_seconds),
            made.trial_rows
        ));
    }
    text.gap();
    for note in &made.notes {
        text.line(format!("{note}."));
    }
    if made.left_out > 0 {
        let file = made.folder.join("left-out.jsonl");
        text.line(format!(
            "{} rows do not suit the task. {} has each with its cause.",
            made.left_out,
            file.display()
        ));
    }

    let folder = if Task::is_built_in(&folder) { format!("./{folder}") } else { folder };
    text.gap()
        .line("Next:")
        .line(format!("  datapalate compare {} a.jsonl b.jsonl", quoted(&folder)));
    if made.pool > 0 && !has_stages {
        let agent = if plays_rules { "rules" } else { "random" };
        text.line(format!("  datapalate run {} --agent {agent}", quoted(&folder)));
    }
    text
}
