//! The tree of commands. Their flags are the library's.

use std::path::PathBuf;

use crate::commands::{
    Audit, Cache, Calibrate, Check, Compare, Doctor, Export, ExportTask, GetRun, Init, Mcp, Mix,
    Report, Resume, Run, Score, ShowRuns, ShowTask, Tool,
};
use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;

/// Measures whether an agent, a script or a person can tell good training data from bad.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  datapalate run intent-labels --agent audit")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON document; progress stays on stderr
    #[arg(long, global = true)]
    pub json: bool,
    /// Where runs and trials are kept [default: datapalate in your data folder]
    #[arg(long, global = true, value_name = "DIR", env = "DATAPALATE_STORE")]
    pub store: Option<PathBuf>,
    /// Let pages show evaluation items, with their answers
    #[arg(long, global = true)]
    pub show_items: bool,
    /// Keep this machine's paths in pages, leaderboards and the JSON of results
    #[arg(long, global = true)]
    pub show_paths: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Let agents choose training data, train on it, and score the result
    Run(Box<RunOrPlan>),
    /// Finish an interrupted run, study or comparison
    Resume(Resume),
    /// Which of my rows are wrong? Writes a cleaned file, and trains to see if it is better
    Audit(Box<Audit>),
    /// Which of my datasets is better?
    Compare(Box<CompareOrPlan>),
    /// Can this task tell good data from bad?
    Calibrate(Calibrate),
    /// Validate a dataset, and show exactly what is trained on
    Check(Check),
    /// Make a task from your own files
    Init(Box<Init>),
    /// List, describe and export tasks
    #[command(subcommand, after_help = "Example:\n  datapalate tasks list")]
    Tasks(Tasks),
    /// Look at runs and comparisons, and take out their datasets and adapters
    #[command(subcommand, after_help = "Example:\n  datapalate runs list")]
    Runs(Runs),
    /// The leaderboard, and one self-contained page of results
    Report(Report),
    /// Write runs' trajectories as training data
    Export(Export),
    /// Build two corpora of one size, with and without trajectories
    Mix(Mix),
    /// Ranking metrics from a DataSense-style scores.csv
    Score(Score),
    /// What this machine has, and how to get what it lacks
    Doctor(Doctor),
    /// Look at the cache that makes later trials faster, or empty it
    #[command(subcommand, after_help = "Example:\n  datapalate cache list")]
    Cache(Cache),
    /// Print a script that completes commands and flags in your shell
    #[command(after_help = "Example:\n  source <(datapalate completions bash)")]
    Completions { shell: Shell },
    /// Carry out one trial for a coordinator
    #[command(hide = true)]
    Job { folder: PathBuf },
    /// Call one of a run's tools, as its agent
    Tool(Tool),
    /// Serve a run's tools over MCP, on standard input and output
    #[command(after_help = "Example:\n  datapalate mcp --run run-1")]
    Mcp(Mcp),
}

#[derive(Args)]
pub struct RunOrPlan {
    /// Print the plan, the downloads and what is missing, and do nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub run: Run,
}

#[derive(Args)]
pub struct CompareOrPlan {
    #[command(flatten)]
    pub compare: Compare,
    /// Print the plan and its time, and train nothing
    #[arg(long, help_heading = None)]
    pub dry_run: bool,
}

#[derive(Subcommand)]
pub enum Tasks {
    /// The built-in tasks
    #[command(after_help = "Example:\n  datapalate tasks list --json")]
    List,
    /// A task's rows, recipe and budget
    Show(ShowTask),
    /// Write pool.jsonl, the references' random.jsonl and expert.jsonl, and any Harbor tasks
    Export(ExportTask),
}

#[derive(Subcommand)]
pub enum Runs {
    /// Every run and comparison in the store
    #[command(after_help = "Example:\n  datapalate runs list --json")]
    List,
    /// One run or comparison in full, or a summary of several runs
    Show(ShowRuns),
    /// Copy out a run's dataset, adapter, trajectory, scripts or scores
    Get(GetRun),
    /// Take secrets out of a workspace once the run's process has ended
    #[command(hide = true)]
    Scrub,
}
