//! The command line: parses, dispatches, prints, and sets the exit status.

mod commands;
mod context;
mod text;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use commands::{
    Output, cache, calibrate, check, client, compare, completions, doctor, export, init, job, mix,
    report, run, runs, score, tasks,
};
use context::Context;
use datapalate_lab::Error;
use datapalate_report::{Shown, shareable};
use serde_json::json;

/// Training frees and takes megabytes at every step, which the system's allocator would keep
/// returning to the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;

/// Measures whether an agent, a script or a person can tell good training data from bad.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  datapalate run tool-repair --agent rules")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON document; progress stays on stderr
    #[arg(long, global = true)]
    json: bool,
    /// Where runs and trials are kept [default: datapalate in your data folder]
    #[arg(long, global = true, value_name = "DIR", env = "DATAPALATE_STORE")]
    store: Option<PathBuf>,
    /// Let pages show evaluation items, with their answers
    #[arg(long, global = true)]
    show_items: bool,
    /// Keep this machine's paths in pages, leaderboards and the JSON of results
    #[arg(long, global = true)]
    show_paths: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Let agents choose training data, train on it, and score the result
    Run(Box<run::Run>),
    /// Finish an interrupted run or study
    Resume(run::Resume),
    /// Which of my datasets is better?
    Compare(compare::Compare),
    /// Can this task tell good data from bad?
    Calibrate(calibrate::Calibrate),
    /// Validate a dataset, and show exactly what is trained on
    Check(check::Check),
    /// Make a task from your own files
    Init(Box<init::Init>),
    /// List, describe and export tasks
    #[command(subcommand, after_help = "Example:\n  datapalate tasks list")]
    Tasks(tasks::Tasks),
    /// Look at runs, and take out their datasets and adapters
    #[command(subcommand, after_help = "Example:\n  datapalate runs list")]
    Runs(runs::Runs),
    /// The leaderboard, and one self-contained page of results
    Report(report::Show),
    /// Write runs' trajectories as training data
    Export(export::Export),
    /// Build two corpora of one size, with and without trajectories
    Mix(mix::Mix),
    /// Ranking metrics from a DataSense-style scores.csv
    Score(score::Score),
    /// What this machine has, and how to get what it lacks
    Doctor(doctor::Doctor),
    /// Look at the cache that makes later trials faster, or empty it
    #[command(subcommand, after_help = "Example:\n  datapalate cache list")]
    Cache(cache::Cache),
    /// Print a script that completes commands and flags in your shell
    Completions(completions::Completions),
    /// Carry out one trial for a coordinator
    #[command(hide = true)]
    Job(job::Job),
    /// Call one of a run's tools, as its agent
    Tool(client::Tool),
    /// Serve a run's tools over MCP, on standard input and output
    #[command(after_help = "Example:\n  datapalate mcp --run run-1")]
    Mcp(client::Mcp),
}

fn main() -> ExitCode {
    let Arguments { command, json, store, show_items, show_paths } = Arguments::parse();
    let context = Context { store, shown: Shown { items: show_items, paths: show_paths } };
    let shared =
        |output: Output| Ok(Output { json: shareable(output.json, context.shown)?, ..output });
    let output = match command {
        Command::Run(command) => command.execute(&context).and_then(shared),
        Command::Resume(command) => command.execute(&context).and_then(shared),
        Command::Compare(command) => command.execute(&context).and_then(shared),
        Command::Calibrate(command) => command.execute(&context).and_then(shared),
        Command::Check(command) => command.execute(&context),
        Command::Init(command) => command.execute(),
        Command::Tasks(command) => command.execute(&context),
        Command::Doctor(command) => command.execute(),
        Command::Job(command) => command.execute(),
        Command::Runs(command) => command.execute(&context).and_then(shared),
        Command::Score(command) => command.execute(),
        Command::Report(command) => command.execute(&context),
        Command::Export(command) => command.execute(&context),
        Command::Mix(command) => command.execute(),
        Command::Cache(command) => command.execute(),
        Command::Completions(command) => Ok(command.execute()),
        // These own their standard output.
        Command::Tool(command) => match command.execute(&context, json) {
            Ok(status) => return status,
            Err(error) => Err(error),
        },
        Command::Mcp(command) => match command.execute(&context) {
            Ok(status) => return status,
            Err(error) => Err(error),
        },
    };
    let output = output.unwrap_or_else(|error| failure(&error));
    let printed = if json { format!("{:#}\n", output.json) } else { text::harmless(&output.text) };
    match std::io::stdout().write_all(printed.as_bytes()) {
        // A reader such as `head` may leave early; a full disk may not pass unnoticed.
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            ExitCode::from(failure(&error.into()).status)
        }
        _ => ExitCode::from(output.status),
    }
}

fn failure(error: &Error) -> Output {
    context::log(&format!("error: {error}"));
    let mut json = json!({"error": error.to_string()});
    if let Error::Tasks(datapalate_tasks::Error::Rows(problems)) = error {
        (json["errors"], json["error_count"]) = (json!(problems.first), json!(problems.count));
    }
    Output { json, text: String::new(), status: if error.is_input() { BAD_INPUT } else { FAILED } }
}
