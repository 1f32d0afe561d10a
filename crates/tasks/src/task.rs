//! A task with its rows, from a built-in generator or a folder.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use datapalate_data::{ColumnMap, Problem, Record};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::requests;
use crate::{
    Case, Draws, Error, Kind, Label, Loss, Reference, Role, Row, Spec, TaskFiles, generators,
    jsonl, kind_named, read_rows, sha256,
};

/// Each built-in task's name and `task.toml`.
pub const BUILT_IN: [(&str, &str); 8] = [
    ("intent-labels", include_str!("../builtin/intent-labels/task.toml")),
    ("slot-repair", include_str!("../builtin/slot-repair/task.toml")),
    ("job-titles", include_str!("../builtin/job-titles/task.toml")),
    ("tool-repair", include_str!("../builtin/tool-repair/task.toml")),
    ("knowledge", include_str!("../builtin/knowledge/task.toml")),
    ("multi-turn", include_str!("../builtin/multi-turn/task.toml")),
    ("terminal", include_str!("../builtin/terminal/task.toml")),
    ("hard-negatives", include_str!("../builtin/hard-negatives/task.toml")),
];

/// The same for the published recipes, whose data is downloaded.
pub const PAPER: [(&str, &str); 5] = [
    ("paper/function-calling", include_str!("../paper/function-calling/task.toml")),
    ("paper/retrieval", include_str!("../paper/retrieval/task.toml")),
    ("paper/knowledge", include_str!("../paper/knowledge/task.toml")),
    ("paper/bfcl-multi-turn", include_str!("../paper/bfcl-multi-turn/task.toml")),
    ("paper/tblite", include_str!("../paper/tblite/task.toml")),
];

/// Before a name, says that the built-in task is meant, and no folder.
const BUILT_IN_PREFIX: &str = "builtin:";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Feedback,
    Target,
    Hidden,
}

impl Split {
    pub const ALL: [Self; 3] = [Self::Feedback, Self::Target, Self::Hidden];

    pub fn name(self) -> &'static str {
        match self {
            Self::Feedback => "feedback",
            Self::Target => "target",
            Self::Hidden => "hidden",
        }
    }
}

pub struct Task {
    pub spec: Spec,
    pub kind: &'static dyn Kind,
    /// A built-in name or an absolute folder: what [`Task::reopen`] needs.
    pub source: String,
    pub data_seed: u64,
    pub rows: TaskFiles,
}

/// One line of the labels file. Clean rows have none.
#[derive(Serialize, Deserialize)]
struct SavedLabel {
    operators: Vec<String>,
    truth: Map<String, Value>,
}

impl Task {
    /// Opens a built-in task by its name, or a folder.
    pub fn open(name_or_folder: &str, data_seed: Option<u64>) -> Result<Self, Error> {
        let (mut spec, source) = Self::spec(name_or_folder)?;
        if spec.source.is_some() {
            return Err(Error::Input(format!(
                "`{name_or_folder}` has yet to be made from its `source`, which `prepared` in datapalate-init does"
            )));
        }
        let (kind, folder) = (spec.kind()?, PathBuf::from(&source));
        let data_seed = data_seed.unwrap_or(spec.data.seed);
        let rows = match &spec.data.generator {
            Some(generator) => generators::generate(generator, kind, data_seed)?,
            None => TaskFiles::read(&spec, kind, &folder)?,
        };
        spec.scoring.folder = folder;
        Ok(Self { spec, kind, source, data_seed, rows })
    }

    /// Opens a task by its `source`, whatever folders the current one has.
    pub fn reopen(source: &str, data_seed: u64) -> Result<Self, Error> {
        let prefix = if Self::is_built_in(source) { BUILT_IN_PREFIX } else { "" };
        Self::open(&format!("{prefix}{source}"), Some(data_seed))
    }

    pub fn is_built_in(name: &str) -> bool {
        built_in(name).is_some()
    }

    /// A task's settings and source, without reading its rows.
    pub fn spec(name_or_folder: &str) -> Result<(Spec, String), Error> {
        let file = Path::new(name_or_folder).join("task.toml");
        let name = name_or_folder.strip_prefix(BUILT_IN_PREFIX).unwrap_or(name_or_folder);
        if let Some(text) = built_in(name) {
            if file.is_file() {
                return Err(Error::Input(format!(
                    "`{name}` is both a built-in task and a folder here; write ./{name} for the \
                     folder, or {BUILT_IN_PREFIX}{name} for the built-in task"
                )));
            }
            return Ok((Spec::parse(text, name)?, name.to_owned()));
        }
        if !file.is_file() {
            let built_in = BUILT_IN.map(|(name, _)| name).join(", ");
            return Err(Error::Input(format!(
                "`{name_or_folder}` is neither a built-in task ({built_in}, paper/…) nor a folder with a \
                 task.toml. `datapalate init` makes a task from your files"
            )));
        }
        let text =
            fs_err::read_to_string(&file).map_err(|error| Error::Input(error.to_string()))?;
        let mut spec = Spec::parse(&text, &file.display().to_string())?;
        let folder = fs_err::canonicalize(name_or_folder)?;
        for model in [&mut spec.recipe.model, &mut spec.helper.model, &mut spec.helper.embedder] {
            if model.starts_with('.') {
                *model = folder.join(&model).display().to_string();
            }
        }
        for address in spec.source.iter_mut().flat_map(crate::Source::addresses_mut) {
            if folder.join(&address).exists() {
                *address = folder.join(&address).display().to_string();
            }
        }
        Ok((spec, folder.display().to_string()))
    }

    pub fn split(&self, split: Split) -> &[Row] {
        match split {
            Split::Feedback => &self.rows.feedback,
            Split::Target => &self.rows.target,
            Split::Hidden => &self.rows.hidden,
        }
    }

    /// The splits that this task has.
    pub fn splits(&self) -> Vec<Split> {
        Split::ALL.into_iter().filter(|split| !self.split(*split).is_empty()).collect()
    }

    /// The most rows that a dataset may have.
    pub fn dataset_size(&self) -> usize {
        self.spec.budget.rows_per_dataset.unwrap_or(usize::MAX)
    }

    pub fn draws(&self) -> Draws<'_> {
        Draws {
            rows: &self.rows,
            data_seed: self.data_seed,
            size: self.dataset_size(),
            negatives_per_row: self.spec.budget.negatives_per_row.unwrap_or(1),
        }
    }

    /// A reference's rows. Empty if the task does not know enough to make it.
    pub fn reference(&self, reference: Reference, seed: u64) -> Vec<Row> {
        let of_pool = || self.draws().of_pool(reference, seed).into_iter().cloned().collect();
        self.kind.reference(reference, self.draws(), seed).unwrap_or_else(of_pool)
    }

    /// The kind's ways of spoiling a row, and then any others that the pool's labels name.
    pub fn operators(&self) -> Vec<&str> {
        let mut names = Vec::from_iter(self.kind.operators().iter().map(|operator| operator.name));
        let used = self.rows.labels.iter().flat_map(|label| &label.operators).map(String::as_str);
        let others = BTreeSet::from_iter(used.filter(|name| !names.contains(name)));
        names.extend(others);
        names
    }

    /// The loss that the recipe names, or else the kind's own.
    pub fn loss(&self) -> Loss {
        self.spec.recipe.loss.unwrap_or(self.kind.info().losses[0])
    }

    /// Changes with anything but the recipe that could change a run's result.
    pub fn fingerprint(&self) -> String {
        let Spec { name, version, protocol, budget, helper, .. } = &self.spec;
        let files = self.rows.contents(self.kind).map(|(_, content)| sha256(content));
        let mut parts = vec![json!(name), json!(version), json!(protocol), json!(budget)];
        parts.extend([json!(self.data_seed), json!(files)]);
        // What a task does not use is left out, so that its stored runs still match it.
        let further = self.rows.further().into_iter().filter(|(_, rows)| !rows.is_empty());
        parts.extend(further.map(|(key, rows)| json!([key, sha256(jsonl(self.kind, rows))])));
        parts.extend((!helper.is_default()).then(|| json!(helper)));
        sha256(json!(parts).to_string())
    }
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().chain(&PAPER).find(|(built_in, _)| *built_in == name).map(|(_, text)| *text)
}

impl TaskFiles {
    /// Each file's key in `task.toml`, and its JSON Lines.
    pub fn contents(&self, kind: &dyn Kind) -> [(&'static str, String); 5] {
        let corrupted = self.labels.iter().filter(|label| !label.operators.is_empty());
        let labels = corrupted.map(|Label { operators, truth }| {
            serde_json::json!({"operators": operators, "truth": truth.to_json(kind)}).to_string()
                + "\n"
        });
        [
            ("pool", jsonl(kind, &self.pool)),
            ("labels", labels.collect()),
            ("feedback", jsonl(kind, &self.feedback)),
            ("target", jsonl(kind, &self.target)),
            ("hidden", jsonl(kind, &self.hidden)),
        ]
    }

    fn read(spec: &Spec, kind: &dyn Kind, folder: &Path) -> Result<Self, Error> {
        let path = |file: &String| folder.join(file).display().to_string();
        let in_category = |mut row: Row| {
            kind.categorise(&mut row, &spec.scoring);
            row
        };
        let read = |role, file: &Option<String>| -> Result<Vec<Row>, Error> {
            match file {
                Some(file) if role == Role::Item && spec.evaluator.is_some() => {
                    Ok(Case::read_all(&path(file))?)
                }
                Some(file) => {
                    let rows = read_rows(kind, role, &path(file), &ColumnMap::default())?;
                    Ok(if role == Role::Item {
                        rows.into_iter().map(in_category).collect()
                    } else {
                        rows
                    })
                }
                None => Ok(Vec::new()),
            }
        };
        let pool = read(Role::Pool, &spec.data.pool)?;
        let labels = spec.data.labels.as_ref().map(|file| read_labels(kind, &path(file), &pool));
        let (feedback, target) =
            (read(Role::Item, &spec.data.feedback)?, read(Role::Item, &spec.data.target)?);
        let request = |row: &Row| (requests::system(row).to_owned(), kind.request(row));
        let asked: HashSet<_> = feedback.iter().map(request).collect();
        if let Some(place) = target.iter().position(|row| asked.contains(&request(row))) {
            return Err(Error::Input(format!(
                "item {} of the target split is in the feedback split too, and would count \
                 twice; remove one",
                place + 1
            )));
        }
        Ok(Self {
            labels: labels.transpose()?.unwrap_or_default(),
            pool,
            feedback,
            target,
            hidden: read(Role::Item, &spec.data.hidden)?,
            corpus: read(Role::Corpus, &spec.data.corpus)?,
            sources: read(Role::Sources, &spec.data.sources)?,
            documents: read(Role::Documents, &spec.data.documents)?,
            oracle: read(Role::Dataset, &spec.data.oracle)?,
            fine_tuning: match &spec.data.fine_tuning {
                Some(file) => read_rows(
                    kind_named(&spec.kind)?,
                    Role::Dataset,
                    &path(file),
                    &ColumnMap::default(),
                )?,
                None => Vec::new(),
            },
        })
    }
}

fn read_labels(kind: &dyn Kind, path: &str, pool: &[Row]) -> Result<Vec<Label>, Problem> {
    let places: HashMap<&String, usize> = pool
        .iter()
        .enumerate()
        .filter_map(|(place, row)| Some((row.id.as_ref()?, place)))
        .collect();
    let mut labels: Vec<Label> =
        pool.iter().map(|row| Label { operators: Vec::new(), truth: row.clone() }).collect();
    for record in datapalate_data::records(path)? {
        let Record { file, line, fields } = record?;
        let refuse = |fault: String| Problem::new(fault).at(&file, line);
        let SavedLabel { operators, truth } =
            serde_json::from_value(fields.into()).map_err(|error| refuse(error.to_string()))?;
        let record = Record { file: file.clone(), line, fields: truth };
        let read =
            datapalate_data::Row::from_record(record, &kind.info().columns(&ColumnMap::default()))?;
        let truth = kind.admit(Role::Pool, &read).map_err(|problem| problem.at(&file, line))?;
        let place = truth.id.as_ref().and_then(|id| places.get(id)).ok_or_else(|| {
            refuse("no row of the pool has this id; restore the pool, or run init again".into())
        })?;
        labels[*place] = Label { operators, truth };
    }
    Ok(labels)
}
