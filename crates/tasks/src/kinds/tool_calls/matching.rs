//! Order-free structural matching of calls against the gold ones.

use datapalate_data::{AcceptedCall, Call, Parameter, Tool, Type};
use serde_json::{Map, Value};

use super::ToolRow;

pub fn accepts(row: &ToolRow, calls: &[Call]) -> bool {
    match &row.accepted {
        Some(accepted) => {
            pair_off(accepted, calls, |gold, call| is_accepted(row.tool(&gold.name), gold, call))
        }
        None => {
            pair_off(&row.calls, calls, |gold, call| is_equal(row.tool(&gold.name), gold, call))
        }
    }
}

/// Whether a one-to-one matching exists. Taking the first fit would miss some, where one call
/// fits two gold calls.
fn pair_off<G>(golds: &[G], calls: &[Call], fits: impl Fn(&G, &Call) -> bool) -> bool {
    fn place(
        gold: usize,
        fits: &[Vec<bool>],
        owners: &mut [Option<usize>],
        tried: &mut [bool],
    ) -> bool {
        (0..owners.len()).any(|call| {
            let free = fits[gold][call]
                && !std::mem::replace(&mut tried[call], true)
                && owners[call].is_none_or(|owner| place(owner, fits, owners, tried));
            if free {
                owners[call] = Some(gold);
            }
            free
        })
    }
    if golds.len() != calls.len() {
        return false;
    }
    let fits: Vec<Vec<bool>> =
        golds.iter().map(|gold| calls.iter().map(|call| fits(gold, call)).collect()).collect();
    let mut owners = vec![None; calls.len()];
    (0..golds.len()).all(|gold| place(gold, &fits, &mut owners, &mut vec![false; calls.len()]))
}

fn parameter<'a>(tool: Option<&'a Tool>, name: &str) -> Option<&'a Parameter> {
    tool?.parameters.iter().find(|parameter| parameter.name == name)
}

/// Whether the schema asks for integers here, alone or as a list's items.
fn wants_integers(parameter: Option<&Parameter>) -> bool {
    parameter.is_some_and(|parameter| {
        let items = parameter.details.get("items");
        parameter.kind == Type::Integer || items.is_some_and(|items| items["type"] == "integer")
    })
}

/// An integer is a valid number, but 5.0 is not a valid integer.
fn same_number(gold: &Value, found: &Value, integers: bool) -> bool {
    match (gold.is_f64(), found.is_f64()) {
        (false, false) => gold == found,
        (false, true) if integers => false,
        _ => gold.as_f64() == found.as_f64(),
    }
}

/// AutoDataBench's rule for a single gold call.
fn is_equal(tool: Option<&Tool>, gold: &Call, call: &Call) -> bool {
    let folded = |text: &str| text.trim().to_lowercase();
    let argument_fits = |(name, gold): (&String, &Value)| match (gold, call.arguments.get(name)) {
        (Value::String(gold), Some(Value::String(found))) => folded(gold) == folded(found),
        (_, Some(found)) => same_value(gold, found, wants_integers(parameter(tool, name))),
        (_, None) => false,
    };
    folded(&gold.name) == folded(&call.name)
        && gold.arguments.len() == call.arguments.len()
        && gold.arguments.iter().all(argument_fits)
}

fn same_value(gold: &Value, found: &Value, integers: bool) -> bool {
    match (gold, found) {
        (Value::Number(_), Value::Number(_)) => same_number(gold, found, integers),
        (Value::Array(gold), Value::Array(found)) => {
            gold.len() == found.len()
                && gold.iter().zip(found).all(|(g, f)| same_value(g, f, integers))
        }
        (Value::Object(gold), Value::Object(found)) => {
            let member_fits =
                |(key, gold)| found.get(key).is_some_and(|f| same_value(gold, f, false));
            gold.len() == found.len() && gold.iter().all(member_fits)
        }
        _ => gold == found,
    }
}

/// BFCL's rule for lists of accepted values.
fn is_accepted(tool: Option<&Tool>, gold: &AcceptedCall, call: &Call) -> bool {
    let given = |(name, found): (&String, &Value)| {
        let options =
            gold.arguments.iter().find(|(key, _)| key == name).map(|(_, options)| options);
        let (Some(options), Some(parameter)) = (options, parameter(tool, name)) else {
            return false;
        };
        options.iter().any(|option| match parameter.kind {
            // "" stands for leaving the argument out, which an empty list or text amounts to.
            Type::Array if option == "" => found.as_array().is_some_and(Vec::is_empty),
            Type::Integer | Type::Number | Type::Boolean | Type::Object if option == "" => false,
            // Text where the tool wants another type names a variable, and must be exact.
            kind if option.is_string() && !kind.admits(option) => option == found,
            _ => is_option(option, found, wants_integers(Some(parameter))),
        })
    };
    let required =
        tool.iter().flat_map(|tool| &tool.parameters).filter(|p| p.required).map(|p| &p.name);
    let needed =
        gold.arguments.iter().filter(|(_, options)| !may_be_left_out(options)).map(|(key, _)| key);
    gold.name == call.name
        && required.chain(needed).all(|name| call.arguments.contains_key(name))
        && call.arguments.iter().all(given)
}

fn may_be_left_out(options: &[Value]) -> bool {
    options.iter().any(|option| option == "" || option.is_null())
}

fn is_option(option: &Value, found: &Value, integers: bool) -> bool {
    match (option, found) {
        (Value::String(option), Value::String(found)) => loose(option) == loose(found),
        (Value::Number(_), Value::Number(_)) => same_number(option, found, integers),
        (Value::Array(option), Value::Array(found)) => {
            option.len() == found.len()
                && option.iter().zip(found).all(|(o, f)| is_option(o, f, integers))
        }
        (Value::Object(option), Value::Object(found)) => has_accepted_members(option, found),
        _ => option == found,
    }
}

/// Within an object, each member has a list of accepted values in turn.
fn has_accepted_members(option: &Map<String, Value>, found: &Map<String, Value>) -> bool {
    let member_fits = |(key, options): (&String, &Value)| {
        let options = options.as_array().map_or(std::slice::from_ref(options), Vec::as_slice);
        match found.get(key) {
            Some(found) => options.iter().any(|option| is_option(option, found, false)),
            None => may_be_left_out(options),
        }
    };
    found.keys().all(|key| option.contains_key(key)) && option.iter().all(member_fits)
}

/// BFCL ignores case, spaces and some punctuation, so that "April 1, 2024" is "april 1 2024".
fn loose(text: &str) -> String {
    text.replace([' ', ',', '.', '/', '-', '_', '*', '^'], "").replace('\'', "\"").to_lowercase()
}
