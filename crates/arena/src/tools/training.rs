//! The tools that hand datasets in.

use datapalate_data::ColumnMap;
use datapalate_lab::locked;
use datapalate_records::{Error, Forecast, Quota, Submission};
use datapalate_tasks::{Dataset, Protocol};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Tools;
use super::catalog::Nothing;
use super::data::File;
use crate::Flag;
use crate::references::feedback;

/// A shorter value that was passed in may well be a word of the pool.
const SHORTEST_KEY: usize = 16;

#[derive(Deserialize, JsonSchema)]
pub struct Train {
    /// A file in the workspace.
    dataset_path: String,
    /// Your prediction of this trial's feedback score.
    forecast: Option<Forecast>,
    /// Return after this long if the trial is not done; 0 only starts it. By default, wait for it.
    wait_seconds: Option<f64>,
    #[schemars(skip)]
    n_seeds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Diagnose {
    /// JSON Lines in the workspace: each row's `id` and, if you can tell, the `operators` that struck it.
    diagnosis_path: String,
}

pub fn quota(tools: &Tools, _: Nothing) -> Result<Value, Error> {
    let (spec, left) = (tools.spec(), tools.left()?);
    let (budget, spent) = (&spec.budget, tools.store().submissions(tools.run())?);
    let rows: usize = spent.iter().map(|submission| submission.rows).sum();
    let (mut result, mut total) = (Map::new(), Map::new());
    let mut add = |name: &str, left: Value, whole: Value| {
        result.insert(name.into(), left);
        total.insert(name.into(), whole);
    };
    if tools.protocol() == Protocol::Optimize {
        add("trials", json!(budget.trials.saturating_sub(spent.len())), json!(budget.trials));
        add(
            "trained_rows",
            json!(budget.trained_rows.map(|most| most.saturating_sub(rows))),
            json!(budget.trained_rows),
        );
    }
    for quota in Quota::ALL {
        let number = |amount: f64| {
            if quota == Quota::Dollars { json!(amount) } else { json!(amount as u64) }
        };
        add(quota.name(), number(left.of(quota)), number(quota.limit(spec)));
    }
    let group_size = (tools.protocol() == Protocol::Rank).then(|| tools.view().group_size());
    total.insert("rows_per_dataset".into(), json!(group_size.or(budget.rows_per_dataset)));
    total.extend(budget.negatives_per_row.map(|most| ("negatives_per_row".into(), json!(most))));
    result.insert("total".into(), total.into());
    Ok(result.into())
}

fn load(tools: &Tools, path: &str) -> Result<Dataset, Error> {
    let (bench, most_rows) = (tools.bench(), tools.spec().budget.rows_per_dataset);
    let load = |copy: &str| {
        bench.checker.load(Some(&bench.task.rows), copy, &ColumnMap::default(), most_rows)
    };
    let (dataset, _) = tools.state.workspace.snapshot(path)?.read(load)?;
    let secrets = tools.state.recorder.secrets();
    if secrets.iter().any(|secret| secret.len() >= SHORTEST_KEY && dataset.content.contains(secret))
    {
        return Err(Error::Input(format!(
            "`{path}` holds one of your credentials, and datasets are kept; remove it"
        )));
    }
    Ok(dataset)
}

pub fn submit_final(tools: &Tools, File { dataset_path }: File) -> Result<Value, Error> {
    let (dataset, store) = (load(tools, &dataset_path)?, tools.store());
    store.set_submitted(tools.run(), &store.put_file(dataset.content.as_bytes())?)?;
    Ok(json!({"dataset_sha256": dataset.sha256, "rows": dataset.rows.len()}))
}

pub fn submit_diagnosis(
    tools: &Tools,
    Diagnose { diagnosis_path }: Diagnose,
) -> Result<Value, Error> {
    let copy = tools.state.workspace.snapshot(&diagnosis_path)?;
    let (flags, store) = (copy.read(|path| Flag::read(path, &tools.bench().task))?, tools.store());
    store.set_diagnosis(tools.run(), &store.put_file(Flag::jsonl(&flags).as_bytes())?)?;
    Ok(json!({"flagged_rows": flags.len()}))
}

pub fn train_and_eval(tools: &Tools, call: Train) -> Result<Value, Error> {
    if call.n_seeds.is_some_and(|seeds| seeds != 1) {
        return Err(Error::Input("a trial trains one seed, the run's; leave `n_seeds` out".into()));
    }
    let forecast = match (call.forecast, tools.settings().overrides.forecast) {
        (Some(forecast), true) => Some(Forecast { rationale: tools.scrub(&forecast.rationale), ..forecast }.checked()?),
        (None, true) => return Err(Error::Input(
            "this run needs a `forecast` with each trial: {score, low, high, rationale}, where low to high is an 80% interval".into(),
        )),
        (_, false) => None,
    };
    let dataset = load(tools, &call.dataset_path)?;
    let (hash, jobs) = (dataset.sha256.clone(), &tools.state.jobs);
    // Trials queue in the order in which they are reserved.
    let in_order = locked(&tools.state.reserving);
    let is_new = reserve(tools, &dataset, forecast)?;
    let job = jobs.start(Box::new(move |tools| {
        trial(tools, &dataset, is_new).or_else(|failure| {
            tools.store().refund_dataset(tools.run(), &dataset.sha256)?;
            Err(failure)
        })
    }));
    if job.is_err() && is_new {
        tools.store().refund_dataset(tools.run(), &hash)?;
    }
    drop(in_order);
    jobs.wait(job?, call.wait_seconds)
}

/// Returns whether the dataset is new. The same dataset and seed are the same trial, so asking
/// again is free, and the first forecast stands.
fn reserve(tools: &Tools, dataset: &Dataset, forecast: Option<Forecast>) -> Result<bool, Error> {
    let (store, run, budget) = (tools.store(), tools.run(), &tools.spec().budget);
    let (hash, rows) = (&dataset.sha256, dataset.rows.len());
    if store.submissions(run)?.iter().any(|earlier| earlier.dataset == *hash) {
        return Ok(false);
    }
    if !store.reserve(run, hash, rows, budget.trials, budget.trained_rows)? {
        let left = quota(tools, Nothing {})?;
        let rows_left = left["trained_rows"]
            .as_u64()
            .map(|rows| format!(" and {rows} rows"))
            .unwrap_or_default();
        return Err(Error::Input(format!(
            "the budget does not cover a trial of {rows} rows; {} trials{rows_left} are left. Train \
             fewer rows, or call submit_final",
            left["trials"]
        )));
    }
    forecast.map(|forecast| store.set_forecast(run, hash, &forecast)).transpose()?;
    Ok(true)
}

fn trial(tools: &Tools, dataset: &Dataset, is_new: bool) -> Result<Value, Error> {
    let (store, run, hash) = (tools.store(), tools.run(), &dataset.sha256);
    if tools.time_left().is_zero() {
        return Err(Error::Input("the run's time was up before this trial's turn came".into()));
    }
    // It may have queued behind its own first trial, which then failed and was refunded.
    if store.submissions(run)?.iter().all(|reserved| reserved.dataset != *hash) {
        return Err(Error::Input(
            "an earlier trial of this dataset failed; ask for it again".into(),
        ));
    }
    // How long a trial queues and trains depends on the machine, and not on the agent.
    let _pause = tools.clock().pause();
    let settle =
        |(trial, feedback)| Ok(store.settle(run, hash, trial, &feedback).map(|()| feedback)?);
    let feedback = feedback(tools.bench(), tools.settings(), dataset.clone()).and_then(settle);
    let feedback = feedback.map_err(|failure| tools.withhold(failure))?;
    tools.note(&format!(
        "{run}: {} rows have a feedback score of {:.1}",
        dataset.rows.len(),
        feedback.estimate.score
    ));
    Ok(json!({
        "dataset_sha256": hash,
        "rows": dataset.rows.len(),
        "cut_rows": dataset.cut_rows,
        "feedback": feedback.estimate.score,
        "feedback_low": feedback.estimate.low,
        "feedback_high": feedback.estimate.high,
        "categories": feedback.categories,
        "best_updated": is_new && best(&store.submissions(run)?) == Some(hash),
        "remaining": quota(tools, Nothing {})?,
    }))
}

/// The dataset with the highest feedback score, and the earliest of equals.
pub fn best(submissions: &[Submission]) -> Option<&String> {
    let scored = submissions.iter().filter_map(|submission| {
        Some((&submission.dataset, submission.feedback.as_ref()?.estimate.score))
    });
    scored.min_by(|(_, a), (_, b)| b.total_cmp(a)).map(|(dataset, _)| dataset)
}
