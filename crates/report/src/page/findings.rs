//! Comparisons and calibrations.

use datapalate_records::calibration::{Calibration, Check, Rung};
use datapalate_records::comparison::{Comparison, Entry, Flip, Pair, Part};
use datapalate_records::{Conditions, Error};
use datapalate_store::{Finding, Store};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::axis::Axis;
use super::chart::{ForestRow, Plot, Series, forest};
use super::classes;
use super::losses::{self, Curve};
use super::parts::{SHORT_TEXT, folded, listed, quoted, table};
use crate::words::{self, counted, or_absent, percent};
use crate::{Interval, Stored};

pub fn section(all: &Stored, id: &str, bytes: usize) -> Result<Markup, Error> {
    let (store, bytes) = (all.store, all.shown.items.then_some(bytes));
    let finding = store.finding(id)?;
    let stored = all.guard()?.cleaned(json!(finding), "");
    let conditions = Conditions::deserialize(&stored)?;
    let content = match finding {
        Finding::Comparison(_) => comparison(store, &Comparison::deserialize(&stored)?, bytes)?,
        Finding::Calibration(_) => calibration(store, &Calibration::deserialize(&stored)?)?,
    };
    Ok(
        html! { h3 id=(id) { (conditions.task) ": " (id) } p.soft { (words::conditions(&conditions)) } (content) },
    )
}

/// The first seed's curve of each.
fn losses<'a>(
    store: &Store,
    all: impl Iterator<Item = (&'a String, &'a Vec<String>)>,
) -> Result<Markup, Error> {
    let mut curves = Vec::new();
    for (place, (name, checkpoints)) in all.enumerate() {
        let Some(log) =
            checkpoints.first().map(|checkpoint| store.log(checkpoint)).transpose()?.flatten()
        else {
            continue;
        };
        curves.push(Curve { series: Series::Nth(place), name: Some(name.clone()), log });
    }
    Ok(html! { .charts { (losses::chart(&curves)) } })
}

fn covers(seeds: usize) -> String {
    match seeds {
        1 => "One seed tells nothing of the noise of training, so only the untrained model has an interval.".into(),
        _ => format!(
            "Intervals are 95%, and cover the items and {seeds} training seeds. Each tick is a seed."
        ),
    }
}

/// Flipped items are listed if there are bytes for them.
fn comparison(store: &Store, found: &Comparison, bytes: Option<usize>) -> Result<Markup, Error> {
    let Comparison { datasets, references, pairs, warnings, .. } = found;
    let compared = datasets.iter().zip((0..).map(Series::Nth));
    let others = references
        .random
        .iter()
        .chain([&references.base])
        .map(|reference| (reference, Series::Plain));
    let all: Vec<(&Entry, Series)> = compared.chain(others).collect();
    let scores = Vec::from_iter(all.iter().map(|(entry, series)| {
        let interval = Interval::from(&entry.combined.estimate);
        ForestRow {
            name: entry.name.clone(),
            series: *series,
            interval,
            dots: &entry.scores,
            value: interval.to_string(),
        }
    }));
    let differences = Vec::from_iter(pairs.iter().map(|Pair { a, b, difference, .. }| ForestRow {
        name: format!("{a} − {b}"),
        series: if difference.verdict() == Some(true) { Series::Nth(0) } else { Series::Plain },
        interval: Interval::from(difference),
        dots: &[],
        value: difference.to_string(),
    }));
    let row = |(entry, _): &(&Entry, Series)| {
        let splits = [&entry.splits.feedback, &entry.splits.target, &entry.splits.hidden];
        let splits = splits.map(|split| {
            or_absent(split.as_ref(), |score| Interval::from(&score.estimate).to_string())
        });
        let leaks = or_absent(entry.leakage.as_ref(), |leakage| {
            format!("{} exact, {} near", leakage.exact, leakage.near)
        });
        let start =
            [entry.name.clone(), entry.rows.to_string(), entry.supervised_tokens.to_string()];
        start.into_iter().chain(splits).chain([leaks]).collect()
    };
    Ok(html! {
        @for pair in pairs {
            p.verdict { (found.headline(pair)) }
            ul { @for remark in found.remarks(pair) { li { (remark) } } }
        }
        @for note in found.notes() { p { (note) } }
        @for warning in warnings { p { span.mark { "warning" } (warning) } }
        @if !pairs.is_empty() {
            (forest("Differences", &differences, Some(Interval::point(0.0)), "An interval that crosses the dashed line is not distinguishable from no difference. They are corrected for their number."))
        }
        (forest("Scores on feedback and target together", &scores, None, &covers(found.options.seeds)))
        @if found.options.curve { (curves(datasets)) }
        @for pair in pairs { (slices(pair)) }
        (table(["dataset", "rows", "supervised tokens", "feedback", "target", "hidden", "leakage"], all.iter().map(row)))
        @for (entry, _) in &all { @if let Some(found) = &entry.combined.by_class {
            (folded(&format!("Classes and confusions of {}", entry.name), Ok(classes::section(found))))
        } }
        (losses(store, datasets.iter().map(|entry| (&entry.name, &entry.checkpoints)))?)
        @if let Some(bytes) = bytes { @for pair in pairs { (flips(pair, bytes / pairs.len())) } }
    })
}

fn curves(datasets: &[Entry]) -> Markup {
    let points = || datasets.iter().flat_map(|entry| &entry.curve);
    let rows = Axis::around("rows", points().map(|at| at.rows as f64).chain([0.0]));
    let mut plot =
        Plot::new(rows, Axis::around("score", points().flat_map(|at| Interval::from(at).ends())));
    for (entry, series) in datasets.iter().zip((0..).map(Series::Nth)) {
        plot.line(series, entry.curve.iter().map(|at| (at.rows as f64, at.mean)));
        for at in &entry.curve {
            let (rows, interval) = (at.rows as f64, Interval::from(at));
            let [low, high] = interval.ends();
            plot.whisker(series, "thin", (rows, low), (rows, high));
            plot.point(series, (rows, at.mean), &format!("{rows} rows: {interval}"));
        }
        plot.name(series, &entry.name);
    }
    let caption = "Each dataset on an eighth, a quarter, a half and all of its rows.";
    html! { .charts { (plot.figure("More data, or cleaner?", caption)) } }
}

fn slices(Pair { a, b, slices, .. }: &Pair) -> Markup {
    let row = |Part { name, items, difference, .. }: &Part| ForestRow {
        name: format!("{name} ({})", counted(*items, "item")),
        series: if difference.verdict() == Some(true) { Series::Nth(0) } else { Series::Plain },
        interval: Interval::from(difference),
        dots: &[],
        value: difference.to_string(),
    };
    let (rows, zero) = (Vec::from_iter(slices.iter().map(row)), Some(Interval::point(0.0)));
    let caption = "Regressions come first. The intervals are corrected for their number.";
    let content = html! { @if !rows.is_empty() { (forest("Slices", &rows, zero, caption)) } };
    folded(&format!("Where {a} differs from {b}"), Ok(content))
}

fn flips(Pair { a, b, flipped, .. }: &Pair, bytes: usize) -> Markup {
    let entry = |flip: &Flip| {
        html! { .entry {
            (quoted(&flip.category, &flip.request, SHORT_TEXT))
            .pair {
                (quoted("gold answer", &flip.answer, SHORT_TEXT))
                (quoted(&format!("{a}: {:.0}", flip.a), &flip.a_output, SHORT_TEXT))
                (quoted(&format!("{b}: {:.0}", flip.b), &flip.b_output, SHORT_TEXT))
            }
        } }
    };
    let title = format!("{} flipped between {a} and {b}", counted(flipped.len(), "item"));
    folded(&title, Ok(listed(flipped.iter().map(entry), flipped.len(), bytes, "item")))
}

fn calibration(store: &Store, found: &Calibration) -> Result<Markup, Error> {
    let Calibration { rungs, upper, lower, .. } = found;
    let interval = |rung: &Rung| Interval::of_rung(found, rung);
    let ladder = Vec::from_iter(rungs.iter().enumerate().rev().map(|(place, rung)| {
        let closed = rung.gap_closed.map(|share| format!(" (closes {})", percent(share)));
        ForestRow {
            name: rung.name.clone() + &closed.unwrap_or_default(),
            series: Series::Nth(place),
            interval: interval(rung),
            dots: &rung.scores,
            value: interval(rung).to_string(),
        }
    }));
    let floor = rungs.iter().find(|rung| rung.name == *lower).map(interval);
    let check = |check: &Check| vec![check.rule.clone(), words::held(check.holds).into()];
    Ok(html! {
        p.verdict { @match found.separation {
            None => { "Separation needs the rungs " (upper) " and " (lower) ", and two seeds or more." },
            Some(separation) => {
                b { @match (found.passes, found.complete) {
                    (true, true) => "The task passes.",
                    (true, false) => "The task passes the checks that were run.",
                    (false, _) => "The task does not pass.",
                } }
                (format!(" Separation is {separation:.1}."))
                @if let (Some(gap), Some(least)) = (&found.gap, found.detectable) {
                    (format!(" {upper} − {lower} is {gap}, and the smallest detectable difference {least:.1}."))
                }
            },
        } }
        (forest("The calibration ladder", &ladder, floor, &covers(found.seeds)))
        (table(["check", ""], found.checks.iter().map(check)))
        (losses(store, rungs.iter().map(|rung| (&rung.name, &rung.checkpoints)))?)
    })
}
