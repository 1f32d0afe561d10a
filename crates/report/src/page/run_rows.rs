//! A run's rows and items.

use datapalate_records::Error;
use datapalate_store::EvaluationKey;
use datapalate_tasks::changes::{Changes, Counts};
use datapalate_tasks::kinds::retrieval::triplet;
use datapalate_tasks::{ItemScore, Kind, Row};
use maud::{Markup, html};

use super::parts::{SHORT_TEXT, cut, fitting, listed, quoted, table};
use super::searches;
use crate::RunReport;
use crate::evidence::{Asked, Evidence};
use crate::guard::Guard;

const ROW_TEXT: usize = 300;

/// The counts for each trial and, given bytes for them, as many of the changed rows as fit.
pub fn changes(
    evidence: &Evidence,
    run: &RunReport,
    bytes: Option<usize>,
    guard: &mut Guard,
) -> Result<Markup, Error> {
    let (mut before, mut rows, mut examples, mut left_out) =
        (Vec::new(), Vec::new(), Vec::new(), 0);
    let mut bytes_left = bytes.unwrap_or(0);
    for (at, trial) in run.trials.iter().enumerate() {
        let after = evidence.dataset(&trial.dataset_sha256)?;
        let changes = Changes::between(evidence.kind, &before, &after);
        let Counts { kept, dropped, edited, added } = changes.counts();
        let is_final = run.outcome.dataset_sha256.as_ref() == Some(&trial.dataset_sha256);
        let name = format!("{}{}", at + 1, if is_final { " (final)" } else { "" });
        let counts = [trial.rows, kept, dropped, edited, added].map(|count| count.to_string());
        rows.push(Vec::from_iter(
            [name].into_iter().chain(counts).chain([format!("{:.1}", trial.feedback)]),
        ));

        let shown = fitting(
            changed(evidence.kind, &changes, at + 1, guard),
            bytes_left / (run.trials.len() - at),
        );
        bytes_left -= shown.iter().map(|markup| markup.0.len()).sum::<usize>();
        left_out += dropped + edited + added - shown.len();
        examples.extend(shown);
        before = after;
    }
    Ok(html! { @if !rows.is_empty() {
        (table(["trial", "rows", "kept", "dropped", "edited", "added", "feedback"], rows))
        p.soft { "Each trial is set against the one before, so all the rows of the first count as added." }
        @for entry in examples { (entry) }
        @if bytes.is_some() { (cut(left_out, "changed row", "")) }
    } })
}

/// An edited, an added and a dropped row in turn, so that a list which is cut has each sort.
fn changed<'a>(
    kind: &'a dyn Kind,
    changes: &'a Changes,
    trial: usize,
    guard: &'a mut Guard,
) -> impl Iterator<Item = Markup> + 'a {
    let Changes { edited, added, dropped, .. } = changes;
    let words = move |row: &Row| {
        let negatives = triplet(row).into_iter().flat_map(|triplet| &triplet.negatives);
        let negatives: String = negatives.map(|negative| format!("\n✗ {negative}")).collect();
        format!("{}\n→ {}{negatives}", kind.request(row), kind.answer(row))
    };
    let show =
        move |what: &str, text: &str| quoted(&format!("trial {trial}: {what}"), text, ROW_TEXT);
    let edit = move |(old, new): &(&Row, &Row), guard: &mut Guard| {
        // An edit may be to what neither the request nor the answer shows, such as a tool.
        let whole = |row| serde_json::Value::from(kind.fields(row)).to_string();
        let [old, new] = if words(old) == words(new) {
            [*old, *new].map(whole)
        } else {
            [*old, *new].map(words)
        }
        .map(|text| guard.text(&text));
        let same = old.char_indices().zip(new.chars()).take_while(|((_, a), b)| a == b);
        let start = old.floor_char_boundary(
            same.last().map_or(0, |((at, _), _)| at).saturating_sub(ROW_TEXT / 2),
        );
        let from = |text: &str| format!("{}{}", if start > 0 { "…" } else { "" }, &text[start..]);
        html! { .entry.pair { (show("edited from", &from(&old))) (show("to", &from(&new))) } }
    };
    (0..edited.len().max(added.len()).max(dropped.len())).flat_map(move |at| {
        let edited = edited.get(at).map(|rows| edit(rows, guard));
        let mut one = |what, rows: &[&Row]| {
            rows.get(at).map(|row| html! { .entry { (show(what, &guard.text(&words(row)))) } })
        };
        [edited, one("added", added), one("dropped", dropped)].into_iter().flatten()
    })
}

pub fn items(evidence: &Evidence, run: &RunReport, bytes: usize) -> Result<Markup, Error> {
    let (Some(trial), Some(hash)) = (run.outcome.trial, &run.outcome.target_sha256) else {
        return Ok(html! {});
    };
    let outputs =
        evidence.store.item_scores(&EvaluationKey::of_run(trial, evidence.conditions, hash))?;
    let (mut asked, mut outputs) = (evidence.items(hash)?, outputs.unwrap_or_default());
    searches::spell_out(evidence, hash, &mut asked, &mut outputs)?;
    let entry = |(at, (asked, item)): (usize, (&Asked, &ItemScore))| {
        let output = format!(
            "model: scores {:.0}{}",
            item.score,
            if item.is_cut_off { ", cut off" } else { "" }
        );
        html! { .entry {
            (quoted(&format!("item {}", at + 1), &asked.request, SHORT_TEXT))
            .pair {
                @if !asked.answer.is_empty() { (quoted("gold answer", &asked.answer, SHORT_TEXT)) }
                (quoted(&output, &item.output, SHORT_TEXT))
            }
        } }
    };
    let entries = asked.iter().zip(&outputs).enumerate().map(entry);
    Ok(listed(entries, outputs.len().min(asked.len()), bytes, "item"))
}
