//! Finds Harbor tasks, and tries each on this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use datapalate_data::Problem;
use datapalate_records::Error;
use datapalate_render::Question;
use datapalate_tasks::checker::Length;
use datapalate_tasks::kinds::terminal::{Exercise, Folder, shells};
use datapalate_tasks::{Checker, Row, UNCATEGORISED};
use rayon::prelude::*;
use walkdir::WalkDir;

use super::frame::Frame;
use crate::Source;
use crate::fit::{self, Fit};
use crate::intake::Intake;

pub struct Reader<'a> {
    pub checker: &'a Checker,
    pub frame: Frame<'a>,
    /// The room that a prompt must leave.
    pub reply_tokens: usize,
}

impl Reader<'_> {
    /// The tasks that work on this machine. Each other one is named, with its cause.
    pub fn read(
        &self,
        role: &'static str,
        sources: &[String],
        intake: &mut Intake,
        fit: &mut Fit,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Row>, Error> {
        let mut rows = Vec::new();
        for source in sources {
            let paths = task_folders(source)?;
            let tried =
                shells()?.install(|| Vec::from_par_iter(paths.par_iter().map(|p| self.task(p))));
            for (path, tried) in paths.iter().zip(tried) {
                match tried? {
                    Ok((row, length)) => {
                        fit.note(length, |problem| {
                            Problem::in_file(&path.to_string_lossy(), problem.message)
                        });
                        let premade =
                            Exercise::of(&row).map(|exercise| exercise.folder.premade_folders());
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
            intake.sources.push(Source { layouts, ..Source::new(role, source) });
        }
        Ok(rows)
    }

    /// The inner error is the task's fault, and the outer this machine's.
    fn task(&self, path: &Path) -> Result<Result<(Row, Length), String>, Error> {
        let folder = Folder::read(path).map_err(|cause| cause.to_string());
        let exercise = match folder.and_then(|folder| self.frame.around(folder)) {
            Ok(exercise) => exercise,
            Err(cause) => return Ok(Err(cause)),
        };
        let Question { prompt, .. } =
            self.checker.renderer.question(&exercise.opening_with_reply())?;
        let length = match fit::of_uncut(self.checker, prompt.len() + self.reply_tokens) {
            Ok(length) => length,
            Err(cause) => return Ok(Err(cause)),
        };
        let name =
            fs_err::canonicalize(path)?.file_name().unwrap_or_default().display().to_string();
        Ok(exercise
            .folder
            .rehearse()?
            .map_or_else(|| Ok((exercise.into_row(name, UNCATEGORISED), length)), Err))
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
