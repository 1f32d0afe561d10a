//! Columns that say that a row is not one to learn from, or only in part.
//!
//! A trajectory's reward or result is not among them: telling what that is worth is a task's point.

use super::keys::is_among;
use super::masks;
use crate::columns::Columns;
use crate::field::Field;
use crate::map::words;
use crate::{Body, Problem};

/// No under one of these condemns the row. Each may follow `is_` or `was_`.
const APPROVING: &str = "label kto_tag correct correctness valid accept accepted approved verified \
    good desirable keep chosen preferred selected relevant thumbs_up liked";
/// Yes under one of these does.
const CONDEMNING: &str = "reject rejected incorrect wrong invalid bad undesirable negative deleted \
    cancelled canceled discard discarded skip skipped exclude excluded thumbs_down";
/// These hold a verdict as a word.
const JUDGING: &str = "answer verdict status decision review feedback rating vote judgement \
    judgment quality annotation";
const BAD: &str = "reject rejected ignore bad wrong incorrect invalid undesirable thumbs_down \
    dislike downvote discard discarded cancelled canceled";
/// Beside a pair of texts, these say how far they belong together.
const LIKENESS: &str = "label score relevance similarity is_duplicate";
const UNRELATED: &str = "negative irrelevant contradiction neutral not_entailment";
/// The other names under which a row holds masks for its turns or tokens.
const MASKS: &str = "mask masks loss_masks weights message_weights turn_weights sample_weight \
    train_on_turns train_on completion_mask assistant_mask assistant_masks";
/// A reply of up to this many words may be the name of a class.
const CLASS_NAME: usize = 3;

pub(super) fn refuse(columns: Columns, field: &Field, body: &Body) -> Result<(), Problem> {
    let name = words(&field.path).join("_");
    let fault = if is_mask(&name, field) && !matches!(body, Body::Retrieval(_)) {
        "this weighs or masks the row as a whole; mark each turn that is not to be trained on with \
         `weight: 0`"
    } else if matches!(body, Body::Retrieval(_)) && is_unrelated(&name, field) {
        "this marks the pair as unrelated; remove the row, give its document as a negative"
    } else if condemns(columns, &name, field, body) {
        match name == "label" && field.number().is_some() {
            true => {
                "this marks the row as undesirable, unless it is a class, which takes --kind classification; remove the row"
            }
            false => "this marks the row as undesirable; remove the row",
        }
    } else {
        return Ok(());
    };
    let (column, value) = (&field.path, field.value.to_string());
    columns.doubt(field.problem(format!(
        "{value:.40}: {fault}, or to train on it all the same, add --ignore {column}"
    )))
}

fn is_mask(name: &str, field: &Field) -> bool {
    match masks::trains(name, field) {
        // Any other number under these may be one that was measured.
        None if is_among(name, "loss weight") && field.number().is_some() => false,
        trains if masks::KEYS.contains(&name) => trains != Some(true),
        // NeMo names the role that is not trained on.
        _ => is_among(name, MASKS) && field.number() != Some(1.0) && word(field) != "user",
    }
}

fn is_unrelated(name: &str, field: &Field) -> bool {
    let is_low = |number: f64| number <= 0.0 || (name == "label" && number < 1.0);
    is_among(name, LIKENESS)
        && (field.number().is_some_and(is_low) || is_among(&word(field), UNRELATED))
}

fn condemns(columns: Columns, name: &str, field: &Field, body: &Body) -> bool {
    let name = name.strip_prefix("is_").or(name.strip_prefix("was_")).unwrap_or(name);
    let word = word(field);
    let number = field.number().filter(|_| !is_class_number(columns, name, body));
    let says_no = is_among(&word, "false no") || number.is_some_and(|number| number <= 0.0);
    let says_yes = is_among(&word, "true yes") || number == Some(1.0);
    // Beside an option's index, these name an option.
    let is_option =
        matches!(body, Body::Choice(_)) && field.flag().is_none() && !field.path.contains('_');
    match () {
        _ if is_among(name, APPROVING) => !is_option && (says_no || is_among(&word, BAD)),
        // A preference pair's other answer may well be "yes" or 1.
        _ if name == "rejected" && columns.column("chosen").is_some() => false,
        _ if is_among(name, CONDEMNING) => says_yes,
        _ => is_among(name, JUDGING) && is_among(&word, BAD),
    }
}

/// Whether `label` may be the number of the class that the reply names.
fn is_class_number(columns: Columns, name: &str, body: &Body) -> bool {
    let Body::Chat { conversation, .. } = body else { return false };
    let is_short = |text: &str| text.split_whitespace().count() <= CLASS_NAME;
    name == "label"
        && columns.is_mapped("completion")
        && conversation.messages.last().is_some_and(|reply| is_short(&reply.content))
}

/// A short value in lower case, with `_` between its words.
fn word(field: &Field) -> String {
    field.text().map(|text| words(&format!("{text:.40}")).join("_")).unwrap_or_default()
}
