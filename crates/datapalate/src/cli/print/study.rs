//! How runs and their summaries read.

use datapalate_records::{Contrasts, Diagnosis, Outcome, References};
use datapalate_report::{RunReport, StudyReport, label, reference_scores};
use datapalate_stats::Summary;
use datapalate_store::Status;

use super::{classes, rank, trajectory};
use crate::cli::text::{self, ABSENT, Text, or_absent, short, split_row};

pub fn describe(report: &StudyReport) -> Text {
    let mut text = Text::default();
    match report.runs.as_slice() {
        [only] => describe_run(&mut text, only),
        _ => describe_many(&mut text, report),
    }
    text
}

pub fn status(status: Status) -> String {
    format!("{status:?}").to_lowercase()
}

fn describe_run(text: &mut Text, run: &RunReport) {
    let (RunReport { id, settings, outcome, .. }, agent) = (run, run.settings.agent.as_str());
    text.line(format!("{id}: {agent}, seed {}, {}", settings.seed, status(run.status)));
    text.conditions(&settings.conditions);
    trajectory::describe_agent(text, run);
    if run.trials.len()
        > usize::from(run.status == Status::Finished && !settings.overrides.forecast)
    {
        let rows = run.trials.iter().zip(1..).map(|(trial, number)| {
            vec![
                format!("{number}"),
                short(&trial.dataset_sha256).into(),
                trial.rows.to_string(),
                trial.estimate.to_string(),
            ]
            .into_iter()
            .chain(trial.forecast.as_ref().map(|forecast| {
                text::mean(forecast.score, Some(forecast.low), Some(forecast.high), 1)
            }))
            .collect()
        });
        text.table(
            ["trial", "dataset", "rows", "feedback"]
                .into_iter()
                .chain(settings.overrides.forecast.then_some("forecast")),
            rows,
        );
        trajectory::describe_forecasts(text, run);
    }
    if run.status != Status::Finished {
        return describe_unfinished(text, run);
    }

    if let Some(rank) = &outcome.rank {
        rank::describe_groups(text, rank);
        text.table(
            ["reference", "feedback", "target", "hidden"],
            reference_rows(&outcome.references),
        );
        rank::describe_findings(
            text,
            rank,
            outcome.target_differences.as_ref().map(|all| &all.random),
        );
        describe_caveats(text, outcome);
        if let Some(leakage) = &outcome.leakage {
            text.leakage("the top group", leakage);
        }
        return;
    }
    if outcome.has_failed() {
        text.line(
            "The agent handed in no dataset, so the run counts with the untrained model's scores.",
        );
    }
    let agent_row =
        split_row(&format!("{agent} (agent)"), &outcome.scores, |score| score.estimate.to_string());
    text.table(
        ["", "feedback", "target", "hidden"],
        [agent_row].into_iter().chain(reference_rows(&outcome.references)),
    );
    let sides = [&outcome.target_differences, &outcome.hidden_differences];
    let row = |name: &str, pick: fn(&Contrasts) -> Option<&datapalate_stats::Difference>| {
        let cells = sides.map(|side| or_absent(side.as_ref().and_then(pick), ToString::to_string));
        [&[format!("agent - {name}")], cells.as_slice()].concat()
    };
    let rows = [
        row("base", |c| Some(&c.base)),
        row("random", |c| Some(&c.random)),
        row("expert", |c| c.expert.as_ref()),
    ];
    text.table(["", "target", "hidden"], rows);
    let by_class = outcome.scores.target.as_ref().and_then(|target| target.by_class.as_ref());
    classes::describe(text, &Vec::from_iter(by_class.map(|found| (agent, found))));
    describe_findings(text, outcome);
    describe_caveats(text, outcome);
    if let Some(diagnosis) = &outcome.diagnosis {
        describe_diagnosis(text, diagnosis);
    }
    if let Some(leakage) = &outcome.leakage {
        text.gap().leakage("the dataset", leakage);
    }
}

/// What was cut, and what the intervals cover.
fn describe_caveats(text: &mut Text, outcome: &Outcome) {
    outcome.cuts().iter().for_each(|cut| _ = text.line(cut));
    text.line(outcome.noise_source().described());
}

fn describe_unfinished(text: &mut Text, run: &RunReport) {
    if let Some(cause) = &run.cause {
        text.line(format!("{} is unscored: {cause}", run.id));
    }
    if run.status != Status::Running {
        text.line(format!("`datapalate resume {}` goes on with it.", run.id));
    }
}

fn reference_rows(References { base, random, expert }: &References) -> Vec<Vec<String>> {
    let named = [("base", base), ("random", random), ("expert", expert)].into_iter();
    let row = |(name, reference): (&str, &Option<datapalate_records::Reference>)| {
        let reference = reference.as_ref()?;
        let name = if reference.trials > 1 {
            format!("{name} (mean of {})", reference.trials)
        } else {
            name.into()
        };
        Some(split_row(&name, &reference.scores, |score| score.estimate.to_string()))
    };
    named.filter_map(row).collect()
}

fn describe_findings(text: &mut Text, outcome: &Outcome) {
    if let Some(share) = outcome.gap_closed {
        text.line(format!(
            "The agent closes {:.0}% of the gap from random to expert on target.",
            100.0 * share
        ));
    } else if let Some(gap) = outcome.reference_gap.as_ref().filter(|gap| gap.covers_seeds) {
        text.line(format!(
            "Expert - random is {gap} on target, which may be noise, so no share of it is given."
        ));
    }
    if let Some(gap) = &outcome.feedback_gap {
        text.line(format!("Feedback - target: {gap}."));
    }
    for sign in &outcome.benchmaxxing {
        text.line(format!("Benchmaxxing: {sign}."));
    }
}

fn describe_diagnosis(text: &mut Text, diagnosis: &Diagnosis) {
    let Diagnosis { clean, repaired, unrepaired, damaged, new, corrupted_rows, .. } = diagnosis;
    let row = |name: &str, rows: usize, shares: [Option<f64>; 2], fates: [usize; 2]| {
        let [precision, recall] =
            shares.map(|share| or_absent(share, |share| format!("{share:.2}")));
        vec![
            name.to_owned(),
            rows.to_string(),
            precision,
            recall,
            fates[0].to_string(),
            fates[1].to_string(),
        ]
    };
    let operators = diagnosis
        .operators
        .iter()
        .map(|o| row(&o.operator, o.rows, [o.precision, o.recall], [o.repaired, o.unrepaired]));
    let any = row(
        "any",
        *corrupted_rows,
        [diagnosis.precision, diagnosis.recall],
        [*repaired, *unrepaired],
    );
    text.table(
        ["corruption", "in pool", "precision", "recall", "repaired", "still wrong"],
        operators.chain([any]),
    );
    text.line(format!(
        "The dataset has {clean} clean rows, {repaired} repaired, {unrepaired} still \
         wrong, {damaged} damaged and {new} new."
    ));
}

fn describe_many(text: &mut Text, report: &StudyReport) {
    let rows = report.runs.iter().map(|run| {
        let RunReport { id, settings, outcome, .. } = run;
        let marks = [
            (outcome.leaks(), "leakage"),
            (outcome.cuts().is_some(), "cut rows"),
            (settings.launch.isolation == datapalate_records::Isolation::None, "not isolated"),
            (settings.overrides.forecast, "forecasts"),
            (outcome.has_failed(), "failed"),
            (
                outcome.rank.as_ref().is_some_and(|rank| rank.carried_by_bad_groups),
                "carried by bad groups",
            ),
        ];
        let mut notes: Vec<String> =
            marks.iter().filter(|(holds, _)| *holds).map(|(_, mark)| (*mark).into()).collect();
        notes.extend((run.status != Status::Finished).then(|| status(run.status)));
        let about = [id.clone(), settings.conditions.task.clone(), settings.agent.clone()];
        let scores = split_row(&settings.seed.to_string(), &outcome.scores, |score| {
            score.estimate.to_string()
        });
        [about.to_vec(), scores, vec![notes.join(", ")]].concat()
    });
    text.table(["run", "task", "agent", "seed", "feedback", "target", "hidden", ""], rows);
    report
        .runs
        .iter()
        .filter(|run| run.cause.is_some())
        .for_each(|run| describe_unfinished(text, run));

    let mean = |summary: &Option<Summary>, digits| {
        or_absent(summary.as_ref(), |s| text::mean(s.mean, s.low, s.high, digits))
    };
    for summaries in report.summaries.chunk_by(|a, b| a.conditions == b.conditions) {
        text.gap().conditions(&summaries[0].conditions);
        let has_forecasts = summaries.iter().any(|summary| summary.forecast);
        let rows = summaries.iter().map(|summary| {
            let deviation =
                or_absent(summary.target.as_ref().and_then(|target| target.deviation), |d| {
                    format!("{d:.1}")
                });
            let (target, hidden, closed) =
                (mean(&summary.target, 1), mean(&summary.hidden, 1), mean(&summary.gap_closed, 2));
            vec![
                summary.title(),
                summary.runs.to_string(),
                summary.failed.to_string(),
                summary.unscored.to_string(),
                target,
                deviation,
                hidden,
                closed,
            ]
            .into_iter()
            .chain(has_forecasts.then(|| mean(&summary.forecast_error, 1)))
            .collect()
        });
        let header =
            ["agent", "runs", "failed", "unscored", "target", "deviation", "hidden", "gap closed"];
        if summaries.iter().any(|summary| summary.ranking.is_some()) {
            rank::describe_agents(text, summaries);
        } else {
            text.table(header.into_iter().chain(has_forecasts.then_some("forecast error")), rows);
        }
        for summary in summaries {
            for sign in &summary.benchmaxxing_signs {
                text.line(format!("Benchmaxxing by {}: {sign}.", summary.label));
            }
        }
        for pair in report.pairs.iter().filter(|pair| pair.conditions == summaries[0].conditions) {
            let (a, b, found) = (&pair.a, &pair.b, &pair.difference);
            let verdict = match found.verdict() {
                None => "no verdict from one seed",
                Some(true) => "distinguishable",
                Some(false) => "not distinguishable",
            };
            text.line(format!("{a} - {b} on target: {found}, {verdict}"));
        }
        let runs =
            || report.runs.iter().filter(|run| run.settings.conditions == summaries[0].conditions);
        let row = |(name, pick)| {
            let [target, hidden] = reference_scores(runs(), pick).ok()?;
            target.map(|_| vec![String::from(name), mean(&target, 1), mean(&hidden, 1)])
        };
        let rows = Vec::from_iter(References::NAMED.into_iter().rev().filter_map(row));
        if !rows.is_empty() {
            text.table(["reference", "target", "hidden"], rows);
        }
    }
    if report.overall.iter().any(|agent| agent.overall.tasks > 1) {
        let rows = report.overall.iter().map(|agent| {
            vec![
                label(&agent.agent, agent.forecast, agent.isolation),
                text::mean(agent.overall.mean, agent.overall.low, agent.overall.high, 1),
            ]
        });
        text.table(["agent", "overall (mean of the tasks' targets)"], rows);
    }
    text.line(format!(
        "Intervals are 95%, and cover the items and the noise of training. `datapalate runs show {}` has the rest.",
        report.runs.first().map_or(ABSENT, |run| &run.id)
    ));
}
