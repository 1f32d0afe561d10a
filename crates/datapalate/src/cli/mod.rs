//! The command line: parses, dispatches, prints, and sets the exit status.

mod arguments;
mod output;
mod print;
mod terminal;
mod text;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use crate::commands::{Kept, Played, Resumed, list_runs, list_tasks};
use crate::{Comparison, Context, Error, Gate, Progress, Shown};
use clap::{CommandFactory, Parser};
use datapalate_store::Status;
use serde_json::json;

use crate::cli::arguments::{Arguments, Command, Runs, Tasks};
use crate::cli::output::{BAD_INPUT, FAILED, GATE_FAILED};
use crate::cli::terminal::{Terminal, log};
use crate::cli::text::{Text, escape_controls};

pub use output::Output;

/// Does what `words` say, the first of which is the program's name, and returns the exit status.
/// `program` is [`Context::program`].
pub fn main(words: Vec<OsString>, program: Option<PathBuf>) -> u8 {
    let arguments = Arguments::parse_from(words);
    let json = arguments.json;
    let output = match carry_out(arguments, Progress::new(Terminal::new()), program) {
        Ok(Ok(output)) => output,
        Ok(Err(status)) => return status,
        Err(error) => failure(&error),
    };
    let printed = if json { format!("{:#}\n", output.json) } else { escape_controls(&output.text) };
    match std::io::stdout().write_all(printed.as_bytes()) {
        // A reader such as `head` may leave early; a full disk may not pass unnoticed.
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            failure(&error.into()).status
        }
        _ => output.status,
    }
}

/// The same for a caller that shows the result itself, or the failure.
pub fn output_of(words: Vec<OsString>, progress: Progress, program: Option<PathBuf>) -> Output {
    // What follows an error's first paragraph is about the command line.
    let unparsed = |error: clap::Error| {
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        Error::Input(cause.into())
    };
    let arguments = Arguments::try_parse_from(words).map_err(unparsed);
    match arguments.and_then(|arguments| carry_out(arguments, progress, program)) {
        Ok(Ok(output)) => Output { text: escape_controls(&output.text), ..output },
        Ok(Err(status)) => Output { json: json!({}), text: String::new(), status },
        Err(error) => Output::failure(&error),
    }
}

/// Drops `progress`, and so clears any bar, before it returns.
fn carry_out(
    Arguments { command, json, store, show_items: items, show_paths: paths }: Arguments,
    progress: Progress,
    program: Option<PathBuf>,
) -> Result<Result<Output, u8>, Error> {
    execute(command, &Context { store, shown: Shown { items, paths }, progress, program }, json)
}

fn failure(error: &Error) -> Output {
    log(&format!("error: {error}"));
    Output::failure(error)
}

/// A command that owns its standard output gives only its exit status.
fn execute(command: Command, context: &Context, json: bool) -> Result<Result<Output, u8>, Error> {
    let played = |played: Kept<Played>| {
        let is_finished = played.result.study.runs.iter().all(|run| run.status == Status::Finished);
        Output::kept(&played, print::runs::played)?
            .unless(is_finished, FAILED)
            .shared(context.shown)
    };
    let compared = |kept: Kept<Comparison>, gate: Option<Gate>| {
        let passes = !gate.is_some_and(|gate| kept.result.fails(gate));
        Output::kept(&kept, |found| print::compare::describe(found, kept.id.as_deref(), passes))?
            .unless(passes, GATE_FAILED)
            .shared(context.shown)
    };
    let output = match command {
        Command::Run(given) if given.dry_run => {
            Output::new(&given.run.dry_run(context)?, print::dry_run::describe)?
                .shared(context.shown)
        }
        Command::Run(given) => played(given.run.execute(context)?),
        Command::Resume(resume) => match resume.execute(context)? {
            Resumed::Runs(runs) => played(*runs),
            Resumed::Comparison(found) => compared(*found, None),
        },
        Command::Compare(given) if given.dry_run => {
            Output::new(&given.compare.dry_run(context)?, print::compare::forecast)?
                .shared(context.shown)
        }
        Command::Compare(given) => {
            let gate = given.compare.fail_if;
            compared(given.compare.execute(context)?, gate)
        }
        Command::Audit(audit) => Output::new(&audit.execute(context)?, print::audit::describe),
        Command::Calibrate(calibrate) => {
            Output::kept(&calibrate.execute(context)?, print::calibrate::describe)?
                .shared(context.shown)
        }
        Command::Check(check) => {
            let checked = check.execute(context)?;
            Ok(Output::new(&checked, print::check::describe)?
                .unless(checked.check.valid, BAD_INPUT))
        }
        Command::Init(init) => Output::new(&init.execute()?, print::init::describe),
        Command::Tasks(Tasks::List) => Output::new(&list_tasks()?, print::tasks::list),
        Command::Tasks(Tasks::Show(show)) => Output::new(&show.execute()?, print::tasks::show),
        Command::Tasks(Tasks::Export(export)) => {
            Output::new(&export.execute(context)?, print::tasks::exported)
        }
        Command::Runs(runs) => match runs {
            Runs::List => Output::new(&list_runs(context)?, print::runs::list),
            Runs::Show(show) => Output::new(&show.execute(context)?, print::runs::show),
            Runs::Get(get) => Output::new(&get.execute(context)?, print::runs::copied),
            Runs::Scrub => Output::new(&datapalate_arena::scrub::once_input_ends()?, |()| {
                Text::of("The workspace holds no secret.")
            }),
        }?
        .shared(context.shown),
        Command::Report(report) => Output::kept(&report.execute(context)?, print::report::describe),
        Command::Export(export) => Output::new(&export.execute(context)?, print::export::describe),
        Command::Mix(mix) => Output::new(&mix.execute()?, print::mix::describe),
        Command::Score(score) => {
            let has_baselines = score.baselines.is_some();
            Output::kept(&score.execute()?, |rankings| {
                print::score::describe(rankings, has_baselines)
            })
        }
        Command::Doctor(doctor) => Output::new(&doctor.execute()?, print::doctor::describe),
        Command::Cache(cache) => {
            Output::new(&cache.execute()?, |held| print::cache::describe(cache, held))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "datapalate", &mut script);
            let script = String::from_utf8_lossy(&script);
            Output::new(&json!({"shell": shell.to_string(), "script": script}), |_| {
                Text::of(&script)
            })
        }
        Command::Job { folder } => {
            Output::new(&datapalate_lab::jobs::work(&folder)?, |()| Text::default())
        }
        Command::Tool(tool) => return tool.execute(context, json).map(Err),
        Command::Mcp(mcp) => return mcp.execute(context).map(Err),
    };
    output.map(Ok)
}
