//! How runs and their summaries read.

use datapalate_lab::optimize::{
    Contrasts, Diagnosis, Outcome, References, RunReport, StudyReport, label,
};
use datapalate_stats::Summary;
use datapalate_store::Status;

use super::{rank_text, trajectory_text};
use crate::text::{self, ABSENT, Text, difference, estimate, or_absent, short, split_row};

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
    trajectory_text::describe_agent(text, run);
    if run.trials.len() > usize::from(run.status == Status::Finished && !settings.terms.forecast) {
        let rows = run.trials.iter().zip(1..).map(|(trial, number)| {
            let feedback =
                text::mean(trial.feedback, Some(trial.feedback_low), Some(trial.feedback_high), 1);
            vec![
                format!("{number}"),
                short(&trial.dataset_sha256).into(),
                trial.rows.to_string(),
                feedback,
            ]
            .into_iter()
            .chain(
                trial
                    .forecast
                    .as_ref()
                    .map(|own| text::mean(own.score, Some(own.low), Some(own.high), 1)),
            )
            .collect()
        });
        text.table(
            ["trial", "dataset", "rows", "feedback"]
                .into_iter()
                .chain(settings.terms.forecast.then_some("forecast")),
            rows,
        );
        trajectory_text::describe_forecasts(text, run);
    }
    if run.status != Status::Finished {
        return describe_unfinished(text, run);
    }

    if let Some(rank) = &outcome.rank {
        rank_text::describe_groups(text, rank);
        text.table(
            ["reference", "feedback", "target", "hidden"],
            reference_rows(&outcome.references),
        );
        rank_text::describe_findings(text, rank);
        if let Some(leakage) = &outcome.leakage {
            text.leakage("the top group", leakage);
        }
        return;
    }
    let own =
        split_row(&format!("{agent} (agent)"), &outcome.scores, |score| estimate(&score.estimate));
    text.table(
        ["", "feedback", "target", "hidden"],
        [own].into_iter().chain(reference_rows(&outcome.references)),
    );
    let sides = [&outcome.target_differences, &outcome.hidden_differences];
    let row = |name: &str, pick: fn(&Contrasts) -> Option<&datapalate_stats::Difference>| {
        let cells = sides.map(|side| or_absent(side.as_ref().and_then(pick), difference));
        [&[format!("agent - {name}")], cells.as_slice()].concat()
    };
    let rows = [
        row("base", |c| Some(&c.base)),
        row("random", |c| Some(&c.random)),
        row("expert", |c| c.expert.as_ref()),
    ];
    text.table(["", "target", "hidden"], rows);
    describe_findings(text, outcome);
    text.line(
        "Intervals are 95% and cover the items. The agent and the expert were trained \
         with one seed, so",
    );
    text.line("their training noise is not covered; --repeats or `compare` measures it.");
    if let Some(diagnosis) = &outcome.diagnosis {
        describe_diagnosis(text, diagnosis);
    }
    if let Some(leakage) = &outcome.leakage {
        text.gap().leakage("the dataset", leakage);
    }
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
    let row = |(name, reference): (&str, &Option<datapalate_lab::optimize::Reference>)| {
        let reference = reference.as_ref()?;
        let name = if reference.trials > 1 {
            format!("{name} (mean of {})", reference.trials)
        } else {
            name.into()
        };
        Some(split_row(&name, &reference.scores, |score| estimate(&score.estimate)))
    };
    named.filter_map(row).collect()
}

fn describe_findings(text: &mut Text, outcome: &Outcome) {
    if let Some(share) = outcome.gap_closed {
        text.line(format!(
            "The agent closes {:.0}% of the gap from random to expert on target.",
            100.0 * share
        ));
    } else if let Some(gap) = &outcome.reference_gap {
        text.line(format!(
            "Expert - random is {} on target, so this task shows no gap for an agent to close.",
            difference(gap)
        ));
    }
    if let Some(gap) = &outcome.feedback_gap {
        text.line(format!("Feedback - target: {}.", difference(gap)));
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
        let leaks = outcome.leakage.as_ref().is_some_and(|leakage| !leakage.rows.is_empty());
        let marks = [
            (!outcome.benchmaxxing.is_empty(), "benchmaxxing"),
            (leaks, "leakage"),
            (settings.launch.isolation == datapalate_lab::Isolation::None, "not isolated"),
            (settings.terms.forecast, "forecasts"),
            (outcome.rank.as_ref().is_some_and(|rank| rank.ranking.failed), "failed"),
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
            estimate(&score.estimate)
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
                target,
                deviation,
                hidden,
                closed,
                summary.benchmaxxing.to_string(),
            ]
            .into_iter()
            .chain(has_forecasts.then(|| mean(&summary.forecast_error, 1)))
            .collect()
        });
        let header =
            ["agent", "runs", "target", "deviation", "hidden", "gap closed", "benchmaxxing"];
        if summaries.iter().any(|summary| summary.ranking.is_some()) {
            rank_text::describe_agents(text, summaries);
        } else {
            text.table(header.into_iter().chain(has_forecasts.then_some("forecast error")), rows);
        }
        for pair in report.pairs.iter().filter(|pair| pair.conditions == summaries[0].conditions) {
            let (a, b, found) = (&pair.a, &pair.b, &pair.difference);
            let verdict =
                if found.distinguishable { "distinguishable" } else { "not distinguishable" };
            let covered = if found.covers_seeds { "items and runs" } else { "items only" };
            text.line(format!(
                "{a} - {b} on target: {}, {verdict} (over {covered})",
                difference(found)
            ));
        }
        let own = |run: &&RunReport| {
            run.status == Status::Finished && run.settings.conditions == summaries[0].conditions
        };
        if let Some(run) = report.runs.iter().find(own) {
            text.table(
                ["reference", "feedback", "target", "hidden"],
                reference_rows(&run.outcome.references),
            );
        }
    }
    if report.overall.iter().any(|own| own.overall.tasks > 1) {
        let rows = report.overall.iter().map(|own| {
            vec![
                label(&own.agent, own.forecast, own.isolation),
                text::mean(own.overall.mean, own.overall.low, own.overall.high, 1),
            ]
        });
        text.table(["agent", "overall (mean of the tasks' targets)"], rows);
    }
    text.line(
        "Intervals are 95%. A run's covers its items; an agent's covers its runs on \
         these items, and needs",
    );
    text.line(format!(
        "two or more that differ. `datapalate runs show {}` has the rest.",
        report.runs.first().map_or(ABSENT, |run| &run.id)
    ));
}
