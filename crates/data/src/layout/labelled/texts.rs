//! A labelled row's one or two texts, and any further text that would be lost.

use serde_json::Value;

use super::lookup::{agreed, find};
use crate::Problem;
use crate::columns::Columns;
use crate::field::Field;
use crate::labels::{NEST, PAIRS, TEXTS, TITLED, TITLES, label_columns, text_columns};
use crate::map::same_name;

/// A column whose name ends in one of these words is about the row, however it reads.
const ABOUT: [&str; 27] = [
    "id",
    "ids",
    "date",
    "time",
    "timestamp",
    "at",
    "created",
    "source",
    "url",
    "link",
    "file",
    "path",
    "author",
    "user",
    "annotator",
    "name",
    "location",
    "timezone",
    "license",
    "parse",
    "meta",
    "metadata",
    "label",
    "gt",
    "genre",
    "subset",
    "group",
];

/// However short, one of these may be what the label is about.
const SUBJECTS: [&str; 6] = ["text_pair", "answer", "response", "reply", "claim", "evidence"];

pub(super) fn read(columns: Columns) -> Result<(String, Option<String>), Problem> {
    let first = first(columns)?;
    columns.note_taken(&first);
    let name = name_of(&first);
    if columns.is_decided("text_pair") || columns.has("text_pair") {
        return Ok((first.filled_text()?, columns.optional_text("text_pair")?));
    }
    if TITLES.iter().any(|title| same_name(title, name)) {
        let body = TITLED.iter().find_map(|name| find(columns, name));
        return match body.inspect(|body| columns.note_taken(body)).filter(|body| !body.is_blank()) {
            Some(body) if first.is_blank() => Ok((body.text()?, None)),
            body => Ok((first.filled_text()?, body.map(|body| body.text()).transpose()?)),
        };
    }
    let mut partners = PAIRS.iter().filter(|(one, _)| same_name(one, name)).map(|(_, other)| other);
    let second = partners.clone().find_map(|other| find(columns, other));
    let stands_alone = columns.is_mapped("text") || TEXTS.iter().any(|text| same_name(text, name));
    let second = match (second, partners.next()) {
        (Some(second), _) => {
            columns.note_taken(&second);
            Some(second.filled_text()?)
        }
        (None, Some(other)) if !stands_alone && !columns.ignores(other) => {
            let message = format!(
                "missing or null, though the row has `{name}`; fill it in, or read one text alone \
                 with --map text={name}"
            );
            return Err(Problem::in_field(*other, message));
        }
        (None, _) => None,
    };
    Ok((first.filled_text()?, second))
}

/// The only text, or the first of two.
fn first(columns: Columns<'_>) -> Result<Field<'_>, Problem> {
    if columns.is_decided("text") {
        return columns.require("text");
    }
    let find = |name: &str| find(columns, name);
    let finds_pairs = !columns.is_decided("text_pair") && !columns.has("text_pair");
    let title = || TITLES.into_iter().find_map(find);
    let titled =
        || title().filter(|_| finds_pairs && TITLED.into_iter().any(|n| find(n).is_some()));
    let paired = || {
        let has = |name| find(name).is_some() || columns.claims(name);
        PAIRS.into_iter().find_map(|(one, other)| find(one).filter(|_| has(other)))
    };
    if let Some(field) = titled().or_else(|| find("text")).or_else(paired) {
        return Ok(field);
    }
    let mut candidates = Vec::from_iter(TEXTS.into_iter().filter_map(find));
    if candidates.is_empty() {
        let half = || PAIRS.into_iter().find_map(|(one, _)| find(one));
        let nest = || find(NEST).filter(|field| field.value.is_string());
        candidates.extend(half().or_else(title).or_else(nest));
    }
    agreed(columns, "text", candidates, |field| field.text().ok())
}

fn name_of<'a>(field: &'a Field) -> &'a str {
    field.path.rsplit('.').next().unwrap_or_default()
}

/// Refuses prose that the model would never see, such as a second sentence or a title.
pub(super) fn refuse_unread(
    columns: Columns,
    text: &str,
    pair: Option<&str>,
) -> Result<(), Problem> {
    let nest = columns.column(NEST).and_then(|nest| nest.decoded().ok());
    let nested = nest.iter().flat_map(|nest| nest.members("an object").unwrap_or_default());
    let nested = nested.map(|(_, field)| field).filter(|field| {
        !columns.ignores("*") && !columns.ignores(&field.path) && !columns.claims(&field.path)
    });
    let is_kept = |part: &str| text.contains(part) || pair.is_some_and(|pair| pair.contains(part));
    let is_lost = |field: &Field| {
        let name = name_of(field);
        let is_text = text_columns().chain(SUBJECTS).any(|known| same_name(known, name));
        // Which of the text's own words are meant would be lost too.
        let is_subject =
            ["aspect", "aspect_term", "span", "entity"].iter().any(|known| same_name(known, name));
        let parts = field.one_or_many();
        let mut parts = parts.iter().filter_map(|part| Value::as_str(&part.value)).map(str::trim);
        !is_about(name)
            && parts.any(|part| is_subject || (!is_kept(part) && (is_text || is_prose(part))))
    };
    let Some(lost) = columns.unused().into_iter().chain(nested).find(is_lost) else {
        return Ok(());
    };
    let column = &lost.path;
    Err(lost.problem(format!(
        "this may be part of what is labelled, and would be lost; read it as the second text with \
         --map text_pair={column}, or set the column aside with --ignore {column}"
    )))
}

fn is_about(name: &str) -> bool {
    let last_word = name.rsplit(['_', '-', ' ']).next().unwrap_or(name);
    label_columns().any(|label| same_name(label, name))
        || ABOUT.iter().any(|word| same_name(word, last_word))
}

/// Three words or more, or as much in a script without spaces. Dates and codes are mostly digits.
fn is_prose(text: &str) -> bool {
    let is_unspaced =
        |c: &char| c.is_alphabetic() && matches!(c, '\u{e00}'..='\u{eff}' | '\u{2e80}'..);
    let is_word =
        |word: &&str| word.contains(char::is_alphabetic) && !word.contains(char::is_numeric);
    let words = text.split_whitespace().filter(is_word).count();
    let is_json = text.starts_with('{') && text.ends_with('}');
    !is_json
        && ((words >= 3 && 2 * words > text.split_whitespace().count())
            || text.chars().filter(is_unspaced).count() >= 6)
}
