//! How values are written: by the guide, and by labellers who depart from it. Each row stays well
//! formed.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::functions::{Function, Slot};
use crate::Rng;
use crate::kinds::tool_calls::corruption::{DROPPED_ARGUMENT, WRONG_VALUE};

const UNSAID_VALUE: &str = "unsaid_value";

/// The share of the words beside a value that the guide counts as a part of it.
const TAKEN_IN: f64 = 0.35;
/// A labeller's slips in a row, for each share of the guide that they depart from.
const SLIPS: f64 = 0.15;

/// Each parameter's value, as the request says it.
pub type Arguments = BTreeMap<String, String>;

/// A request with its bare values.
pub struct Request<'a> {
    pub tool: &'a str,
    pub function: &'a Function,
    pub query: String,
    pub arguments: Arguments,
}

/// A tool, one of its parameters, and a word beside that parameter's value.
type Neighbour<'a> = (&'a str, &'a str, &'a str);

/// The neighbouring words that count as a part of a value.
pub struct Style<'a>(BTreeSet<Neighbour<'a>>);

fn neighbours(functions: &BTreeMap<String, Function>) -> impl Iterator<Item = Neighbour<'_>> {
    functions.iter().flat_map(|(tool, function)| {
        function.parameters.iter().flat_map(move |Slot { name, before, after, .. }| {
            before.iter().chain(after).map(move |word| (&**tool, &**name, &**word))
        })
    })
}

impl<'a> Style<'a> {
    pub fn guide(functions: &'a BTreeMap<String, Function>, rng: &mut Rng) -> Self {
        Self(neighbours(functions).filter(|_| rng.random_bool(TAKEN_IN)).collect())
    }

    pub fn written(&self, Request { tool, function, query, arguments }: &Request) -> Arguments {
        let said = format!(" {} ", query.replace(['.', ',', '?', '!'], " "));
        let is_said = |words: &String| said.contains(&format!(" {words} "));
        let written = |Slot { name, before, after, .. }: &Slot| {
            let counts = |word: &&String| self.0.contains(&(tool, name, word));
            let value = arguments.get(name)?;
            let early = before.iter().filter(counts).map(|word| format!("{word} {value}"));
            let value = { early }.find(is_said).unwrap_or(value.clone());
            let late = after.iter().filter(counts).map(|word| format!("{value} {word}"));
            Some((name.clone(), { late }.find(is_said).unwrap_or(value)))
        };
        function.parameters.iter().filter_map(written).collect()
    }
}

pub struct Labeller<'a> {
    style: Style<'a>,
    slips: f64,
}

impl<'a> Labeller<'a> {
    /// `careless` is the share of the guide that they depart from. It shows in their slips too.
    pub fn drawn(
        careless: f64,
        guide: &Style,
        functions: &'a BTreeMap<String, Function>,
        rng: &mut Rng,
    ) -> Self {
        let counts = |word: &Neighbour| guide.0.contains(word) != rng.random_bool(careless);
        Self {
            style: Style(neighbours(functions).filter(counts).collect()),
            slips: SLIPS * careless,
        }
    }

    /// Their arguments, with the operator that explains a fault in them. `others` lend values.
    pub fn labelled(
        &self,
        request: &Request,
        others: &[Request],
        rng: &mut Rng,
    ) -> (Arguments, &'static str) {
        let mut arguments = self.style.written(request);
        let slot = request.function.parameters.choose(rng).filter(|_| rng.random_bool(self.slips));
        let Some(Slot { name, optional, .. }) = slot else { return (arguments, WRONG_VALUE) };
        let (value, operator) = match arguments.remove(name) {
            Some(_) if *optional => (None, DROPPED_ARGUMENT),
            Some(value) => {
                let clipped = value.split_once(' ').map_or(&*value, |(_, rest)| rest);
                (Some(clipped.to_owned()), WRONG_VALUE)
            }
            None => {
                let lent = Vec::from_iter(others.iter().filter_map(|it| it.arguments.get(name)));
                (lent.choose(rng).map(|value| (*value).clone()), UNSAID_VALUE)
            }
        };
        arguments.extend(value.map(|value| (name.clone(), value)));
        (arguments, operator)
    }
}
