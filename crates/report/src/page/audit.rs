//! The page on which a user reviews an audit's flagged rows. Its filters are styles, and need no script.

use std::collections::BTreeMap;

use datapalate_records::audit::{Audit, AuditedRow, Detail, Fate};
use maud::{Markup, html};

use super::parts::{SHORT_TEXT, cut, quoted, table};
use crate::words::{clipped, conditions};

const LONG_TEXT: usize = 4 * SHORT_TEXT;

/// The choices of one filter, each with the number of rows that have it.
struct Filter<'a> {
    name: &'static str,
    counts: BTreeMap<&'a str, usize>,
    of: fn(&'a AuditedRow) -> Vec<&'a str>,
}

impl<'a> Filter<'a> {
    fn new(
        name: &'static str,
        rows: &[(&'a AuditedRow, &Detail)],
        of: fn(&'a AuditedRow) -> Vec<&'a str>,
    ) -> Self {
        let mut counts = BTreeMap::new();
        rows.iter().flat_map(|(row, _)| of(row)).for_each(|it| *counts.entry(it).or_default() += 1);
        Self { name, counts, of }
    }

    /// Only numbers go into styles, and never a user's text.
    fn classes(&self, row: &'a AuditedRow) -> impl Iterator<Item = String> {
        let number = |choice| self.counts.range::<&str, _>(..choice).count();
        (self.of)(row).into_iter().map(move |choice| format!("{}{} ", self.name, number(choice)))
    }

    fn style(&self) -> impl Iterator<Item = String> {
        let names = (0..self.counts.len()).map(|number| format!("{}{number}", self.name));
        names.map(|name| {
            format!("body:has(#{name}:checked) .flagged:not(.{name}) {{ display: none }}\n")
        })
    }

    fn control(&self) -> Markup {
        html! { @if self.counts.len() > 1 { label { (self.name) " " select name=(self.name) {
            option { "any" }
            @for (number, (choice, count)) in self.counts.iter().enumerate() {
                option id={(self.name) (number)} { (clipped(choice, 60)) " (" (count) ")" }
            }
        } } } }
    }
}

pub fn audit_page(audit: &Audit) -> String {
    let (rows, verdicts) = (audit.worst(), audit.verdicts());
    let filters = [
        Filter::new("reason", &rows, |row| row.causes().into_iter().map(|it| it.name()).collect()),
        Filter::new("class", &rows, |row| vec![&row.category]),
        Filter::new("action", &rows, |row| vec![row.action.word()]),
    ];
    let body = html! {
        h1 { "Audit of " (audit.file) }
        p.soft { (conditions(&audit.conditions)) ". This page shows your rows, and no evaluation item." }
        p.verdict { b { (verdicts[0]) } }
        @for line in &verdicts[1..] { p { (line) } }
        p { (audit.summary()) }
        @for note in audit.notes.iter().cloned().chain(audit.compared.iter().flat_map(|it| it.notes())) { p.soft { (note) } }
        @if !audit.tried.is_empty() { details {
            summary { "The plans that were tried" }
            (table(["plan", "gain on feedback"], audit.tried.iter().map(|it| vec![it.plan.clone(), format!("{:+.1}", it.gain)])))
        } }
        h2 { "Flagged rows, worst first" }
        @if rows.is_empty() { p { "No row is flagged." } }
        .filters { @for filter in &filters { (filter.control()) } }
        @for (row, detail) in &rows {
            article class={(String::from_iter(filters.iter().flat_map(|it| it.classes(row)))) "flagged"} { (entry(audit, row, detail)) }
        }
        (cut(audit.counts.flagged - rows.len(), "flagged row", "scores.csv has them all."))
    };
    let style = String::from_iter(filters.iter().flat_map(Filter::style));
    super::frame("datapalate audit", &style, body).into()
}

fn entry(audit: &Audit, row: &AuditedRow, Detail { marked, similar }: &Detail) -> Markup {
    html! {
        p { b { (row.place()) } " "
            span.mark.mild { "suspicion " (format!("{:.2}", row.suspicion)) }
            span.mark.mild[row.action == Fate::Kept] { (row.action.word()) } }
        ul { @for reason in &row.reasons { li { (reason) } } }
        .entry { (quoted("request", &row.request, LONG_TEXT)) }
        .entry.pair {
            @if marked.is_empty() { (quoted("answer", &row.answer, LONG_TEXT)) } @else { div {
                small { "answer, with what the model did not expect" }
                pre { @for (text, is_marked) in marked.iter().take(200) {
                    @if *is_marked { mark { (clipped(text, SHORT_TEXT)) } } @else { (clipped(text, SHORT_TEXT)) }
                } }
            } }
            @if let Some(suggestion) = &row.suggestion { (quoted("suggestion", suggestion, LONG_TEXT)) }
        }
        @if !similar.is_empty() { details { summary { "Similar rows" }
            @for other in similar.iter().map(|at| &audit.rows[*at]) { .entry.pair {
                (quoted(&other.place(), &other.request, SHORT_TEXT / 2))
                (quoted(if other.flagged { "its answer, also flagged" } else { "its answer" }, &other.answer, SHORT_TEXT / 2))
            } }
        } }
    }
}
