//! What `init` is asked for, and what it made.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use datapalate_data::ColumnMap;
use datapalate_tasks::{Metric, Spec, TaskFiles};
use serde::Serialize;

pub struct Request {
    pub folder: PathBuf,
    /// The task's settings. Its data files, metric and answer length are filled in here.
    pub spec: Spec,
    /// Whether the recipe's `max_tokens` is only a floor, to be raised until the rows fit.
    pub fits_max_tokens: bool,
    pub max_new_tokens: Option<usize>,
    /// If the recipe has stages: the rows of the fixed fine-tuning.
    pub pool: Vec<String>,
    pub eval: Vec<String>,
    pub hidden: Vec<String>,
    pub map: ColumnMap,
    /// The column that names an evaluation row's source.
    pub group: Option<String>,
    pub corrupt: Option<f64>,
    pub eval_rows: usize,
    /// Whether `eval_rows` is only a floor, to be raised where items cost little.
    pub fits_eval_rows: bool,
    pub hidden_rows: usize,
    pub sets: SetOptions,
}

/// What only a retrieval task takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SetOptions {
    /// The most documents that a set keeps.
    pub documents: Option<usize>,
    /// The sets in which a query never finds the document with its own id.
    pub ignore_identical_ids: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct NewTask {
    pub folder: PathBuf,
    pub name: String,
    pub kind: String,
    pub model: String,
    pub metric: Option<Metric>,
    pub sources: Vec<Source>,
    pub pool: usize,
    pub corrupted: usize,
    pub feedback: usize,
    pub target: usize,
    pub hidden: Option<usize>,
    pub categories: BTreeMap<String, usize>,
    /// Of labelled text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
    /// What keeps evaluation rows together, if anything but an equal request does.
    pub grouped_by: Option<String>,
    /// Each choice that was made for the user.
    pub notes: Vec<String>,
    /// Rows that do not suit the task. They are kept, with the cause, in `left-out.jsonl`.
    pub left_out: usize,
    pub trial_rows: usize,
    /// Absent where it cannot be told.
    pub trial_seconds: Option<f64>,
}

impl NewTask {
    /// What the settings and rows tell, with nothing yet of how they were read, or of a trial's time.
    pub(crate) fn of(folder: PathBuf, spec: Spec, rows: &TaskFiles) -> Self {
        let mut categories = BTreeMap::new();
        rows.target
            .iter()
            .for_each(|row| *categories.entry(row.category.clone()).or_default() += 1);
        Self {
            folder,
            name: spec.name,
            kind: spec.kind,
            model: spec.recipe.model,
            metric: spec.scoring.metric,
            sources: Vec::new(),
            pool: rows.pool.len(),
            corrupted: rows.labels.iter().filter(|label| !label.operators.is_empty()).count(),
            feedback: rows.feedback.len(),
            target: rows.target.len(),
            hidden: Some(rows.hidden.len()).filter(|count| *count > 0),
            categories,
            classes: rows.classes(),
            grouped_by: None,
            notes: Vec::new(),
            left_out: 0,
            trial_rows: 0,
            trial_seconds: None,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Source {
    pub role: &'static str,
    pub source: String,
    /// The number of rows in each layout that was recognised.
    pub layouts: BTreeMap<String, usize>,
    /// Those that have something in them, and that the model never sees.
    pub unused_columns: BTreeSet<String>,
    /// The rows that the file itself marks as no examples, by the reason.
    pub left_out: BTreeMap<String, usize>,
}

impl Source {
    pub(crate) fn new(role: &'static str, source: &str) -> Self {
        Self {
            role,
            source: source.into(),
            layouts: BTreeMap::new(),
            unused_columns: BTreeSet::new(),
            left_out: BTreeMap::new(),
        }
    }
}
