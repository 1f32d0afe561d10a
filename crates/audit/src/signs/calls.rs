//! What rules can say about a tool-call row: its schema, and the words that its request shares
//! with its calls and tools.

use std::collections::{BTreeSet, HashSet};

use datapalate_data::{Call, Tool, Type};
use datapalate_records::audit::Cause;
use datapalate_tasks::Row;
use datapalate_tasks::kinds::tool_calls::ToolRow;
use datapalate_tasks::kinds::tool_calls::corruption::{
    CALL_COUNT, DROPPED_ARGUMENT, INVENTED_ARGUMENT, LOOK_ALIKE_FUNCTION, MISMATCHED_QUERY,
    WRONG_TYPE, WRONG_VALUE,
};
use serde_json::Value;

type Operators = BTreeSet<&'static str>;

/// What rules make of one row.
pub struct Review {
    /// With what could be mended, mended.
    pub row: Row,
    pub operators: Operators,
    pub fits_schema: bool,
    /// Whether it still looks wrong.
    pub is_suspect: bool,
}

/// What a fault that the rules name is, how often they are right about it, and how it is put.
pub(super) fn meaning(operator: &str) -> (Cause, f32, &'static str) {
    match operator {
        INVENTED_ARGUMENT => (Cause::Form, 0.95, "A call has an argument that its tool lacks."),
        WRONG_TYPE => (Cause::Form, 0.9, "An argument is not of the type that its tool declares."),
        DROPPED_ARGUMENT => {
            (Cause::Missing, 0.7, "A call lacks an argument that its tool requires.")
        }
        MISMATCHED_QUERY => {
            (Cause::Mismatch, 0.6, "The request shares nothing with the calls or their tools.")
        }
        WRONG_VALUE => (Cause::Unsupported, 0.3, "An argument's value is not in the request."),
        LOOK_ALIKE_FUNCTION => {
            (Cause::Mismatch, 0.3, "Another of the tools is more like the request.")
        }
        _ => {
            (Cause::Missing, 0.2, "The request has a name, a number or a need that no call meets.")
        }
    }
}

pub fn review(row: &Row) -> Review {
    let (given, mut operators) = (ToolRow::of(row), Operators::new());
    let (mut mended, mut fits_schema) = (given.clone(), true);
    for call in &mut mended.calls {
        fits_schema &= given.tool(&call.name).is_some_and(|tool| mend(call, tool, &mut operators));
    }
    // A dropped argument also leaves words of the request unused, and that is no second fault.
    let doubt = doubt(&mended).filter(|doubt| fits_schema || *doubt != CALL_COUNT);
    operators.extend(doubt);
    let row = if mended == given { row.clone() } else { mended.into_row(row.id.clone()) };
    Review { row, operators, fits_schema, is_suspect: !fits_schema || doubt.is_some() }
}

/// Removes undeclared arguments and converts mistyped ones. Returns whether the call now fits.
fn mend(call: &mut Call, tool: &Tool, operators: &mut Operators) -> bool {
    let (given, mut fits) = (call.arguments.len(), true);
    call.arguments
        .retain(|name, _| tool.parameters.iter().any(|parameter| parameter.name == *name));
    operators.extend((call.arguments.len() < given).then_some(INVENTED_ARGUMENT));
    for parameter in &tool.parameters {
        match call.arguments.get_mut(&parameter.name) {
            None if parameter.required => {
                operators.insert(DROPPED_ARGUMENT);
                fits = false;
            }
            Some(Value::Null) if !parameter.required => {}
            Some(value) if !parameter.kind.admits(value) => {
                operators.insert(WRONG_TYPE);
                match converted(value, parameter.kind) {
                    Some(right) => *value = right,
                    None => fits = false,
                }
            }
            _ => {}
        }
    }
    fits
}

fn converted(value: &Value, kind: Type) -> Option<Value> {
    let candidate = match value {
        Value::String(text) => serde_json::from_str(text).ok(),
        Value::Array(items) if items.len() == 1 => items.first().cloned(),
        Value::Number(number) => Some(Value::String(number.to_string())),
        _ => None,
    };
    candidate.filter(|candidate| kind.admits(candidate))
}

/// The fault that the request's words suggest, if any.
fn doubt(row: &ToolRow) -> Option<&'static str> {
    let asked: HashSet<String> = words(&row.query).collect();
    let overlap = |tool: &Tool| {
        let tool_words: HashSet<String> = words(&tool.name)
            .chain(words(&tool.description))
            .filter(|word| word.len() > 3)
            .collect();
        tool_words.intersection(&asked).count()
    };
    if row.calls.is_empty() {
        let is_named =
            |tool: &Tool| words(&tool.name).filter(|word| asked.contains(word)).count() >= 2;
        return row
            .tools
            .iter()
            .any(|tool| is_named(tool) || overlap(tool) >= 2)
            .then_some(CALL_COUNT);
    }

    let values: Vec<String> =
        row.calls.iter().flat_map(|call| call.arguments.values()).flat_map(texts).collect();
    let unfounded =
        values.iter().filter(|value| words(value).any(|word| !asked.contains(&word))).count();
    let used: HashSet<String> = values.iter().flat_map(|value| words(value)).collect();
    let is_called = |tool: &&Tool| row.calls.iter().any(|call| call.name == tool.name);
    let (called, others): (Vec<&Tool>, Vec<&Tool>) = row.tools.iter().partition(is_called);
    let fits = |tools: &[&Tool]| tools.iter().map(|tool| overlap(tool)).collect::<BTreeSet<_>>();

    if unfounded > 0 {
        Some(if unfounded == values.len() && fits(&called).last() == Some(&0) {
            MISMATCHED_QUERY
        } else {
            WRONG_VALUE
        })
    } else if fits(&others).last() > fits(&called).first() {
        Some(LOOK_ALIKE_FUNCTION)
    } else {
        particulars(&row.query).any(|word| !used.contains(&word)).then_some(CALL_COUNT)
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

/// The numbers, and the names within sentences: what a full answer would have to use.
fn particulars(query: &str) -> impl Iterator<Item = String> {
    let within =
        query.split(['.', '?', '!']).flat_map(|sentence| sentence.split_whitespace().skip(1));
    let is_name =
        |word: &str| word.starts_with(char::is_uppercase) && word != "I" && !word.starts_with("I'");
    within
        .filter(move |word| is_name(word) || word.starts_with(|c: char| c.is_ascii_digit()))
        .flat_map(words)
}

/// The strings and numbers in a value.
fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Number(number) => vec![number.to_string().trim_end_matches(".0").to_owned()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(members) => members.values().flat_map(texts).collect(),
        Value::Bool(_) | Value::Null => Vec::new(),
    }
}
