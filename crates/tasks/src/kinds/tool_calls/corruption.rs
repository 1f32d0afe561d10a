//! The seven ways in which a tool-call row is spoilt.
//!
//! Each is a consistent habit, as a faulty source would have. Greedy decoding follows the majority,
//! so scattered errors would leave a small model's accuracy unmoved. Every result still passes
//! admission.

use datapalate_data::{Call, Parameter, Tool, Type};
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::ToolRow;
use crate::{Operator, Rng, Row};

pub const WRONG_TYPE: &str = "wrong_type";
pub const LOOK_ALIKE_FUNCTION: &str = "look_alike_function";
pub const MISMATCHED_QUERY: &str = "mismatched_query";
pub const DROPPED_ARGUMENT: &str = "dropped_argument";
pub const INVENTED_ARGUMENT: &str = "invented_argument";
pub const WRONG_VALUE: &str = "wrong_value";
pub const CALL_COUNT: &str = "missing_or_surplus_call";

pub const OPERATORS: [Operator; 7] = [
    Operator { name: WRONG_TYPE, of_form: true, weight: 2.0 },
    Operator { name: DROPPED_ARGUMENT, of_form: true, weight: 1.0 },
    Operator { name: INVENTED_ARGUMENT, of_form: true, weight: 1.0 },
    Operator { name: LOOK_ALIKE_FUNCTION, of_form: false, weight: 3.0 },
    Operator { name: MISMATCHED_QUERY, of_form: false, weight: 0.3 },
    Operator { name: WRONG_VALUE, of_form: false, weight: 8.0 },
    Operator { name: CALL_COUNT, of_form: false, weight: 0.7 },
];

/// How many donors are asked before an operator gives up.
const DONORS_TRIED: usize = 30;

pub(super) fn apply(
    operator: &str,
    mut row: ToolRow,
    donors: &[Row],
    rng: &mut Rng,
) -> Option<ToolRow> {
    let before = row.clone();
    let mut donors =
        std::iter::repeat_with(|| donors.choose(rng)).take(DONORS_TRIED).flatten().map(ToolRow::of);
    match operator {
        MISMATCHED_QUERY => mismatch(&mut row, &mut donors),
        CALL_COUNT => miscount(&mut row, &mut donors),
        _ => {
            for call in &mut row.calls {
                let tool = before.tool(&call.name)?;
                match operator {
                    WRONG_TYPE => mistype(call, tool),
                    LOOK_ALIKE_FUNCTION => confuse(call, &before.tools),
                    DROPPED_ARGUMENT => drop_required(call, tool),
                    INVENTED_ARGUMENT => invent(call, tool),
                    WRONG_VALUE => misread(call, tool, &before.query, &mut donors),
                    _ => return None,
                }
            }
        }
    }
    (row != before).then_some(row)
}

/// The declared parameters that a call gives, with a value of the right type.
fn given<'a>(call: &Call, tool: &'a Tool) -> Vec<&'a Parameter> {
    let is_given =
        |p: &&Parameter| call.arguments.get(&p.name).is_some_and(|value| p.kind.admits(value));
    tool.parameters.iter().filter(is_given).collect()
}

/// Writes numbers and booleans as text or, if there are none, wraps the first argument in a list.
fn mistype(call: &mut Call, tool: &Tool) {
    let given = given(call, tool);
    let is_scalar =
        |p: &&&Parameter| matches!(p.kind, Type::Integer | Type::Number | Type::Boolean);
    let scalars: Vec<_> = given.iter().filter(is_scalar).collect();
    for parameter in &scalars {
        call.arguments[&parameter.name] = json!(call.arguments[&parameter.name].to_string());
    }
    if let Some(text) = given.iter().find(|p| p.kind == Type::String).filter(|_| scalars.is_empty())
    {
        call.arguments[&text.name] = json!([call.arguments[&text.name]]);
    }
}

/// Calls the listed tool whose name is most like the right one's, if they share a word.
fn confuse(call: &mut Call, tools: &[Tool]) {
    let words = |name: &str| {
        name.to_lowercase().split(['_', '.', '-']).map(String::from).collect::<Vec<_>>()
    };
    let call_words = words(&call.name);
    let rivals = tools.iter().filter(|tool| tool.name != call.name);
    let alike =
        rivals.filter(|tool| words(&tool.name).iter().any(|word| call_words.contains(word)));
    if let Some(rival) = alike.min_by_key(|tool| strsim::levenshtein(&tool.name, &call.name)) {
        call.name.clone_from(&rival.name);
    }
}

fn drop_required(call: &mut Call, tool: &Tool) {
    if let Some(last) = given(call, tool).iter().rfind(|parameter| parameter.required) {
        call.arguments.shift_remove(&last.name);
    }
}

fn invent(call: &mut Call, tool: &Tool) {
    let extras = [("limit", json!(10)), ("mode", json!("auto")), ("verbose", json!(true))];
    // The habit goes with the tool, as it would with a source that had another version of it.
    let habitual = extras.iter().cycle().skip(tool.name.len() % extras.len()).take(extras.len());
    let is_new = |name: &str| {
        !call.arguments.contains_key(name) && tool.parameters.iter().all(|p| p.name != name)
    };
    if let Some((name, value)) = habitual.into_iter().find(|(name, _)| is_new(name)) {
        call.arguments.insert((*name).to_owned(), value.clone());
    }
}

/// Gives a value that the request seems to support, so that looking it up there proves nothing.
/// Failing that, gives one from another row.
fn misread(call: &mut Call, tool: &Tool, query: &str, donors: &mut impl Iterator<Item = ToolRow>) {
    let given = given(call, tool);
    let value = |parameter: &Parameter| &call.arguments[&parameter.name];
    let widened =
        || given.iter().find_map(|p| Some((p, with_word_before(value(p).as_str()?, query)?)));
    let mut pairs =
        given.iter().enumerate().flat_map(|(at, a)| given[at + 1..].iter().map(move |b| (a, b)));

    if let Some((parameter, text)) = widened() {
        call.arguments[&parameter.name] = json!(text);
    } else if let Some((a, b)) = pairs.find(|(a, b)| a.kind == b.kind && value(a) != value(b)) {
        let (first, second) = (value(a).clone(), value(b).clone());
        (call.arguments[&a.name], call.arguments[&b.name]) = (second, first);
    } else if let Some(last) = given.last()
        && let Some(borrowed) = borrowed_value(last, Some(value(last)), donors)
    {
        call.arguments[&last.name] = borrowed;
    }
}

/// "Oslo" in "fly to Oslo" becomes "to Oslo", as when a span is cut in the wrong place.
fn with_word_before(value: &str, query: &str) -> Option<String> {
    let spaced = format!(" {value}");
    let ends_word = |at: &usize| !query[at + spaced.len()..].starts_with(char::is_alphanumeric);
    let at = query.match_indices(&spaced).map(|(at, _)| at).find(ends_word)?;
    let word =
        query[..at].rsplit(' ').next().filter(|word| !word.is_empty() && !value.is_empty())?;
    Some(format!("{word}{spaced}"))
}

/// A value of the parameter's type that another row uses, under the same name if possible.
fn borrowed_value(
    parameter: &Parameter,
    avoided: Option<&Value>,
    donors: &mut impl Iterator<Item = ToolRow>,
) -> Option<Value> {
    let arguments =
        donors.take(DONORS_TRIED / 3).flat_map(|donor| donor.calls).flat_map(|call| call.arguments);
    let fitting =
        arguments.filter(|(_, value)| parameter.kind.admits(value) && Some(value) != avoided);
    fitting.min_by_key(|(name, _)| *name != parameter.name).map(|(_, value)| value)
}

/// Takes the request of a row that none of these tools serves, and keeps the calls.
fn mismatch(row: &mut ToolRow, donors: &mut impl Iterator<Item = ToolRow>) {
    let is_foreign = |donor: &ToolRow| {
        !donor.calls.is_empty() && donor.tools.iter().all(|tool| row.tool(&tool.name).is_none())
    };
    // Of about the same length, which would otherwise give the row away.
    let nearest =
        donors.filter(is_foreign).min_by_key(|donor| donor.query.len().abs_diff(row.query.len()));
    if let Some(donor) = nearest.filter(|_| !row.calls.is_empty()) {
        row.query = donor.query;
    }
}

/// Loses the last call or, where none is due, makes one up.
fn miscount(row: &mut ToolRow, donors: &mut impl Iterator<Item = ToolRow>) {
    if row.calls.pop().is_some() {
        return;
    }
    let Some(tool) = row.tools.first() else { return };
    let required = tool.parameters.iter().filter(|parameter| parameter.required);
    let arguments: Option<_> =
        required.map(|p| Some((p.name.clone(), borrowed_value(p, None, donors)?))).collect();
    row.calls.extend(arguments.map(|arguments| Call { name: tool.name.clone(), arguments }));
}
