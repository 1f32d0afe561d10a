//! Four small worlds, each a state and the tools that change it.

use std::collections::BTreeMap;

use datapalate_data::{Call, Parameter, Tool, Type};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What each name stands at: a count, a lock, a temperature or a balance.
pub type State = BTreeMap<String, u32>;

/// The one tool that every environment has. It lists the state, and changes nothing.
pub const SHOW: &str = "show";
const USUAL_DEGREES: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Environment {
    Cart,
    Files,
    Heating,
    Bank,
}

impl Environment {
    pub const ALL: [Self; 4] = [Self::Cart, Self::Files, Self::Heating, Self::Bank];

    /// The tools that change the state. The second undoes the first.
    pub fn actions(self) -> [&'static str; 3] {
        match self {
            Self::Cart => ["add", "remove", "double"],
            Self::Files => ["create", "delete", "lock"],
            Self::Heating => ["heat", "cool", "reset"],
            Self::Bank => ["deposit", "withdraw", "save"],
        }
    }

    /// What each of the actions takes.
    pub fn parameter(self) -> (&'static str, Type) {
        match self {
            Self::Cart => ("item", Type::String),
            Self::Files => ("file", Type::String),
            Self::Heating => ("room", Type::String),
            Self::Bank => ("amount", Type::Integer),
        }
    }

    pub fn tool(self, name: &str) -> Option<Tool> {
        let (parameter, kind) = self.parameter();
        let parameters = match name {
            SHOW => Vec::new(),
            _ if self.actions().contains(&name) => vec![Parameter {
                name: parameter.into(),
                kind,
                description: String::new(),
                required: true,
                details: Default::default(),
            }],
            _ => return None,
        };
        Some(Tool { name: name.into(), description: String::new(), parameters })
    }

    /// The call's result, or why it was refused. A refused call changes nothing.
    pub fn execute(self, state: &mut State, call: &Call) -> Result<String, String> {
        if call.name == SHOW {
            if !call.arguments.is_empty() {
                return Err("expected no argument".into());
            }
            let entries = state.iter().map(|(name, level)| format!("{name} {level}"));
            return Ok(entries.collect::<Vec<_>>().join(", "));
        }
        let (parameter, _) = self.parameter();
        let argument = call.arguments.get(parameter).filter(|_| call.arguments.len() == 1);
        let action = call.name.as_str();
        let outcome = match (self, argument) {
            (Self::Cart, Some(Value::String(item))) => cart(state, action, item),
            (Self::Files, Some(Value::String(file))) => files(state, action, file),
            (Self::Heating, Some(Value::String(room))) => heating(state, action, room),
            (Self::Bank, Some(Value::Number(amount))) => bank(state, action, amount.as_u64()),
            _ => return Err(format!("expected {parameter}")),
        };
        outcome.map(|()| "ok".into()).map_err(String::from)
    }
}

type Outcome = Result<(), &'static str>;

pub const NO_SUCH_TOOL: &str = "no such tool";

/// How many of each item there are.
fn cart(state: &mut State, action: &str, item: &str) -> Outcome {
    let count = match (action, state.get(item).copied().unwrap_or(0)) {
        ("add", count) => count.saturating_add(1),
        ("remove" | "double", 0) => return Err("not in cart"),
        ("remove", count) => count - 1,
        ("double", count) => count.saturating_mul(2),
        _ => return Err(NO_SUCH_TOOL),
    };
    match count {
        0 => state.remove(item),
        _ => state.insert(item.into(), count),
    };
    Ok(())
}

/// The files that exist, with 1 for a locked one.
fn files(state: &mut State, action: &str, file: &str) -> Outcome {
    match (action, state.get(file)) {
        ("create", None) => state.insert(file.into(), 0),
        ("create", Some(_)) => return Err("file exists"),
        ("delete" | "lock", None) => return Err("no such file"),
        ("delete", Some(0)) => state.remove(file),
        ("delete", Some(_)) => return Err("file is locked"),
        ("lock", Some(_)) => state.insert(file.into(), 1),
        _ => return Err(NO_SUCH_TOOL),
    };
    Ok(())
}

/// Each room's temperature.
fn heating(state: &mut State, action: &str, room: &str) -> Outcome {
    let degrees = state.get_mut(room).ok_or("no such room")?;
    *degrees = match action {
        "heat" => degrees.saturating_add(1),
        "cool" => degrees.saturating_sub(1),
        "reset" => USUAL_DEGREES,
        _ => return Err(NO_SUCH_TOOL),
    };
    Ok(())
}

/// The `balance`, and the `savings` that money is moved to from it.
fn bank(state: &mut State, action: &str, amount: Option<u64>) -> Outcome {
    let amount = amount.and_then(|amount| u32::try_from(amount).ok()).ok_or("bad amount")?;
    let [balance, savings] = ["balance", "savings"].map(|key| *state.get(key).unwrap_or(&0));
    let left = || balance.checked_sub(amount).ok_or("too little money");
    let (balance, savings) = match action {
        "deposit" => (balance.saturating_add(amount), savings),
        "withdraw" => (left()?, savings),
        "save" => (left()?, savings.saturating_add(amount)),
        _ => return Err(NO_SUCH_TOOL),
    };
    state.extend([("balance".into(), balance), ("savings".into(), savings)]);
    Ok(())
}
