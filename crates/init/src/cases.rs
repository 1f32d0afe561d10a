//! Makes a task whose items are an outside evaluator's cases.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;

use datapalate_lab::harness::{adapter, harness_version};
use datapalate_records::{Error, Site};
use datapalate_tasks::{
    Case, Harness, Protocol, Row, TaskFiles, balanced, kind_named, rng, subset,
};

use crate::fit::{self, Fit};
use crate::intake::Intake;
use crate::shaping::{fit_groups, number};
use crate::splitting::refuse_too_few;
use crate::{Request, folder};

const FEEDBACK_EVERY: usize = 5;

/// Returns the choices that were made, and how many rows were left out.
pub fn init(request: Request, site: &Site) -> Result<(Vec<String>, usize), Error> {
    let checker = fit::widest_checker(&request)?;
    let (mut fit, mut intake) = (Fit::new(&checker, &request), Intake::default());
    let Request { mut spec, folder, .. } = request;
    let (kind, is_rank) = (kind_named(&spec.kind)?, spec.protocol == Protocol::Rank);
    let evaluator = spec.evaluator.get_or_insert_default();
    let harness = evaluator.harness;
    if let Some(harness) = harness {
        evaluator.version = Some(harness_version(harness, evaluator.version.as_deref(), site)?);
    }
    let cases = |role, sources: &[String], most| {
        let all = match harness {
            Some(harness) if !sources.is_empty() => listed(harness, sources, site, &folder)?,
            _ => sources
                .iter()
                .map(|source| Case::read_all(source))
                .collect::<Result<Vec<_>, _>>()?
                .concat(),
        };
        let shuffled = subset(&all, usize::MAX, &mut rng(role, &[spec.data.seed]));
        Ok::<_, Error>(Vec::from_iter(balanced(shuffled, most).into_iter().cloned()))
    };
    let (mut target, hidden) = (
        cases("eval", &request.eval, request.eval_rows)?,
        cases("hidden", &request.hidden, request.hidden_rows)?,
    );
    let source = |row: &Row| row.group.clone().or(row.id.clone());
    let mut met = HashSet::new();
    let sources = target.iter().map(source).filter(|name| !is_rank && met.insert(name.clone()));
    let shown: HashSet<_> = sources.step_by(FEEDBACK_EVERY).collect();
    let feedback: Vec<Row> = target.extract_if(.., |row| shown.contains(&source(row))).collect();

    let pool = intake.read(kind, "pool", &request.pool, &request.map)?;
    let pool = intake.keep("pool", pool, &mut fit, |row| {
        let rendered = kind.examples(&checker.renderer, row);
        rendered
            .and_then(|rendered| checker.length(row, &rendered))
            .map_err(|cause| cause.to_string())
    })?;
    let mut notes = fit.settle(&mut spec.recipe)?;
    let mut pool: Vec<Row> = pool.into_iter().map(|case| Row { group: None, ..case.row }).collect();
    number(&mut pool, "pool");

    folder::name_files(&mut spec.data, !pool.is_empty(), false, !hidden.is_empty());
    spec.data.feedback.take_if(|_| is_rank);
    for (name, rows, is_due) in [
        ("feedback", feedback, !is_rank),
        ("target", target, true),
        ("hidden", hidden, !request.hidden.is_empty()),
    ] {
        if is_due {
            refuse_too_few(name, &rows)?;
            let lines = rows.iter().map(|row| serde_json::json!(Case::of(row)).to_string() + "\n");
            fs_err::write(folder.join(folder::file_name(name)), String::from_iter(lines))?;
        }
    }
    notes.extend(fit_groups(&mut spec, pool.len())?);
    folder::write(
        &folder,
        &spec,
        kind,
        &TaskFiles { pool, ..TaskFiles::default() },
        &intake.left_out,
    )?;
    Ok((notes, intake.rows_left_out()))
}

/// The harness may copy files that it needs into the task's `folder`.
fn listed(
    harness: Harness,
    sources: &[String],
    site: &Site,
    folder: &Path,
) -> Result<Vec<Row>, Error> {
    let (words, file) = (adapter(harness, site), tempfile::NamedTempFile::with_suffix(".jsonl")?);
    let mut command = Command::new(&words[0]);
    let output = command
        .args(&words[1..])
        .arg("list")
        .args(sources)
        .current_dir(folder)
        .stdout(file.reopen()?)
        .output()?;
    if !output.status.success() {
        let cause = String::from_utf8_lossy(&output.stderr);
        return Err(Error::Job(format!(
            "{} cannot list its cases: {}",
            harness.package(),
            cause.trim().lines().last().unwrap_or_default()
        )));
    }
    Ok(Case::read_all(&file.path().to_string_lossy())?)
}
