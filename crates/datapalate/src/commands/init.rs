//! `init`.

use std::path::{Path, PathBuf};

use clap::Args;
use datapalate_agents::selectors;
use datapalate_init::{NewTask, Request, SetOptions, detected_kind, init};
use datapalate_lab::DEFAULT_SEED;
use datapalate_records::{Error, quoted};
use datapalate_tasks::{
    Budget, Data, EngineName, FORMAT, Helper, Metric, Protocol, Scoring, Spec, kind_named,
};
use serde::Serialize;

use crate::flags::values::{anchored, from_one_to, refuse, word};
use crate::flags::{Mapping, RecipeFlags};

/// An agent may train as many rows as this many full datasets have.
const FULL_TRIALS: usize = 10;

#[derive(Args, Clone, Default)]
#[command(after_help = "Examples:\n  datapalate init my-task --eval test.csv\n  \
    datapalate init my-task --kind tool-calls --pool train.json --eval test.json --corrupt 0.5")]
pub struct Init {
    /// A new folder for the task
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// classification, chat, tool-calls, retrieval, knowledge, multi-turn or terminal [default: what the files show]
    #[arg(long)]
    pub kind: Option<String>,
    /// The rows that an agent may choose from; `compare` needs none
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub pool: Vec<String>,
    /// Gives the recipe two stages: continued pre-training on each dataset's text, then fine-tuning on these rows
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["pool", "protocol", "rows_per_dataset"])]
    pub fine_tuning: Vec<String>,
    /// Evaluation rows, split into feedback and target; may be the pool's own file. For terminal, folders of Harbor tasks
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    pub eval: Vec<String>,
    /// Evaluation rows from another distribution
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub hidden: Vec<String>,
    /// Spoil this share of the pool, and record how, so that there is an expert to compare with
    #[arg(long, value_name = "SHARE", requires = "pool", num_args = 0..=1, default_missing_value = "0.5", value_parser = share)]
    pub corrupt: Option<f64>,
    /// optimize or rank [default: rank for a multi-turn or terminal pool, or else optimize]
    #[arg(long, value_parser = word::<Protocol>)]
    pub protocol: Option<Protocol>,
    #[command(flatten)]
    pub mapping: Mapping,
    /// The column that names a row's source; rows of one source stay in one split
    #[arg(long, value_name = "COLUMN")]
    pub group: Option<String>,
    /// About how many evaluation rows to use at most [default: 1000, or more if they are short labelled texts]
    #[arg(long, value_name = "N", value_parser = from_one_to(1 << 31))]
    pub eval_rows: Option<usize>,
    /// The most hidden rows to use [default: 300]
    #[arg(long, value_name = "N", value_parser = from_one_to(1 << 31))]
    pub hidden_rows: Option<usize>,
    /// For retrieval: the most documents that a set keeps; judged ones always stay [default: all]
    #[arg(long, value_name = "N", value_parser = from_one_to(1 << 31))]
    pub documents: Option<usize>,
    /// For retrieval: a set in which no query may find the document with its id, whatever its text
    #[arg(long, value_name = "SET", num_args = 1..)]
    pub ignore_identical_ids: Vec<String>,
    /// Seeds the splitting and the corruption [default: 1]
    #[arg(long, alias = "seed")]
    pub data_seed: Option<u64>,
    /// The most rows that an agent may hand in [default: 200, or 50 for multi-turn, if there is a pool]
    #[arg(long, value_name = "N", value_parser = from_one_to(1 << 27))]
    pub rows_per_dataset: Option<usize>,
    /// For chat: exact, f1, fields, choice or likelihood. For classification: accuracy or balanced-accuracy [default: what suits the answers]
    #[arg(long, value_parser = word::<Metric>)]
    pub metric: Option<Metric>,
    /// For chat: a program that reads one JSON object an item, and prints one score from 0 to 1 a line
    #[arg(long, value_name = "COMMAND", conflicts_with = "metric")]
    pub score_command: Option<String>,
    #[command(flatten)]
    pub recipe: RecipeFlags,
}

#[derive(Serialize)]
pub struct Initialised {
    #[serde(flatten)]
    pub made: NewTask,
    #[serde(skip)]
    pub has_stages: bool,
    /// A built-in agent to try the task with.
    #[serde(skip)]
    pub first_agent: &'static str,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("expected a share from 0 to 1, such as 0.5")
}

impl Init {
    pub fn execute(self) -> Result<Initialised, Error> {
        refuse(&[
            (self.eval.is_empty(), "a task needs `eval` rows"),
            (
                !self.pool.is_empty() && !self.fine_tuning.is_empty(),
                "give `pool` or `fine_tuning`, not both",
            ),
            (
                self.corrupt
                    .is_some_and(|share| self.pool.is_empty() || !(0.0..=1.0).contains(&share)),
                "`corrupt` is a share of the pool, from 0 to 1",
            ),
            (
                [self.eval_rows, self.hidden_rows, self.documents].contains(&Some(0)),
                "`eval_rows`, `hidden_rows` and `documents` must be 1 or more",
            ),
            (
                self.recipe.full && (self.recipe.rank.is_some() || self.recipe.layers.is_some()),
                "`full` takes neither `rank` nor `layers`",
            ),
            (
                self.recipe.pretraining_rate.is_some() && self.fine_tuning.is_empty(),
                "`pretraining_rate` needs `fine_tuning`",
            ),
        ])?;
        let map = self.mapping.parse()?;
        let kind = match &self.kind {
            Some(name) => name,
            None => detected_kind(&self.eval, &self.pool, &map)?,
        };
        let (kind, has_pool) = (kind_named(kind)?.info(), !self.pool.is_empty());
        let rows_per_dataset =
            self.rows_per_dataset.or(has_pool.then_some(kind.defaults.rows_per_dataset));
        let usual_protocol = if has_pool { kind.defaults.protocol } else { Protocol::Optimize };
        let name = std::path::absolute(&self.folder)?
            .file_name()
            .map(|name| name.to_string_lossy().into_owned());
        let has_stages = !self.fine_tuning.is_empty();
        let spec = Spec {
            format: FORMAT,
            name: name.unwrap_or_else(|| "task".into()),
            version: 1,
            description: String::new(),
            protocol: self.protocol.unwrap_or(usual_protocol),
            data: Data { seed: self.data_seed.unwrap_or(DEFAULT_SEED), ..Data::default() },
            recipe: self.recipe.recipe(kind, has_stages),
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
            kind: kind.name.into(),
            helper: Helper::default(),
            calibration: None,
            source: None,
            evaluator: None,
        };
        let plays_rules = selectors(&spec).any(|selector| selector.name == "rules");
        // The time of a first stage depends on a corpus that is not known yet.
        let is_timed = spec.recipe.engine == EngineName::Native && !has_stages;
        let sets = SetOptions {
            documents: self.documents,
            ignore_identical_ids: self.ignore_identical_ids,
        };
        let request = Request {
            map,
            folder: self.folder,
            spec,
            fits_max_tokens: self.recipe.max_tokens.is_none(),
            max_new_tokens: self.recipe.max_new_tokens,
            pool: [self.pool, self.fine_tuning].concat(),
            eval: self.eval,
            hidden: self.hidden,
            group: self.group,
            corrupt: self.corrupt,
            eval_rows: self.eval_rows.unwrap_or(1000),
            fits_eval_rows: self.eval_rows.is_none(),
            hidden_rows: self.hidden_rows.unwrap_or(300),
            sets,
        };
        let mut made = init(request)?;
        if self.kind.is_none() {
            made.notes
                .insert(0, format!("The rows suit the {} kind; --kind chooses another", kind.name));
        }
        made.trial_seconds.take_if(|_| !is_timed);
        Ok(Initialised {
            made,
            has_stages,
            first_agent: if plays_rules { "rules" } else { "random" },
        })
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
