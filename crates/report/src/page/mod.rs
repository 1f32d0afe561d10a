//! One HTML page, with no script and nothing to fetch.

mod audit;
mod axis;
mod board;
mod chart;
mod classes;
mod findings;
mod losses;
mod parts;
mod run;
mod run_charts;
mod run_rows;
mod searches;
mod transcript;

use datapalate_records::Error;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use rayon::prelude::*;

pub use self::audit::audit_page;
use crate::words::counted;
use crate::{Report, Stored};

/// By this a page is known, and may be replaced.
pub const PAGE_OPENING: &str = "<!DOCTYPE html><html data-datapalate-report";

/// For the transcripts, rows and items of all runs together. Charts and tables come on top.
/// The time that a page takes to open sets this, and not its size.
const LIST_BYTES: usize = 2_500_000;
const MOST_LIST_BYTES_EACH: usize = 1_000_000;
/// Of runs, and of comparisons and calibrations. The leaderboard counts every run.
const MOST_DETAILED: usize = 100;

pub fn page(report: &Report) -> Result<Markup, Error> {
    let (leaderboard, stored) = (&report.leaderboard, report.stored.as_ref());
    let [findings, runs] = stored.map(details).transpose()?.unwrap_or_default();
    let sections = [
        ("leaderboard", "Leaderboard", board::leaderboard(leaderboard)),
        ("findings", "Comparisons and calibrations", findings),
        ("runs", "Runs", runs),
    ];
    let sections =
        Vec::from_iter(sections.into_iter().filter(|(.., content)| !content.0.is_empty()));
    let body = html! {
        (chart::shapes())
        h1 { "datapalate report" }
        p.soft { "The model, the recipe and the budget are locked, and only the data varies. Scores run from 0 to 100."
            @match stored.map(|stored| stored.shown.items) {
                Some(true) => " The details show test items: keep this page from agents that will take the test.",
                Some(false) => " Test items are left out; `datapalate report --show-items` adds them.",
                None => {},
            } }
        @if sections.len() > 1 { nav { @for (id, title, _) in &sections { a href={"#" (id)} { (title) } } } }
        @for (id, title, content) in &sections { section id=(id) { h2 { (title) } (content) } }
    };
    Ok(frame("datapalate report", "", body))
}

/// `style` is the page's own, and holds nothing of a user's.
fn frame(title: &str, style: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html data-datapalate-report="1" lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                // Even text that escaped its escaping could then neither run nor fetch anything.
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) (PreEscaped(style)) }
            }
            body {
                (body)
                footer { p {
                    "Made by datapalate " (env!("CARGO_PKG_VERSION")) ". Its protocols follow AutoDataBench (arXiv 2609.40097) and "
                    "DataSense-Bench (arXiv 2610.12190). Scores on its built-in tasks are not those papers’ scores."
                } }
            }
        }
    }
}

/// The comparisons and calibrations, and the runs.
fn details(stored: &Stored) -> Result<[Markup; 2], Error> {
    let Stored { runs, findings, .. } = stored;
    let [old_findings, old_runs] =
        [findings.len(), runs.len()].map(|count| count.saturating_sub(MOST_DETAILED));
    let shown = findings.len() - old_findings + runs.len() - old_runs;
    let bytes = (LIST_BYTES / shown.max(1)).min(MOST_LIST_BYTES_EACH);
    let findings: Vec<Markup> = (findings[old_findings..].iter())
        .map(|id| findings::section(stored, id, bytes))
        .collect::<Result<_, _>>()?;
    let details: Vec<Markup> = (runs.par_iter().skip(old_runs))
        .map(|run| run::section(stored, run, bytes))
        .collect::<Result<_, _>>()?;
    let remedy = "`datapalate report ID` shows any one of them.";
    Ok([
        html! { (parts::cut(old_findings, "earlier result", remedy)) @for finding in findings { (finding) } },
        html! {
            @if !details.is_empty() { p.soft {
                (counted(runs.len(), "run")) ". Each has " (bytes / 1000) " kB for its transcript, rows and items, and says what was cut."
            } }
            (parts::cut(old_runs, "earlier run", remedy))
            @for detail in details { (detail) }
        },
    ])
}
