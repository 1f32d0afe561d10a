//! Writes a task's folder, whole or not at all.

use std::path::Path;

use datapalate_records::Error;
use datapalate_tasks::{Data, Kind, Spec, TaskFiles, jsonl};
use toml::{Table, Value};

use crate::intake::LeftOut;

/// Each table of `task.toml` in order, with its comment.
const SECTIONS: [(&str, &str); 11] = [
    (
        "data",
        "Rows, as JSON Lines. An agent sees the pool and its feedback score, and nothing else.",
    ),
    (
        "recipe",
        "Locked: change anything here and earlier scores no longer compare, so raise `version`.",
    ),
    (
        "recipe.tuning",
        "`method` is \"lora\" or \"full\"; `layers` is \"all\", \"top-8\" or \"0,5,11\".",
    ),
    ("recipe.optimizer", "AdamW. `schedule` is \"constant\", \"linear\" or \"cosine\"."),
    (
        "recipe.pretraining",
        "The first stage, on the submitted text. The settings above are the second's.",
    ),
    ("recipe.pretraining.optimizer", "Its own AdamW."),
    ("recipe.decoding", "A temperature of 0 is greedy."),
    (
        "scoring",
        "`metric` is \"exact\", \"f1\", \"fields\", \"choice\", \"likelihood\" or \"command\"; for classes, \"accuracy\" or \"balanced-accuracy\".",
    ),
    ("budget", "What an agent may spend in one run. `compare` is not bound by it."),
    ("helper", "The models that an agent may ask for help."),
    ("evaluator", "The outside program that scores each model."),
];

pub fn refuse_occupied(folder: &Path) -> Result<(), Error> {
    if folder.exists()
        && !fs_err::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none())
    {
        return Err(Error::Input(format!(
            "{} exists and is not an empty folder; choose a new one",
            folder.display()
        )));
    }
    Ok(())
}

pub fn name_files(data: &mut Data, has_pool: bool, has_labels: bool, has_hidden: bool) {
    let named = |key: &str, is_there: bool| is_there.then(|| file_name(key));
    (data.pool, data.labels) = (named("pool", has_pool), named("labels", has_labels));
    (data.feedback, data.target) = (named("feedback", true), named("target", true));
    data.hidden = named("hidden", has_hidden);
}

pub fn file_name(key: &str) -> String {
    format!("{key}.jsonl")
}

pub fn write(
    folder: &Path,
    spec: &Spec,
    kind: &dyn Kind,
    rows: &TaskFiles,
    left_out: &[LeftOut],
) -> Result<(), Error> {
    let left_out = left_out.iter().map(|row| serde_json::json!(row).to_string() + "\n").collect();
    let folder = std::path::absolute(folder)?;
    let parent = folder.parent().unwrap_or(&folder);
    fs_err::create_dir_all(parent)?;
    let draft = tempfile::tempdir_in(parent)?;
    // With stages, the rows that were read as a pool are the fixed fine-tuning.
    let (mut spec, mut contents) = (spec.clone(), rows.contents(kind));
    if spec.recipe.pretraining.is_some() {
        contents[0].0 = "fine-tuning";
        spec.data.fine_tuning = spec.data.pool.take().map(|_| file_name(contents[0].0));
    }
    fs_err::write(draft.path().join("task.toml"), commented(&spec)?)?;
    let further = rows.further().map(|(key, rows)| (key, jsonl(kind, rows)));
    for (key, content) in contents.into_iter().chain(further).chain([("left-out", left_out)]) {
        if !content.is_empty() {
            fs_err::write(draft.path().join(file_name(key)), content)?;
        }
    }
    // File by file, since the folder may be the one that the user's shell is in. Without
    // `task.toml`, which goes last, it is not a task.
    fs_err::create_dir_all(&folder)?;
    let mut files = fs_err::read_dir(draft.path())?.collect::<Result<Vec<_>, _>>()?;
    files.sort_by_key(|file| file.file_name() == "task.toml");
    files
        .iter()
        .try_for_each(|file| Ok(fs_err::rename(file.path(), folder.join(file.file_name()))?))
}

fn commented(spec: &Spec) -> Result<String, Error> {
    let unwritable =
        |cause| Error::Input(format!("the settings cannot be written as TOML: {cause}"));
    let root = Table::try_from(spec).map_err(unwritable)?;
    let entries = |path: &str, table: &Table| -> String {
        let is_section = |key: &str| {
            SECTIONS
                .iter()
                .any(|(section, _)| *section == format!("{path}.{key}").trim_start_matches('.'))
        };
        let is_blank =
            |key: &str, value: &Value| key == "description" && value.as_str() == Some("");
        let plain = table.iter().filter(|(key, value)| !is_section(key) && !is_blank(key, value));
        plain.map(|(key, value)| format!("{key} = {value}\n")).collect()
    };
    let mut text = entries("", &root);
    for (path, comment) in SECTIONS {
        let table =
            path.split('.').try_fold(&root, |table, key| table.get(key).and_then(Value::as_table));
        if let Some(table) = table.filter(|table| !table.is_empty()) {
            text += &format!("\n# {comment}\n[{path}]\n{}", entries(path, table));
        }
    }
    Ok(text)
}
