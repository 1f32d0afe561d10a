//! One run: its scores and what was found of it, with its charts and lists.

use datapalate_lab::optimize::{Diagnosis, OperatorDiagnosis, RunReport};
use datapalate_lab::signals::{Signal, Signals};
use datapalate_lab::{Error, Isolation, Leakage, Score, SplitScores, rank};
use datapalate_stats::Summary;
use datapalate_store::{RunId, Status, Store};
use maud::{Markup, html};

use super::board::mark;
use super::parts::{SHORT_TEXT, folded, listed, quoted, table, unreadable};
use super::{run_charts, run_rows, transcript};
use crate::evidence::Evidence;
use crate::words::{clipped, or_absent, percent, signed};
use crate::{Interval, Mark};

pub fn section(store: &Store, id: RunId, run: &RunReport, bytes: usize, is_open: bool) -> Markup {
    let RunReport { settings, outcome, .. } = run;
    let leakage = outcome.leakage.as_ref().filter(|own| !own.rows.is_empty());
    let marks = [
        (Mark::NotIsolated, settings.launch.isolation == Isolation::None),
        (Mark::Leakage, leakage.is_some()),
        (Mark::Benchmaxxing, !outcome.benchmaxxing.is_empty()),
        (Mark::Failed, outcome.rank.iter().any(|own| own.ranking.failed)),
        (Mark::Unfinished, run.status != Status::Finished),
    ];
    let share = |percent: usize| bytes * percent / 100;
    let method = outcome.rank.as_ref().and_then(|own| own.method.as_ref());
    let stored = || {
        let evidence = Evidence::new(store, &settings.conditions)?;
        let transcript = transcript::entries(store, id, share(50));
        let for_rows = share(70).saturating_sub(transcript.as_ref().map_or(0, |own| own.0.len()));
        Ok::<_, Error>(html! {
            .charts {
                (run_charts::trials(run))
                (run_charts::groups(run))
                (run_charts::losses(&evidence, run).unwrap_or_else(unreadable))
            }
            // Escaping can make six bytes of a character.
            (folded("Method note", Ok(html! { @if let Some(text) = method { pre { (clipped(text, share(20) / 6)) } } })))
            (folded("Transcript", transcript))
            (folded("Rows from trial to trial", run_rows::changes(&evidence, run, for_rows)))
            (folded("Target items, with the model’s output", run_rows::items(&evidence, run, share(25))))
        })
    };
    html! { details.run id=(run.id) open[is_open] {
        summary {
            b { (run.id) } " " bdi { (settings.agent) } " on " bdi { (settings.conditions.task) }
            @if let Some(target) = &outcome.scores.target { ": " (Interval::from(&target.estimate)) } " "
            @for (own, _) in marks.iter().filter(|(_, holds)| *holds) { (mark(*own)) }
        }
        p.soft {
            (run.study) ", " (run.created) ", seed " (settings.seed)
            @if let Some(ending) = &outcome.ending { ". Agent: " (clipped(&ending.to_string(), SHORT_TEXT)) }
        }
        @if let Some(cause) = &run.cause { (quoted("why it has no score", cause, SHORT_TEXT)) }
        @if run.status == Status::Finished { (scores(run)) }
        @for sign in &outcome.benchmaxxing { p { (mark(Mark::Benchmaxxing)) (sign) } }
        @if let Some(rank) = &outcome.rank { (ranking(rank)) }
        (stored().unwrap_or_else(unreadable))
        @if let Some(own) = &outcome.diagnosis { (folded("Diagnosis", Ok(diagnosis(own)))) }
        @if let Some(own) = &outcome.signals { (folded("Signals that the selection followed", Ok(signals(own)))) }
        @if let Some(own) = leakage { (folded("Leakage", Ok(leaks(own, share(5))))) }
    } }
}

fn scores(RunReport { outcome, .. }: &RunReport) -> Markup {
    let row = |name: &str, own: &SplitScores| {
        let show = |score: &Score| Interval::from(&score.estimate).to_string();
        let cells =
            [&own.feedback, &own.target, &own.hidden].map(|score| or_absent(score.as_ref(), show));
        Vec::from_iter([name.to_owned()].into_iter().chain(cells))
    };
    let known = &outcome.references;
    let references = [("expert", &known.expert), ("random", &known.random), ("base", &known.base)];
    let references =
        references.into_iter().filter_map(|(name, own)| Some(row(name, &own.as_ref()?.scores)));
    let own = row(if outcome.rank.is_some() { "top group" } else { "agent" }, &outcome.scores);
    html! {
        (table(["", "feedback", "target", "hidden"], [own].into_iter().chain(references)))
        @if let Some(own) = &outcome.target_differences { p {
            "On target, " (signed(&own.random)) " over random"
            @if let Some(share) = outcome.gap_closed { ", which closes " (percent(share)) " of the gap to the expert" } "."
            @if let Some(over) = &own.expert { " Minus the expert, " (signed(over)) "." }
        } }
    }
}

fn ranking(rank: &rank::Outcome) -> Markup {
    let row = |own: &rank::Group| {
        let next = rank.neighbours.get(own.group - 1).map(|next| &next.difference);
        vec![
            own.group.to_string(),
            Interval::from(&own.estimate).to_string(),
            signed(&own.over_random),
            or_absent(next, |own| signed(own) + if own.distinguishable { "" } else { ", a tie" }),
            own.tokens.to_string(),
            percent(own.coverage.pool_covered),
        ]
    };
    html! {
        @if !rank.faults.is_empty() { (quoted("faults", &rank.faults.join("\n"), 2 * SHORT_TEXT)) }
        @if !rank.groups.is_empty() {
            p {
                "Spearman " (or_absent(rank.ranking.spearman, |own| format!("{own:.2}"))) (format!(", p = {:.3}.", rank.ranking.p_value))
                @if let Some(most) = rank.spearman_ceiling { (format!(" With this noise, an oracle would average {most:.2}.")) }
                @if rank.carried_by_bad_groups { " The order is right only because its lower groups are worse than random." }
            }
            (table(["group", "target", "minus random", "minus the next", "tokens", "covers"], rank.groups.iter().map(row)))
        }
    }
}

fn diagnosis(found: &Diagnosis) -> Markup {
    let Diagnosis { pool_rows, corrupted_rows, clean, repaired, unrepaired, damaged, new, .. } =
        found;
    let row = |own: &OperatorDiagnosis| {
        let [precision, recall] =
            [own.precision, own.recall].map(|share| or_absent(share, percent));
        vec![
            own.operator.clone(),
            own.rows.to_string(),
            precision,
            recall,
            own.repaired.to_string(),
            own.unrepaired.to_string(),
        ]
    };
    html! {
        p {
            (corrupted_rows) " of the pool’s " (pool_rows) " rows are corrupted. "
            @match found.flagged_rows {
                Some(count) => (format!("The agent flagged {count}, with a precision of {} and a recall of {}.", or_absent(found.precision, percent), or_absent(found.recall, percent))),
                None => "The agent gave no diagnosis.",
            }
            (format!(" Its dataset has {clean} clean, {repaired} repaired, {unrepaired} unrepaired, {damaged} damaged and {new} new rows."))
        }
        (table(["operator", "rows in the pool", "precision", "recall", "repaired", "unrepaired"], found.operators.iter().map(row)))
    }
}

fn signals(Signals { length, loss, diversity, from_pool }: &Signals) -> Markup {
    let all = [
        ("length, in tokens", length, 0),
        ("untrained model’s loss", loss, 2),
        ("diversity", diversity, 2),
    ];
    let all: Vec<(&str, &Signal, usize)> = all
        .into_iter()
        .filter_map(|(name, own, digits)| Some((name, own.as_ref()?, digits)))
        .collect();
    let cell = |own: &Summary, digits: usize| {
        format!("{:.digits$}", Interval { score: own.mean, low: own.low, high: own.high })
    };
    let count = all.first().map_or(0, |(_, own, _)| own.selections.len());
    let selection = |place: usize| {
        let cells = all.iter().map(|(_, own, digits)| {
            or_absent(own.selections.get(place), |found| {
                let side = if found.summary.mean > own.random.mean { " ▲" } else { " ▼" };
                cell(&found.summary, *digits) + if found.stands_out { side } else { "" }
            })
        });
        let name = if count == 1 { "dataset".into() } else { format!("group {}", place + 1) };
        Vec::from_iter([name].into_iter().chain(cells))
    };
    let random = all.iter().map(|(_, own, digits)| cell(&own.random, *digits));
    let random = Vec::from_iter(["random".to_owned()].into_iter().chain(random));
    html! {
        (table([""].into_iter().chain(all.iter().map(|(name, ..)| *name)), (0..count).map(selection).chain([random])))
        p.soft {
            "Means over rows: all of them for the length, and otherwise a sample. ▲ and ▼ mark those that stand out from the random rows’. "
            "Diversity is how far a row’s words are from its nearest neighbour’s, from 0 to 1. "
            (format!("Against the pool, {} rows are kept, {} edited and {} added.", from_pool.kept, from_pool.edited, from_pool.added))
        }
    }
}

fn leaks(Leakage { exact, near, rows }: &Leakage, bytes: usize) -> Markup {
    let entries = rows.iter().map(|own| {
        html! { .entry.pair {
            (quoted(&format!("row {}", own.row), &own.row_text, SHORT_TEXT))
            (quoted(&format!("{} item {}", own.split.name(), own.item), &own.item_text, SHORT_TEXT))
        } }
    });
    html! { p { (exact) " exact and " (near) " near copies of evaluation items." } (listed(entries, rows.len(), bytes, "row")) }
}
