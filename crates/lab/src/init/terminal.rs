//! `init --kind terminal`: trajectories to choose from, and folders of Harbor tasks to score on.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use datapalate_data::{Conversation, Problem, Role};
use datapalate_render::Question;
use datapalate_tasks::kinds::chat::UNCATEGORISED;
use datapalate_tasks::kinds::terminal::{
    ATTEMPTS, Action, Exercise, Folder, Needs, Terminal, confirmation, framed, shells,
};
use datapalate_tasks::{Kind, Protocol, Row, TaskFiles, corrupt, rng, subset};
use rayon::prelude::*;
use walkdir::WalkDir;

use super::intake::Intake;
use super::splitting::refuse_too_few;
use super::{
    Made, Request, Source, TYPICAL_ROWS, cautions, fit_groups, folder, number, typical_dataset,
};
use crate::cost::{Cost, Size};
use crate::leakage::normalised;
use crate::{Checker, Error};

const TURNS: usize = 30;
/// For a reply, where there is no pool to show how long one is.
const USUAL_TOKENS: usize = 256;
const FEEDBACK_EVERY: usize = 5;
const SOLUTION_CHARACTERS: usize = 200;

pub fn init(mut request: Request) -> Result<Made, Error> {
    let (kind, mut intake, mut notes) = (&Terminal, Intake::default(), Vec::new());
    let (seed, is_rank) = (request.spec.data.seed, request.spec.protocol == Protocol::Rank);
    let (has_pool, has_hidden) = (!request.pool.is_empty(), !request.hidden.is_empty());
    folder::name_files(&mut request.spec.data, has_pool, request.corrupt.is_some(), has_hidden);
    request.spec.data.feedback.take_if(|_| is_rank);
    request.spec.fault().map_or(Ok(()), |fault| Err(Error::Input(fault)))?;
    Cost::of(&request.spec)?;
    let (checker, limit) = (Checker::new(&request.spec)?, request.spec.recipe.max_tokens);

    let pool = intake.read(kind, "pool", &request.pool, &request.map)?;
    let pool = intake.keep("pool", pool, |row| match kind.examples(&checker.renderer, row) {
        Ok(rendered) if rendered.examples.is_empty() => {
            Err(format!("it has no reply within {limit} tokens; --max-tokens raises the limit"))
        }
        rendered => rendered.map(drop).map_err(|cause| cause.to_string()),
    })?;
    let mut pool: Vec<Row> = pool.into_iter().map(|own| Row { group: None, ..own.row }).collect();
    let reply_tokens = match request.max_new_tokens {
        Some(tokens) => tokens,
        None => longest_reply(&checker, &pool)?.min(limit / 2),
    };
    let frame = Frame::of(&pool);
    if frame.before.is_empty() {
        notes.push(
            "The pool has no Terminus prompt, so the model gets each instruction bare".into(),
        );
    }

    let reader = Reader { checker: &checker, frame, room: limit.saturating_sub(reply_tokens) };
    let mut asked = HashSet::new();
    let mut read = |role, sources: &[String], most| {
        let tasks = reader.read(role, sources, &mut intake, &mut notes)?;
        let fresh = tasks.iter().filter(|task| asked.insert(normalised(&kind.request(task))));
        let used: Vec<Row> =
            subset(fresh, most, &mut rng(role, &[seed])).into_iter().cloned().collect();
        if used.len() < tasks.len() {
            notes.push(format!(
                "{} tasks of --{role} repeat an instruction or are beyond --{role}-rows, and are not used",
                tasks.len() - used.len()
            ));
        }
        Ok::<_, Error>(used)
    };
    let mut target = read("eval", &request.eval, request.eval_rows)?;
    let hidden = read("hidden", &request.hidden, request.hidden_rows)?;
    let shown = if is_rank { 0 } else { (target.len() / FEEDBACK_EVERY).max(2).min(target.len()) };
    let feedback: Vec<Row> = target.drain(..shown).collect();
    for (name, split, is_due) in [
        ("target", &target, true),
        ("feedback", &feedback, !is_rank),
        ("hidden", &hidden, has_hidden),
    ] {
        if is_due {
            let causes = String::from_iter(notes.iter().map(|note| format!("\n  {note}")));
            refuse_too_few(name, split)
                .map_err(|error| Error::Input(format!("{error}{causes}")))?;
        }
    }

    let given = pool.len();
    pool.retain(|row| !asked.contains(&normalised(&kind.request(row))));
    if pool.is_empty() && has_pool {
        let fault = "every trajectory of the pool is of an evaluation task; give a pool of others";
        return Err(Error::Input(fault.into()));
    }
    if pool.len() < given {
        notes.push(format!(
            "{} trajectories are of an evaluation task, and are not used",
            given - pool.len()
        ));
    }
    number(&mut pool, "pool");
    let mut rows = TaskFiles { pool, feedback, target, hidden, ..TaskFiles::default() };
    if let Some(share) = request.corrupt {
        (rows.pool, rows.labels) =
            corrupt(kind, &rows.pool, &[], share, &mut rng("corrupt", &[seed]));
    }
    let corrupted = rows.labels.iter().filter(|label| !label.operators.is_empty()).count();
    let mut spec = request.spec;
    if corrupted == 0 {
        (rows.labels, spec.data.labels) = (Vec::new(), None);
    }
    spec.recipe.decoding.max_new_tokens = reply_tokens;
    notes.extend(fit_groups(&mut spec, rows.pool.len()));
    notes.extend(cautions(&checker, &spec, &rows));
    spec.fault().map_or(Ok(()), |fault| Err(Error::Input(fault)))?;

    // Each attempt is taken to be as long as a trajectory of the pool.
    let like = if has_pool { &rows.pool } else { &rows.target };
    let trial_rows = spec.budget.rows_per_dataset.unwrap_or(TYPICAL_ROWS).min(like.len());
    let items = rows.feedback.len() + rows.target.len() + rows.hidden.len();
    let (cost, attempts): (_, Size) =
        (Cost::of(&spec)?, typical_dataset(&checker, like, ATTEMPTS * items)?);
    let trial_seconds = cost.training(typical_dataset(&checker, like, trial_rows)?)
        + cost.evaluation(attempts, true, true);
    folder::write(&request.folder, &spec, kind, &rows, &intake.left_out)?;
    Ok(Made {
        folder: request.folder,
        name: spec.name,
        kind: spec.kind,
        model: spec.recipe.model,
        metric: None,
        sources: intake.sources,
        pool: rows.pool.len(),
        corrupted,
        feedback: rows.feedback.len(),
        target: rows.target.len(),
        hidden: has_hidden.then_some(rows.hidden.len()),
        categories: BTreeMap::from([(UNCATEGORISED.into(), rows.target.len())]),
        grouped_by: None,
        notes,
        left_out: intake.left_out.len(),
        trial_rows,
        trial_seconds,
    })
}

/// A trained model's replies are as long as the pool's, and one that is cut off ends its attempt.
fn longest_reply(checker: &Checker, pool: &[Row]) -> Result<usize, Error> {
    let mut longest = None;
    for row in subset(pool, TYPICAL_ROWS, &mut rng("typical", &[])) {
        for example in Terminal.examples(&checker.renderer, row)?.examples {
            longest = longest.max(example.supervised.split(|own| !own).map(<[_]>::len).max());
        }
    }
    Ok(longest.map_or(USUAL_TOKENS, |tokens| tokens + tokens / 4))
}

/// The words around an instruction, so that the model is tested as it was trained.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Frame<'a> {
    system: Option<&'a str>,
    before: &'a str,
    /// Up to the shell's first prompt.
    after: &'a str,
    confirmation: &'a str,
}

impl<'a> Frame<'a> {
    /// The pool's commonest.
    fn of(pool: &'a [Row]) -> Self {
        let frame = |conversation: &'a Conversation| {
            let first = conversation.messages.first().filter(|first| first.role == Role::System);
            let [before, _, after] = framed(conversation);
            let screen = after.trim_end().rfind('\n').map_or(0, |at| at + 1);
            Self {
                system: first.map(|first| first.content.as_str()),
                before,
                after: &after[..screen],
                confirmation: "",
            }
        };
        let mut counts: BTreeMap<Self, usize> = BTreeMap::new();
        for conversation in pool.iter().filter_map(Row::conversation) {
            *counts.entry(frame(conversation)).or_default() += 1;
        }
        let commonest =
            counts.into_iter().max_by_key(|(own, count)| (!own.before.is_empty(), *count));
        let confirmation = pool.iter().filter_map(Row::conversation).find_map(confirmation);
        Self {
            confirmation: confirmation.unwrap_or_default(),
            ..commonest.map(|(frame, _)| frame).unwrap_or_default()
        }
    }

    fn around(&self, folder: Folder) -> Result<Exercise, String> {
        let (Self { system, before, after, confirmation }, instruction) =
            (*self, folder.instruction()?);
        let workdir = Needs::of(&folder)?.build.workdir;
        let (screen, heading, shell_prompt) = match before {
            "" => (String::new(), "", "$ "),
            _ => (
                format!("root@sandbox:{}#\n\n", workdir.display()),
                "New Terminal Output:\n\n",
                r"root@sandbox:\w# ",
            ),
        };
        let is_command = |line: &&str| {
            !line.is_empty() && !["#", "set -"].iter().any(|start| line.starts_with(start))
        };
        let first = folder.text("solution/solve.sh")?.lines().map(str::trim).find(is_command);
        let first = format!("{:.SOLUTION_CHARACTERS$}", first.unwrap_or_default());
        Ok(Exercise {
            folder,
            system: system.map(String::from),
            prompt: format!("{before}{instruction}{after}{screen}"),
            heading: heading.into(),
            confirmation: confirmation.into(),
            shell_prompt: shell_prompt.into(),
            turns: TURNS,
            reply: Action::typing("", "", &first, false).text(),
        })
    }
}

struct Reader<'a> {
    checker: &'a Checker,
    frame: Frame<'a>,
    /// The tokens that a prompt may have.
    room: usize,
}

impl Reader<'_> {
    /// The tasks that work on this machine. Each other one is named, with its cause.
    fn read(
        &self,
        role: &'static str,
        sources: &[String],
        intake: &mut Intake,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Row>, Error> {
        let mut rows = Vec::new();
        for source in sources {
            let paths = task_folders(source)?;
            let tried =
                shells()?.install(|| Vec::from_par_iter(paths.par_iter().map(|p| self.task(p))));
            for (path, tried) in paths.iter().zip(tried) {
                match tried? {
                    Ok(row) => {
                        let premade = Exercise::of(&row).map(|own| own.folder.premade_folders());
                        notes.extend(premade.unwrap_or_default().iter().map(|name| format!(
"In {}, /{name} exists from the start, so a plain `mkdir` of it fails", path.display())));
                        rows.push(row);
                    }
                    Err(cause) => {
                        notes.push(format!("Refused {}: {cause}", path.display()));
                        intake.leave_out(role, Problem::in_file(&path.to_string_lossy(), cause));
                    }
                }
            }
            let layouts = BTreeMap::from([("Harbor tasks".into(), paths.len())]);
            intake.sources.push(Source { role, source: source.clone(), layouts });
        }
        Ok(rows)
    }

    /// The inner error is the task's fault, and the outer this machine's.
    fn task(&self, path: &Path) -> Result<Result<Row, String>, Error> {
        let folder = Folder::read(path).map_err(|cause| cause.to_string());
        let exercise = match folder.and_then(|folder| self.frame.around(folder)) {
            Ok(exercise) => exercise,
            Err(cause) => return Ok(Err(cause)),
        };
        let Question { prompt, .. } = self.checker.renderer.question(&exercise.well_begun())?;
        if prompt.len() > self.room {
            let tokens = prompt.len();
            return Ok(Err(format!(
                "its {tokens} tokens leave no room for a reply; raise --max-tokens"
            )));
        }
        let name =
            fs_err::canonicalize(path)?.file_name().unwrap_or_default().display().to_string();
        Ok(exercise
            .folder
            .rehearse()?
            .map_or_else(|| Ok(exercise.into_row(name, UNCATEGORISED)), Err))
    }
}

/// The source itself, or the folders below it, that have an instruction or settings.
fn task_folders(source: &str) -> Result<Vec<PathBuf>, Error> {
    let (mut walk, mut found) =
        (WalkDir::new(source).follow_links(true).sort_by_file_name().into_iter(), Vec::new());
    while let Some(entry) = walk.next() {
        let path = entry.map_err(|error| Error::Input(format!("{source}: {error}")))?.into_path();
        if ["task.toml", "instruction.md"].iter().any(|name| path.join(name).is_file()) {
            found.push(path);
            walk.skip_current_dir();
        }
    }
    if found.is_empty() {
        return Err(Error::Input(format!(
            "{source} holds no task in Harbor's layout; name a folder whose subfolders each have \
             instruction.md, task.toml, environment, solution and tests"
        )));
    }
    Ok(found)
}
