//! One run: its scores and what was found of it, with its charts and lists.

use datapalate_records::signals::{Signal, Signals};
use datapalate_records::trajectory::Ending;
use datapalate_records::{
    Diagnosis, Error, Isolation, OperatorDiagnosis, Score, SplitScores, rank,
};
use datapalate_stats::Summary;
use datapalate_store::{Run, RunId, Status, Store};
use datapalate_tasks::Leakage;
use maud::{Markup, html};

use super::board::mark;
use super::parts::{SHORT_TEXT, folded, listed, quoted, table, unreadable};
use super::{classes, run_charts, run_rows, transcript};
use crate::evidence::Evidence;
use crate::guard::Guard;
use crate::words::{clipped, or_absent, percent};
use crate::{Interval, Mark, RunReport, Stored};

pub fn section(stored: &Stored, record: &Run, bytes: usize) -> Result<Markup, Error> {
    let (Stored { store, study, shown, .. }, mut guard) = (stored, stored.guard()?);
    let mut run = RunReport::new(store, record)?;
    let mut names = guard.names(study.runs.iter().map(|run| &run.settings.agent));
    run.settings.agent = names.remove(&run.settings.agent).unwrap_or_default();

    // A run without a score does not name its items, but another on its task does.
    let is_alike = |other: &&RunReport| {
        other.outcome.trial.is_some() && other.settings.conditions == run.settings.conditions
    };
    let alike = study.runs.iter().find(is_alike);
    let knowing = alike.and_then(|alike| Guard::new(store, [&run, alike], *shown).ok());
    let texts = match &knowing {
        _ if shown.items => Texts::All,
        Some(_) => Texts::Guarded,
        None => Texts::None,
    };
    let mut guard = knowing.unwrap_or(guard);
    clean(&mut run, &mut guard);
    let lists = lists(store, record.id, &run, bytes, texts, &mut guard).unwrap_or_else(unreadable);
    Ok(framed(&run, lists, shown.items.then_some(bytes / 20), stored.runs.len() == 1))
}

/// How much of what an agent wrote may be shown.
#[derive(Clone, Copy, PartialEq)]
enum Texts {
    All,
    /// What holds no item.
    Guarded,
    /// The items are not known, so nothing could be checked against them.
    None,
}

/// What is read back from the store.
fn lists(
    store: &Store,
    id: RunId,
    run: &RunReport,
    bytes: usize,
    texts: Texts,
    guard: &mut Guard,
) -> Result<Markup, Error> {
    let evidence = Evidence::new(store, &run.settings.conditions)?;
    let share = |percent: usize| bytes * percent / 100;
    let withheld = "It could hold test items, so only `datapalate report --show-items` shows it.";
    let transcript = match texts {
        Texts::None => Ok(html! { p.cut { (withheld) } }),
        _ => transcript::entries(store, id, share(50), guard),
    };
    // A near copy of an item would pass the guard.
    let has_copies = run.outcome.leakage.iter().any(|leakage| !leakage.rows.is_empty());
    let has_rows = texts == Texts::All || (texts == Texts::Guarded && !has_copies);
    let for_rows = share(70).saturating_sub(transcript.as_ref().map_or(0, |markup| markup.0.len()));
    let rows = run_rows::changes(&evidence, run, has_rows.then_some(for_rows), guard);
    let rank = run.outcome.rank.as_ref().filter(|_| texts != Texts::None);
    let method = rank.and_then(|rank| rank.method.as_ref());
    Ok(html! {
        .charts {
            (run_charts::trials(run))
            (run_charts::groups(run))
            (run_charts::losses(&evidence, run).unwrap_or_else(unreadable))
        }
        // Escaping can make six bytes of a character.
        (folded("Method note", Ok(html! { @if let Some(text) = method { pre { (clipped(text, share(20) / 6)) } } })))
        (folded("Transcript", transcript))
        (folded("Rows from trial to trial", rows))
        @if texts == Texts::All {
            (folded("Target items, with the model’s output", run_rows::items(&evidence, run, share(25))))
        }
    })
}

/// The texts of a result that an agent or an error wrote.
fn clean(RunReport { cause, outcome, .. }: &mut RunReport, guard: &mut Guard) {
    let ending = outcome.ending.iter_mut().filter_map(|ending| match ending {
        Ending::Failed(cause) => Some(cause),
        _ => None,
    });
    let of_rank =
        outcome.rank.iter_mut().flat_map(|rank| rank.faults.iter_mut().chain(&mut rank.method));
    cause.iter_mut().chain(ending).chain(of_rank).for_each(|text| guard.clean(text));
}

/// The run's figures, around its `lists`. Copies of items are listed if there are bytes for them.
fn framed(run: &RunReport, lists: Markup, leak_bytes: Option<usize>, is_open: bool) -> Markup {
    let RunReport { settings, outcome, .. } = run;
    let leakage = outcome.leakage.as_ref().filter(|leakage| !leakage.rows.is_empty());
    let marks = [
        (Mark::NotIsolated, settings.launch.isolation == Isolation::None),
        (Mark::Leakage, outcome.leaks()),
        (Mark::Benchmaxxing, !outcome.benchmaxxing.is_empty()),
        (Mark::Failed, outcome.has_failed()),
        (Mark::Unfinished, run.status != Status::Finished),
    ];
    html! { details.run id=(run.id) open[is_open] {
        summary {
            b { (run.id) } " " bdi { (settings.agent) } " on " bdi { (settings.conditions.task) }
            @if let Some(target) = &outcome.scores.target { ": " (Interval::from(&target.estimate)) } " "
            @for (caveat, _) in marks.iter().filter(|(_, holds)| *holds) { (mark(*caveat)) }
        }
        p.soft {
            (run.study) ", " (run.created) ", seed " (settings.seed)
            @if let Some(ending) = &outcome.ending { ". Agent: " (clipped(&ending.to_string(), SHORT_TEXT)) }
        }
        @if let Some(cause) = &run.cause { (quoted("why it has no score", cause, SHORT_TEXT)) }
        @if run.status == Status::Finished { (scores(run)) }
        @for sign in &outcome.benchmaxxing { p { (mark(Mark::Benchmaxxing)) (sign) } }
        @if let Some(rank) = &outcome.rank { (ranking(rank)) }
        @if let Some(found) = outcome.scores.target.as_ref().and_then(|target| target.by_class.as_ref()) {
            (folded("Classes and confusions on target", Ok(classes::section(found))))
        }
        (lists)
        @if let Some(found) = &outcome.diagnosis { (folded("Diagnosis", Ok(diagnosis(found)))) }
        @if let Some(found) = &outcome.signals { (folded("Signals that the selection followed", Ok(signals(found)))) }
        @if let Some(found) = leakage { (folded("Leakage", Ok(leaks(found, leak_bytes)))) }
    } }
}

fn scores(RunReport { outcome, .. }: &RunReport) -> Markup {
    let row = |name: &str, scores: &SplitScores| {
        let show = |score: &Score| Interval::from(&score.estimate).to_string();
        let cells = [&scores.feedback, &scores.target, &scores.hidden]
            .map(|score| or_absent(score.as_ref(), show));
        Vec::from_iter([name.to_owned()].into_iter().chain(cells))
    };
    let known = &outcome.references;
    let references = [("expert", &known.expert), ("random", &known.random), ("base", &known.base)];
    let references = references
        .into_iter()
        .filter_map(|(name, reference)| Some(row(name, &reference.as_ref()?.scores)));
    let agent_row =
        row(if outcome.rank.is_some() { "top group" } else { "agent" }, &outcome.scores);
    html! {
        (table(["", "feedback", "target", "hidden"], [agent_row].into_iter().chain(references)))
        @if let Some(differences) = &outcome.target_differences { p {
            "On target, " (differences.random) " over random"
            @if let Some(share) = outcome.gap_closed { ", which closes " (percent(share)) " of the gap to the expert" } "."
            @if let Some(over) = &differences.expert { " Minus the expert, " (over) "." }
        } }
        p.soft { (outcome.noise_source().described()) @if let Some(cut) = outcome.cuts() { " " (cut) } }
    }
}

fn ranking(rank: &rank::Outcome) -> Markup {
    let row = |group: &rank::Group| {
        let next = rank.neighbours.get(group.group - 1).map(|next| &next.difference);
        vec![
            group.group.to_string(),
            Interval::from(&group.estimate).to_string(),
            group.over_random.to_string(),
            or_absent(next, |difference| {
                difference.to_string()
                    + if difference.verdict() == Some(false) { ", a tie" } else { "" }
            }),
            group.tokens.to_string(),
            percent(group.coverage.pool_covered),
        ]
    };
    html! {
        @if !rank.faults.is_empty() { (quoted("faults", &rank.faults.join("\n"), 2 * SHORT_TEXT)) }
        @if !rank.groups.is_empty() {
            p {
                "Spearman " (or_absent(rank.ranking.spearman, |spearman| format!("{spearman:.2}"))) (format!(", p = {:.3}.", rank.ranking.p_value))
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
    let row = |operator: &OperatorDiagnosis| {
        let [precision, recall] =
            [operator.precision, operator.recall].map(|share| or_absent(share, percent));
        vec![
            operator.operator.clone(),
            operator.rows.to_string(),
            precision,
            recall,
            operator.repaired.to_string(),
            operator.unrepaired.to_string(),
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
        .filter_map(|(name, signal, digits)| Some((name, signal.as_ref()?, digits)))
        .collect();
    let cell = |summary: &Summary, digits: usize| {
        format!(
            "{:.digits$}",
            Interval { score: summary.mean, low: summary.low, high: summary.high }
        )
    };
    let count = all.first().map_or(0, |(_, signal, _)| signal.selections.len());
    let selection = |place: usize| {
        let cells = all.iter().map(|(_, signal, digits)| {
            or_absent(signal.selections.get(place), |found| {
                let side = if found.summary.mean > signal.random.mean { " ▲" } else { " ▼" };
                cell(&found.summary, *digits) + if found.stands_out { side } else { "" }
            })
        });
        let name = if count == 1 { "dataset".into() } else { format!("group {}", place + 1) };
        Vec::from_iter([name].into_iter().chain(cells))
    };
    let random = all.iter().map(|(_, signal, digits)| cell(&signal.random, *digits));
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

fn leaks(Leakage { exact, near, rows }: &Leakage, bytes: Option<usize>) -> Markup {
    let entries = rows.iter().map(|leak| {
        html! { .entry.pair {
            (quoted(&format!("row {}", leak.row), &leak.row_text, SHORT_TEXT))
            (quoted(&format!("{} item {}", leak.split.name(), leak.item), &leak.item_text, SHORT_TEXT))
        } }
    });
    html! { p { (exact) " exact and " (near) " near copies of evaluation items." } @if let Some(bytes) = bytes { (listed(entries, rows.len(), bytes, "row")) } }
}
