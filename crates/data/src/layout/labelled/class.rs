//! From a label as it was saved to the name of its class. A name, read again, gives itself.

use serde_json::Value;

use crate::field::Field;
use crate::labels::is_unlabelled;
use crate::map::same_name;
use crate::{Problem, json};

const SHEET_ERRORS: [&str; 6] = ["#N/A", "#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!"];

#[derive(PartialEq)]
pub(super) enum Label {
    Class(String),
    /// The file says that the row has none. The text completes "3 rows were left out: they …".
    Lacking(&'static str),
}

impl Label {
    pub const MINUS_ONE: Self = Self::Lacking("have the label -1, which marks a row without one");
}

/// `names` are those of the labels 0, 1, 2 and so on, if they were given.
pub(super) fn class_of(field: &Field, names: &[String]) -> Result<Label, Problem> {
    let inner = |value: &Value| class_of(&Field::new(&field.path, value), names);
    match &*field.value {
        value if is_unlabelled(value) => Ok(Label::MINUS_ONE),
        _ if field.is_empty() => {
            Err(field.problem("the label is missing; fill it in, or remove the row"))
        }
        Value::Array(items) if items.len() == 1 => inner(&items[0]),
        Value::Array(_) => Err(multi_label(field)),
        Value::Object(members) => match members.get("choices") {
            Some(choices) => inner(choices),
            None if members.len() > 1 => Err(multi_label(field)),
            None => Err(field.expected("the name or number of a class")),
        },
        _ => {
            let text = field.text()?;
            match printed(text.trim()) {
                Some(value) => inner(&value),
                None if is_printed_list(text.trim()) => Err(multi_label(field)),
                None => named(field, spelling(text.trim()), names),
            }
        }
    }
}

pub(super) fn multi_label(field: &Field) -> Problem {
    field.problem(format!(
        "`{:.60}` is several labels or one-hot, and multi-label rows cannot be trained on; give \
         each row the name of one class",
        field.value.as_str().map_or_else(|| field.value.to_string(), String::from)
    ))
}

fn named(field: &Field, label: String, names: &[String]) -> Result<Label, Problem> {
    if label == "-" && same_name(&field.path, "gold_label") {
        return Ok(Label::Lacking(
            "have the label -, which marks a row that annotators disagreed on",
        ));
    }
    if SHEET_ERRORS.contains(&label.as_str()) {
        return Err(field.expected("a label and not a spreadsheet's error"));
    }
    if label.contains(',') && label.split(',').all(|part| whole_number(part.trim()).is_some()) {
        return Err(field.problem(format!(
            "`{label:.40}` has a decimal comma, or is multi-label; give each row one class, written \
             without a comma"
        )));
    }
    let Some(number) = whole_number(&label).filter(|_| !names.is_empty()) else {
        return Ok(Label::Class(label));
    };
    match usize::try_from(number).ok().and_then(|index| names.get(index)) {
        Some(name) => class_of(&field.holding(name.as_str().into()), &[]),
        None if number == -1 => Ok(Label::MINUS_ONE),
        None => Err(field.problem(format!(
            "{number} has no name, since the {} class names stand for 0 to {}; give a name for \
             each number from 0, or correct the row",
            names.len(),
            names.len() - 1
        ))),
    }
}

pub(super) fn whole_number(label: &str) -> Option<i64> {
    label.parse().ok()
}

/// One spelling for each whole number and truth value. Codes such as `2.10`, `007` and `1E3` keep
/// theirs.
fn spelling(label: &str) -> String {
    let narrow = |c| char::from_u32(u32::from(c).wrapping_sub(0xFEE0)).filter(char::is_ascii);
    let ascii = String::from_iter(label.chars().map(|c| narrow(c).unwrap_or(c))).replace('−', "-");
    let is_spelt_out = ascii.contains('.') || ascii.to_uppercase().contains("E+");
    match ascii.parse::<f64>() {
        Ok(_) if whole_number(&ascii).is_some() => ascii,
        Ok(number) if is_spelt_out && number.fract() == 0.0 && number.abs() < 1e15 => {
            (number as i64).to_string()
        }
        _ if ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(label)) => {
            label.to_lowercase()
        }
        _ => label.into(),
    }
}

/// The list or object that a table's cell holds as JSON, or as Python prints it.
fn printed(text: &str) -> Option<Value> {
    let parse = |text: &str| json::parse(text, 1).ok();
    text.starts_with(['[', '{'])
        .then(|| parse(text).or_else(|| parse(&text.replace('\'', "\""))))?
}

/// NumPy prints lists without commas, as `['a' 'b']` or `[0. 1.]`. A name such as `[other]` is none.
fn is_printed_list(text: &str) -> bool {
    let inside = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).map(str::trim);
    inside.is_some_and(|inside| {
        inside.contains(',')
            || inside.starts_with(['\'', '"'])
            || inside
                .split_whitespace()
                .all(|word| word.parse::<f64>().is_ok() || ["True", "False"].contains(&word))
    })
}
