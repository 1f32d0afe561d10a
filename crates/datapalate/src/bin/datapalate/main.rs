//! The command line: parses, dispatches, prints, and sets the exit status.

mod arguments;
mod output;
mod print;
mod terminal;
mod text;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use datapalate::commands::{Kept, Played, Resumed, list_runs, list_tasks};
use datapalate::{Comparison, Context, Error, Gate, Progress, Shown};
use datapalate_store::Status;
use serde_json::json;

use crate::arguments::{Arguments, Command, Runs, Tasks};
use crate::output::{BAD_INPUT, FAILED, GATE_FAILED, Output};
use crate::terminal::{Terminal, log};
use crate::text::{Text, escape_controls};

/// Training frees and takes megabytes at every step, which the system's allocator would keep
/// returning to the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Arguments { command, json, store, show_items: items, show_paths: paths } =
        Arguments::parse();
    let context = Context {
        store,
        shown: Shown { items, paths },
        progress: Progress::new(Terminal::new()),
        program: std::env::current_exe().ok(),
    };
    let output = execute(command, &context, json);
    // Clears the bar.
    drop(context);
    let output = match output {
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
    .into()
}

fn failure(error: &Error) -> Output {
    log(&format!("error: {error}"));
    Output::failure(error)
}

/// A command that owns its standard output gives only its exit status.
fn execute(
    command: Command,
    context: &Context,
    json: bool,
) -> Result<Result<Output, ExitCode>, Error> {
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
