//! Makes a task that names a `source` into an ordinary folder of the store's, once.

use std::path::{Path, PathBuf};

use datapalate_data::ColumnMap;
use datapalate_records::{Error, Site};
use datapalate_tasks::{Source, Spec, Task, sha256};
use serde_json::json;
use walkdir::WalkDir;

use crate::knowledge::year_probes;
use crate::{Request, SetOptions, cases, init};

/// Where the task lies once it is made. Another setting or a changed local file makes another.
pub fn prepared_folder(spec: &Spec, store: &Path) -> PathBuf {
    let addresses = spec.source.iter().flat_map(Source::addresses);
    let files = addresses
        .flat_map(|address| WalkDir::new(address).sort_by_file_name().into_iter().flatten());
    let stamp = |file: walkdir::DirEntry| {
        file.metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()))
    };
    let key = sha256(json!([spec, Vec::from_iter(files.map(stamp))]).to_string());
    let name = spec.name.replace(|c: char| !c.is_alphanumeric(), "-");
    store.join("tasks").join(format!("{name:.60}-{key:.12}"))
}

/// What [`Task::open`] takes for this task. `store` is asked only if the task has a `source`.
pub fn prepared(
    task: &str,
    store: impl FnOnce() -> Result<PathBuf, Error>,
    site: &Site,
    note: &dyn Fn(&str),
) -> Result<String, Error> {
    let (mut spec, _) = Task::spec(task)?;
    if spec.source.is_none() {
        return Ok(task.to_owned());
    }
    let folder = prepared_folder(&spec, &store()?);
    if !folder.is_dir() {
        note(&format!("Making {} from its sources, in {}", spec.name, folder.display()));
        let parent = folder.with_file_name("");
        fs_err::create_dir_all(&parent)?;
        let (draft, source) =
            (tempfile::tempdir_in(parent)?, spec.source.take().unwrap_or_default());
        make(spec, source, draft.path(), site)?.iter().for_each(|line| note(line));
        // Another process may have made the same a moment ago.
        fs_err::rename(draft.path(), &folder)
            .or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })?;
    }
    Ok(folder.display().to_string())
}

/// Returns the choices that were made.
fn make(spec: Spec, source: Source, folder: &Path, site: &Site) -> Result<Vec<String>, Error> {
    let mut request = Request {
        folder: folder.to_owned(),
        max_new_tokens: Some(spec.recipe.decoding.max_new_tokens),
        fits_max_tokens: false,
        spec,
        pool: [source.pool, source.fine_tuning].concat(),
        eval: source.eval,
        hidden: source.hidden,
        map: ColumnMap::parse(&source.map)?
            .ignoring(&source.ignore)
            .counting_from(source.answers_from),
        group: None,
        corrupt: None,
        fits_eval_rows: false,
        eval_rows: source.eval_rows.unwrap_or(1 << 31),
        hidden_rows: source.hidden_rows.unwrap_or(1 << 31),
        sets: SetOptions { documents: None, ignore_identical_ids: source.ignore_identical_ids },
    };
    let scratch = tempfile::tempdir()?;
    if let Some(passages) = &source.year_probes {
        let file = scratch.path().join("year-probes.jsonl");
        fs_err::write(&file, year_probes(passages, request.spec.data.seed)?)?;
        request.eval.push(file.display().to_string());
    }
    let (mut notes, left_out) = if request.spec.evaluator.is_some() {
        cases::init(request, site)?
    } else {
        init(request).map(|made| (made.notes, made.left_out))?
    };
    notes.extend((left_out > 0).then(|| {
        format!("{left_out} rows do not suit the task; its left-out.jsonl has each with its cause")
    }));
    Ok(notes)
}
