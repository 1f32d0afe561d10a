//! Makes a task folder from a user's files.

mod cases;
mod fit;
mod folder;
mod grouping;
mod intake;
mod knowledge;
mod multi_turn;
mod prepared;
mod retrieval;
mod splitting;
mod terminal;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use self::fit::Fit;
pub(crate) use self::folder::refuse_occupied;
use self::intake::{Candidate, Intake};
pub use self::prepared::{prepared, prepared_folder};
use self::splitting::Asked;
use datapalate_data::{Body, ColumnMap};
use datapalate_render::Question;
use datapalate_tasks::{
    GROUPS, Kind, Metric, Protocol, Row, Spec, TaskFiles, balanced, corrupt, kind_named, rng,
    subset, words,
};
use rayon::prelude::*;
use serde::Serialize;

use crate::check::unused_columns;
use crate::cost::{Cost, Size};
use crate::dataset::{examples, supervised_tokens};
use crate::{Checker, Error};

/// Answers of up to this many words are short enough to be matched exactly.
const SHORT_ANSWER: usize = 5;
/// The dataset size that a trial's time is given for, where the task sets none.
const TYPICAL_ROWS: usize = 200;
const FEW_ITEMS: usize = 100;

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
    pub hidden_rows: usize,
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
pub struct Made {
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
    /// What keeps evaluation rows together, if anything but an equal request does.
    pub grouped_by: Option<String>,
    /// Each choice that was made for the user.
    pub notes: Vec<String>,
    /// Rows that do not suit the task. They are kept, with the cause, in `left-out.jsonl`.
    pub left_out: usize,
    pub trial_rows: usize,
    pub trial_seconds: f64,
}

impl Made {
    /// What the settings and rows tell, with nothing yet of how they were read, or of a trial's time.
    fn of(folder: PathBuf, spec: Spec, rows: &TaskFiles) -> Self {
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
            grouped_by: None,
            notes: Vec::new(),
            left_out: 0,
            trial_rows: 0,
            trial_seconds: 0.0,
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
}

impl Source {
    fn new(role: &'static str, source: &str) -> Self {
        Self {
            role,
            source: source.into(),
            layouts: BTreeMap::new(),
            unused_columns: BTreeSet::new(),
        }
    }
}

pub fn init(request: Request) -> Result<Made, Error> {
    init_with(request, &SetOptions::default())
}

pub fn init_with(request: Request, sets: &SetOptions) -> Result<Made, Error> {
    refuse_occupied(&request.folder)?;
    let mut made = match request.spec.kind()?.name() {
        "retrieval" => retrieval::init(request, sets),
        _ if *sets != SetOptions::default() => Err(Error::Input(
            "--documents and --ignore-identical-ids are for --kind retrieval".into(),
        )),
        "knowledge" => knowledge::init(request),
        "multi-turn" => multi_turn::init(request),
        "terminal" => terminal::init(request),
        _ => from_like_rows(request, |_, _, questions| Ok(longest_answer(questions))),
    }?;
    let unused =
        |own: &Source| Some(format!("In {}, {}", own.source, unused_columns(&own.unused_columns)?));
    made.notes.extend(BTreeSet::from_iter(made.sources.iter().filter_map(unused)));
    Ok(made)
}

/// The most tokens that a model has to write at once, given the rows and the items' questions.
type Longest = fn(&Checker, &TaskFiles, &[Question]) -> Result<usize, Error>;

fn longest_answer(questions: &[Question]) -> usize {
    questions.iter().map(|question| question.answer.len()).max().unwrap_or(0)
}

/// For kinds whose pool rows and evaluation items are both conversations.
fn from_like_rows(mut request: Request, longest: Longest) -> Result<Made, Error> {
    let (kind, seed) = (kind_named(&request.spec.kind)?, request.spec.data.seed);
    let (mut intake, mut notes) = (Intake::default(), Vec::new());
    let pool = intake.read(kind, "pool", &request.pool, &request.map)?;
    let eval = intake.read(kind, "eval", &request.eval, &request.map)?;
    let hidden = intake.read(kind, "hidden", &request.hidden, &request.map)?;
    if kind.name() == "chat" && request.spec.scoring.metric.is_none() {
        let (metric, reason) = fitting_metric(kind, &eval);
        request.spec.scoring.metric = Some(metric);
        notes.push(format!("{reason}; --metric chooses another score"));
    }
    folder::name_files(
        &mut request.spec.data,
        !pool.is_empty(),
        request.corrupt.is_some(),
        !hidden.is_empty(),
    );
    request.spec.fault().map_or(Ok(()), |fault| Err(Error::Input(fault)))?;

    Cost::of(&request.spec)?;
    let (checker, scoring) = (fit::widest_checker(&request)?, request.spec.scoring.clone());
    let mut fit = Fit::new(&checker, &request);
    let question = |row: &Row| kind.question(&checker.renderer, row, &scoring);
    let is_answerable = |row: &Row| fit::of_item(&checker, row, &scoring);
    let pool = intake.keep("pool", pool, &mut fit, |row| fit::of_row(&checker, row))?;
    let eval = intake.keep("eval", eval, &mut fit, is_answerable)?;
    let hidden = intake.keep("hidden", hidden, &mut fit, is_answerable)?;

    let split = splitting::split(kind, pool, eval, &request, &mut notes)?;
    let mut rows = TaskFiles {
        pool: split.pool,
        feedback: split.feedback,
        target: split.target,
        ..TaskFiles::default()
    };
    rows.hidden = hidden_split(kind, hidden, &rows, &request, &mut notes)?;
    for (name, part) in [
        ("pool", &mut rows.pool),
        ("feedback", &mut rows.feedback),
        ("target", &mut rows.target),
        ("hidden", &mut rows.hidden),
    ] {
        number(part, name);
    }
    if let Some(share) = request.corrupt {
        (rows.pool, rows.labels) =
            corrupt(kind, &rows.pool, &rows.pool, share, &mut rng("corrupt", &[seed]));
    }
    if rows.labels.iter().all(|label| label.operators.is_empty()) {
        rows.labels.clear();
    }
    fit.note_made("corrupted pool", &rows.pool, |place| is_corrupted(&rows, place))?;
    notes.extend(fit.settle(&mut request.spec.recipe)?);
    notes.extend(fit_groups(&mut request.spec, rows.pool.len())?);
    let spec = &request.spec;
    notes.extend(cautions(spec, &rows));

    let items: Vec<&Row> = rows.feedback.iter().chain(&rows.target).chain(&rows.hidden).collect();
    let questions: Vec<Question> =
        items.par_iter().map(|row| question(row)).collect::<Result<_, _>>()?;
    let longest = longest(&checker, &rows, &questions)?;
    let trial_rows = match rows.pool.len() {
        0 => TYPICAL_ROWS,
        pool => spec.budget.rows_per_dataset.unwrap_or(pool).min(pool),
    };
    let typical = typical_dataset(
        &checker,
        if rows.pool.is_empty() { &rows.target } else { &rows.pool },
        trial_rows,
    )?;
    let mut spec = request.spec;
    spec.data.labels.take_if(|_| rows.labels.is_empty());
    spec.recipe.decoding.max_new_tokens =
        request.max_new_tokens.unwrap_or(match spec.scoring.metric {
            // A program may accept answers that look nothing like the gold ones.
            Some(Metric::Command) => (2 * longest).max(256),
            _ => longest + 8,
        });
    if spec.recipe.decoding.max_new_tokens < longest && spec.scoring.generates() {
        notes.push(format!(
            "The longest gold answer has {longest} tokens, more than --max-new-tokens lets a \
             model write"
        ));
    }
    spec.fault().map_or(Ok(()), |fault| Err(Error::Input(fault)))?;
    let cost = Cost::of(&spec)?;

    folder::write(&request.folder, &spec, kind, &rows, &intake.left_out)?;
    Ok(Made {
        sources: intake.sources,
        grouped_by: split.grouped_by,
        notes,
        left_out: intake.left_out.len(),
        trial_rows,
        trial_seconds: cost.training(typical)
            + cost.evaluation(Size::of_questions(&questions), true, true),
        ..Made::of(request.folder, spec, &rows)
    })
}

fn is_corrupted(rows: &TaskFiles, place: usize) -> bool {
    rows.labels.get(place).is_some_and(|label| !label.operators.is_empty())
}

/// Under `rank` the groups are disjoint, so a small pool makes them smaller.
fn fit_groups(spec: &mut Spec, pool: usize) -> Result<Option<String>, Error> {
    let size = spec.budget.rows_per_dataset.as_mut().filter(|_| spec.protocol == Protocol::Rank);
    match (size.filter(|size| pool > 0 && pool / GROUPS < **size), pool / GROUPS) {
        (None, _) => Ok(None),
        (Some(_), 0) => Err(Error::Input(format!(
            "the pool has {pool} rows, too few for {GROUPS} groups; give more, or add --protocol optimize"
        ))),
        (Some(size), most) => {
            let wanted = std::mem::replace(size, most);
            Ok(Some(format!(
                "The pool is too small for {GROUPS} groups of {wanted} rows, so each has {most}"
            )))
        }
    }
}

/// What about the rows would bend or blunt a comparison.
fn cautions(spec: &Spec, rows: &TaskFiles) -> Vec<String> {
    let clean = rows.labels.iter().filter(|label| label.operators.is_empty()).count();
    let size = spec.budget.rows_per_dataset.unwrap_or(usize::MAX).min(rows.labels.len());
    let items = rows.feedback.len() + rows.target.len();
    let notes = [
        (
            items < FEW_ITEMS,
            format!("With {items} evaluation items, only very large differences will show"),
        ),
        (
            clean < size,
            format!(
                "Only {clean} rows stay clean, so the expert has fewer than random's {size}; \
                 lower --corrupt or --rows-per-dataset"
            ),
        ),
    ];
    notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect()
}

fn fitting_metric(kind: &dyn Kind, eval: &[Candidate]) -> (Metric, &'static str) {
    let is_short = |item: &&Candidate| words(&kind.answer(&item.row)).count() <= SHORT_ANSWER;
    if eval.iter().all(|item| matches!(item.row.body, Body::Choice(_))) {
        (Metric::Choice, "The items have options, so the score is multiple choice")
    } else if 10 * eval.iter().filter(is_short).count() >= 9 * eval.len() {
        (Metric::Exact, "The answers are short, so the score is exact match")
    } else {
        (Metric::Likelihood, "The answers are long, so the score is their likelihood")
    }
}

/// A sample that is even over categories, without what any other split or the pool asks.
fn hidden_split(
    kind: &dyn Kind,
    hidden: Vec<Candidate>,
    rows: &TaskFiles,
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<Vec<Row>, Error> {
    if hidden.is_empty() {
        return Ok(Vec::new());
    }
    let elsewhere = rows.pool.iter().chain(&rows.feedback).chain(&rows.target);
    let asked = Asked::new(kind, elsewhere, &hidden);
    let (given, mut fresh) = (hidden.len(), hidden);
    fresh.retain(|item| !asked.has(item));
    if fresh.is_empty() {
        return Err(Error::Input(
            "every row of --hidden is in --eval or --pool too; give other rows, or none".into(),
        ));
    }
    if fresh.len() < given {
        notes.push(format!(
            "{} hidden rows ask what another split or the pool does, and are not used",
            given - fresh.len()
        ));
    }
    let fresh = splitting::with_groups(kind, fresh, request.group.as_deref(), notes);
    let shuffled = subset(&fresh, usize::MAX, &mut rng("hidden", &[request.spec.data.seed]));
    let taken: Vec<Row> = balanced(shuffled, request.hidden_rows).into_iter().cloned().collect();
    if taken.len() < fresh.len() {
        notes.push(format!(
            "{} of {} hidden rows are used, evenly over categories; --hidden-rows takes more",
            taken.len(),
            fresh.len()
        ));
    }
    splitting::refuse_too_few("hidden", &taken)?;
    Ok(taken)
}

/// Gives every row an id, unless all have their own and no two the same.
fn number(rows: &mut [Row], name: &str) {
    let own: HashSet<&String> = rows.iter().filter_map(|row| row.id.as_ref()).collect();
    if own.len() < rows.len() {
        rows.iter_mut()
            .zip(1..)
            .for_each(|(row, number)| row.id = Some(format!("{name}-{number:04}")));
    }
}

/// The size of a dataset of `count` rows like these.
fn typical_dataset(checker: &Checker, rows: &[Row], count: usize) -> Result<Size, Error> {
    let sample = subset(rows, TYPICAL_ROWS, &mut rng("typical", &[]));
    let rendered =
        sample.iter().map(|row| checker.kind.examples(&checker.renderer, row).map(examples));
    let all = rendered.collect::<Result<Vec<_>, _>>()?.concat();
    let tokens: usize = all.iter().map(|example| example.tokens.len()).sum();
    let scaled = |total: usize| total * count / sample.len();
    Ok(Size {
        sequences: count,
        tokens: scaled(tokens),
        supervised: scaled(supervised_tokens(&all)),
    })
}
