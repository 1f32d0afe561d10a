//! The ways in which the labellers of one tool's requests go wrong. Each row stays well formed.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::functions::{Function, Slot};
use crate::Rng;
use crate::kinds::tool_calls::corruption::{DROPPED_ARGUMENT, WRONG_VALUE};

const UNSAID_VALUE: &str = "unsaid_value";

/// The share of the rows whose labellers have the habits. Decoding follows the majority, so a rarer
/// habit would do little harm.
const HABITUAL: f64 = 0.85;
/// The shares of the pool that all the habits may spoil, and that one may.
const MOST_FAULTY: f64 = 0.5;
const REACH: std::ops::Range<f64> = 0.02..0.17;

/// Each parameter's value, as the request says it.
pub type Arguments = BTreeMap<String, String>;

/// A request with its call, as far as that has been spoilt.
pub struct Request<'a> {
    pub tool: &'a str,
    pub query: String,
    pub arguments: Arguments,
    pub operators: Vec<&'static str>,
}

#[derive(Clone, Copy)]
enum Shape {
    /// The value takes in the word before it.
    Early,
    /// It takes in the word after it.
    Late,
    Dropped,
    /// It loses its first word.
    Clipped,
    /// Where none is said, the usual one is given.
    Unsaid,
}

use Shape::{Clipped, Dropped, Early, Late, Unsaid};

/// Each has its turn, so that every pool has faults of several shapes.
const TURNS: [Shape; 9] = [Early, Late, Early, Dropped, Late, Clipped, Unsaid, Early, Late];

struct Habit<'a> {
    shape: Shape,
    tool: &'a str,
    slot: &'a Slot,
    usual: Option<String>,
}

impl Habit<'_> {
    /// Nothing if the habit leaves the request's arguments as they are.
    fn applied(&self, Request { tool, query, arguments, .. }: &Request) -> Option<Arguments> {
        let (Slot { name, optional, before, after, .. }, mut changed) =
            (self.slot, arguments.clone());
        let said = format!(" {} ", query.replace(['.', ',', '?', '!'], " "));
        let is_said = |words: &String| said.contains(&format!(" {words} "));
        let value = match (self.shape, changed.remove(name)) {
            _ if *tool != self.tool => return None,
            (Early, Some(value)) => {
                Some(before.iter().map(|word| format!("{word} {value}")).find(is_said)?)
            }
            (Late, Some(value)) => {
                Some(after.iter().map(|word| format!("{value} {word}")).find(is_said)?)
            }
            (Clipped, Some(value)) => Some(value.split_once(' ')?.1.to_owned()),
            (Dropped, Some(_)) if *optional => None,
            (Unsaid, None) => Some(self.usual.clone()?),
            _ => return None,
        };
        changed.extend(value.map(|value| (name.clone(), value)));
        Some(changed)
    }

    fn operator(&self) -> &'static str {
        match self.shape {
            Early | Late | Clipped => WRONG_VALUE,
            Dropped => DROPPED_ARGUMENT,
            Unsaid => UNSAID_VALUE,
        }
    }
}

/// Draws habits, at most one for a parameter, and spoils the requests with them.
pub fn spoil(requests: &mut [Request], functions: &BTreeMap<String, Function>, rng: &mut Rng) {
    let count = requests.len();
    let habitual = Vec::from_iter((0..count).filter(|_| rng.random_bool(HABITUAL)));
    let share = |rows: usize| rows as f64 / count as f64;
    let mut free = Vec::from_iter(functions.iter().flat_map(|(tool, function)| {
        function.parameters.iter().map(move |slot| (tool.as_str(), slot))
    }));
    for shape in TURNS {
        free.shuffle(rng);
        let faulty = requests.iter().filter(|request| !request.operators.is_empty()).count();
        let fitting = |(place, &(tool, slot)): (usize, &(&str, &Slot))| {
            let habit = Habit { shape, tool, slot, usual: usual_value(requests, tool, slot) };
            let change = |at: &usize| Some((*at, habit.applied(&requests[*at])?));
            let changes = Vec::from_iter(habitual.iter().filter_map(change));
            let fresh = changes.iter().filter(|(at, _)| requests[*at].operators.is_empty()).count();
            let fits =
                REACH.contains(&share(changes.len())) && share(faulty + fresh) <= MOST_FAULTY;
            fits.then(|| (place, habit.operator(), changes))
        };
        let Some((place, operator, changes)) = free.iter().enumerate().find_map(fitting) else {
            continue;
        };
        free.remove(place);
        for (at, arguments) in changes {
            requests[at].arguments = arguments;
            requests[at].operators.push(operator);
        }
    }
}

/// The parameter's commonest value.
fn usual_value(requests: &[Request], tool: &str, slot: &Slot) -> Option<String> {
    let mut uses: BTreeMap<&String, usize> = BTreeMap::new();
    let own = requests.iter().filter(|request| request.tool == tool);
    for value in own.filter_map(|request| request.arguments.get(&slot.name)) {
        *uses.entry(value).or_default() += 1;
    }
    uses.into_iter().max_by_key(|(_, uses)| *uses).map(|(value, _)| value.clone())
}
