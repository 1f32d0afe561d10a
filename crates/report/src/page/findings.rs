//! Comparisons and calibrations.

use datapalate_lab::compare::{Comparison, Entry, Flip, Pair, Verdict};
use datapalate_lab::{Conditions, Error};
use datapalate_stats::Difference;
use datapalate_store::{Sort, Store};
use maud::{Markup, html};
use serde::Deserialize;

use super::chart::{Series, Tree, forest};
use super::losses::{self, Curve};
use super::parts::{SHORT_TEXT, folded, listed, quoted, table};
use crate::Interval;
use crate::words::{self, counted, or_absent, percent, signed};

/// As much of a stored calibration as the page shows.
#[derive(Deserialize)]
struct Calibration {
    seeds: usize,
    rungs: Vec<Rung>,
    upper: String,
    lower: String,
    separation: Option<f64>,
    gap: Option<Difference>,
    detectable: Option<f64>,
    passes: bool,
    complete: bool,
    checks: Vec<Check>,
}

#[derive(Deserialize)]
struct Rung {
    name: String,
    scores: Vec<f64>,
    mean: f64,
    low: f64,
    high: f64,
    gap_closed: Option<f64>,
    checkpoints: Vec<String>,
}

#[derive(Deserialize)]
struct Check {
    rule: String,
    holds: Option<bool>,
}

pub fn section(store: &Store, id: &str, bytes: usize) -> Result<Markup, Error> {
    let stored = store.finding(id)?;
    let conditions = Conditions::deserialize(&stored)?;
    let content = match Sort::of(id) {
        Some(Sort::Comparison) => comparison(store, &Comparison::deserialize(&stored)?, bytes)?,
        _ => calibration(store, &Calibration::deserialize(&stored)?)?,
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
        let Some(log) = checkpoints.first().map(|own| store.log(own)).transpose()?.flatten() else {
            continue;
        };
        let (name, log) = (Some(name.clone()), serde_json::from_value(log)?);
        curves.push(Curve { series: Series::Nth(place), name, log });
    }
    Ok(html! { .charts { (losses::chart(&curves)) } })
}

fn covers(seeds: usize) -> String {
    match seeds {
        1 => {
            "Intervals are 95%. With one seed they cover the items, and not the noise of training."
                .into()
        }
        _ => format!(
            "Intervals are 95%, and cover the items and {seeds} training seeds. Each tick is a seed."
        ),
    }
}

fn comparison(store: &Store, found: &Comparison, bytes: usize) -> Result<Markup, Error> {
    let Comparison { datasets, references, pairs, warnings, .. } = found;
    let own = datasets.iter().zip((0..).map(Series::Nth));
    let others = references.random.iter().chain([&references.base]).map(|own| (own, Series::Plain));
    let all: Vec<(&Entry, Series)> = own.chain(others).collect();
    let scores = Vec::from_iter(all.iter().map(|(own, series)| {
        let interval = Interval::new(own.mean, own.low, own.high);
        Tree {
            name: own.name.clone(),
            series: *series,
            interval,
            dots: &own.scores,
            value: interval.to_string(),
        }
    }));
    let differences = Vec::from_iter(pairs.iter().map(|Pair { a, b, difference: own, .. }| Tree {
        name: format!("{a} − {b}"),
        series: if own.distinguishable { Series::Nth(0) } else { Series::Plain },
        interval: Interval::new(own.difference, own.low, own.high),
        dots: &[],
        value: signed(own),
    }));
    let row = |(own, _): &(&Entry, Series)| {
        let splits = [&own.splits.feedback, &own.splits.target, &own.splits.hidden];
        let splits = splits
            .map(|own| or_absent(own.as_ref(), |own| Interval::from(&own.estimate).to_string()));
        let leaks = or_absent(own.leakage.as_ref(), |own| {
            format!("{} exact, {} near", own.exact, own.near)
        });
        let start = [own.name.clone(), own.rows.to_string(), own.supervised_tokens.to_string()];
        start.into_iter().chain(splits).chain([leaks]).collect()
    };
    Ok(html! {
        @for Pair { a, b, verdict, difference, soft, .. } in pairs {
            p.verdict {
                (a) " is " b { @match verdict {
                    Verdict::Better => "better than",
                    Verdict::Worse => "worse than",
                    Verdict::NotDistinguishable => "not distinguishable from",
                } } " " (b) ": " (signed(difference)) ". "
                span.soft { (format!("Soft score {:+.2} [{:+.2}, {:+.2}].", soft.difference, soft.low, soft.high)) }
            }
        }
        @for warning in warnings { p { span.mark { "warning" } (warning) } }
        @if !pairs.is_empty() {
            (forest("Differences", &differences, Some(Interval::point(0.0)), "An interval that crosses the dashed line is not distinguishable from no difference. They are corrected for their number."))
        }
        (forest("Scores on feedback and target together", &scores, None, &covers(found.options.seeds)))
        (table(["dataset", "rows", "supervised tokens", "feedback", "target", "hidden", "leakage"], all.iter().map(row)))
        (losses(store, datasets.iter().map(|own| (&own.name, &own.checkpoints)))?)
        @for pair in pairs { (flips(pair, bytes / pairs.len())) }
    })
}

fn flips(Pair { a, b, flipped, .. }: &Pair, bytes: usize) -> Markup {
    let entry = |own: &Flip| {
        html! { .entry {
            (quoted(&own.category, &own.request, SHORT_TEXT))
            .pair {
                (quoted("gold answer", &own.answer, SHORT_TEXT))
                (quoted(&format!("{a}: {:.0}", own.a), &own.a_output, SHORT_TEXT))
                (quoted(&format!("{b}: {:.0}", own.b), &own.b_output, SHORT_TEXT))
            }
        } }
    };
    let title = format!("{} flipped between {a} and {b}", counted(flipped.len(), "item"));
    folded(&title, Ok(listed(flipped.iter().map(entry), flipped.len(), bytes, "item")))
}

fn calibration(store: &Store, found: &Calibration) -> Result<Markup, Error> {
    let Calibration { rungs, upper, lower, .. } = found;
    let interval = |own: &Rung| Interval::new(own.mean, own.low, own.high);
    let ladder = Vec::from_iter(rungs.iter().enumerate().rev().map(|(place, own)| {
        let closed = own.gap_closed.map(|share| format!(" (closes {})", percent(share)));
        Tree {
            name: own.name.clone() + &closed.unwrap_or_default(),
            series: Series::Nth(place),
            interval: interval(own),
            dots: &own.scores,
            value: interval(own).to_string(),
        }
    }));
    let floor = rungs.iter().find(|own| own.name == *lower).map(interval);
    let check = |own: &Check| {
        let word = own.holds.map_or("not run", |holds| if holds { "holds" } else { "fails" });
        vec![own.rule.clone(), word.into()]
    };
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
                    (format!(" {upper} − {lower} is {}, and the smallest detectable difference {least:.1}.", signed(gap)))
                }
            },
        } }
        (forest("The calibration ladder", &ladder, floor, &covers(found.seeds)))
        (table(["check", ""], found.checks.iter().map(check)))
        (losses(store, rungs.iter().map(|own| (&own.name, &own.checkpoints)))?)
    })
}
