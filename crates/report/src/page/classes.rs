//! A classifier's score on each class, and what it confuses with what.

use std::collections::HashMap;

use datapalate_records::classes::{ByClass, ClassScore, Confusion};
use maud::{Markup, html};

use super::parts::{cut, table};
use crate::words::clipped;

/// More classes make a matrix too wide to read, so their commonest confusions are listed.
const MOST_IN_MATRIX: usize = 12;
const MOST_CONFUSIONS: usize = 30;
const MOST_CLASSES: usize = 200;
const LONGEST_NAME: usize = 60;

pub fn section(found: &ByClass) -> Markup {
    let mut classes = Vec::from_iter(&found.classes);
    if classes.len() > MOST_IN_MATRIX {
        classes.sort_by(|a, b| a.f1.total_cmp(&b.f1));
    }
    let row = |ClassScore { name, items, precision, recall, f1 }: &ClassScore| {
        let scores = [precision, recall, f1].map(|score| format!("{score:.1}"));
        [short(name), items.to_string()].into_iter().chain(scores).collect()
    };
    html! {
        p { (format!("Macro-F1 is {:.1}.", found.macro_f1)) " " span.soft { "These figures are means over the seeds, and have no interval." } }
        @if classes.len() <= MOST_IN_MATRIX { (matrix(found)) } @else { (commonest(&found.confusions)) }
        (table(["class", "items", "precision", "recall", "F1"], classes.iter().copied().take(MOST_CLASSES).map(row)))
        (cut(classes.len().saturating_sub(MOST_CLASSES), "row", "The JSON has every class."))
    }
}

fn short(name: &str) -> String {
    clipped(name, LONGEST_NAME).to_string()
}

fn matrix(ByClass { classes, confusions, .. }: &ByClass) -> Markup {
    let mistakes: HashMap<_, _> =
        confusions.iter().map(|one| ((&one.label, &one.predicted), one.items)).collect();
    let cell = |label: &ClassScore, predicted: &ClassScore| {
        let (is_right, all) = (label.name == predicted.name, label.items as f64);
        let items = if is_right {
            all * label.recall / 100.0
        } else {
            mistakes.get(&(&label.name, &predicted.name)).copied().unwrap_or(0.0)
        };
        // The root lets a small share of mistakes show.
        let shade = format!("--shade:{:.0}%", 60.0 * (items / all).sqrt());
        html! { td.right[is_right] style=(shade) { @if items > 0.0 { (format!("{items:.1}")) } } }
    };
    html! { .scroll { table.confusions {
        thead { tr { th { "label ↓ predicted →" } @for class in classes { th { (short(&class.name)) } } } }
        tbody { @for label in classes.iter().filter(|class| class.items > 0) {
            tr { th { (short(&label.name)) } @for predicted in classes { (cell(label, predicted)) } }
        } }
    } } }
}

fn commonest(confusions: &[Confusion]) -> Markup {
    let row = |Confusion { label, predicted, items }: &Confusion| {
        vec![short(label), short(predicted), format!("{items:.1}")]
    };
    html! {
        (table(["label", "taken for", "items"], confusions.iter().take(MOST_CONFUSIONS).map(row)))
        (cut(confusions.len().saturating_sub(MOST_CONFUSIONS), "rarer confusion", ""))
    }
}
