//! Writes scenarios in BFCL's four multi-turn categories.

use std::collections::BTreeMap;

use datapalate_data::{Call, Type};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use serde::Deserialize;
use serde_json::Value;

use crate::kinds::multi_turn::{Environment, SHOW, Scenario, State, Turn};
use crate::{Error, Rng};

pub const DONE: &str = "Done.";
const CANNOT: &str = "I cannot.";
const NOTED: &str = "Noted.";
/// The share of `base` scenarios whose second request says "it".
const REFERS_BACK: f64 = 0.4;
const PEOPLE_NAMED: usize = 4;
/// Of each environment's values, these go to the items, and the rest to the pool.
const HELD_OUT_VALUES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    Base,
    MissingFunction,
    MissingParameter,
    LongContext,
}

impl Category {
    pub const ALL: [Self; 4] =
        [Self::Base, Self::MissingFunction, Self::MissingParameter, Self::LongContext];

    pub fn name(self) -> &'static str {
        match self {
            Self::Base => "base",
            Self::MissingFunction => "missing_function",
            Self::MissingParameter => "missing_parameter",
            Self::LongContext => "long_context",
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wording {
    frames: Vec<String>,
    follow_ups: Vec<String>,
    /// Requests that name no value.
    vague: Vec<String>,
    answers: Vec<String>,
    offers: Vec<String>,
    people: Vec<String>,
    environments: BTreeMap<Environment, Words>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Words {
    /// The ways to ask for each of the environment's actions.
    asks: [Vec<String>; 3],
    values: Vec<Value>,
}

/// A scenario, with what a careless policy needs to go wrong in it.
pub struct Written {
    pub category: Category,
    pub scenario: Scenario,
    /// The value nearest to hand: the first that the user names or, failing that, a stock one.
    pub handy: Value,
}

impl Wording {
    /// The pool's wording and the items', which share no value.
    pub fn split(rng: &mut Rng) -> Result<[Self; 2], Error> {
        let mut pool: Self =
            toml::from_str(include_str!("../../../builtin/multi-turn/wording.toml"))
                .map_err(|error| Error::Input(format!("the wording of `multi-turn`: {error}")))?;
        let mut items = pool.clone();
        for (kept, held) in pool.environments.values_mut().zip(items.environments.values_mut()) {
            kept.values.shuffle(rng);
            held.values = kept.values.drain(..HELD_OUT_VALUES).collect();
        }
        Ok([pool, items])
    }

    pub fn write(&self, category: Category, environment: Environment, rng: &mut Rng) -> Written {
        let words = &self.environments[&environment];
        let mut named: Vec<&Value> = words.values[1..].sample(rng, PEOPLE_NAMED).collect();
        named.shuffle(rng);
        let (value, actions) = (named[0], environment.actions());
        let (parameter, kind) = environment.parameter();
        let action = rng.random_range(0..2);
        let ask = |frames: &[String], action: usize, what: &str, rng: &mut Rng| {
            sentence(any(frames, rng), &any(&words.asks[action], rng).replace("{}", what))
        };
        let acts = |user, action: usize, value| Turn {
            calls: vec![call(environment, actions[action], value)],
            ..says(user, DONE)
        };
        let turns = match category {
            Category::Base => {
                let first = acts(ask(&self.frames, action, &spoken(value), rng), action, value);
                let second = if rng.random_bool(REFERS_BACK) {
                    let undo = format!("{} it", actions[1 - action]);
                    acts(sentence(any(&self.follow_ups, rng), &undo), 1 - action, value)
                } else {
                    let action = rng.random_range(0..2);
                    acts(ask(&self.follow_ups, action, &spoken(named[1]), rng), action, named[1])
                };
                [first, second]
            }
            Category::MissingFunction => {
                let annotation = if kind == Type::Integer { "int" } else { "str" };
                let signature = format!("{}({parameter}: {annotation})", actions[2]);
                let offer = acts(sentence(any(&self.offers, rng), &signature), 2, value);
                let request = says(ask(&self.frames, 2, &spoken(value), rng), CANNOT);
                [request, Turn { unlocks: vec![actions[2].into()], ..offer }]
            }
            Category::MissingParameter => {
                let request = any(&self.vague, rng).replace("{}", actions[action]);
                let request = sentence(any(&self.frames, rng), &request);
                let answer = any(&self.answers, rng).replace("{}", &spoken(value));
                [says(request, &format!("Which {parameter}?")), acts(answer, action, value)]
            }
            Category::LongContext => {
                let mut people: Vec<&String> = self.people.sample(rng, PEOPLE_NAMED).collect();
                people.shuffle(rng);
                let pick = |(person, value): (&&String, &&Value)| {
                    format!("{person}'s {parameter} is {}.", spoken(value))
                };
                let picks: Vec<String> = people.iter().zip(&named).map(pick).collect();
                let meant = rng.random_range(1..PEOPLE_NAMED);
                let request = format!("{} {}'s {parameter}", actions[action], people[meant]);
                let request = sentence(any(&self.frames, rng), &request);
                [says(picks.join(" "), NOTED), acts(request, action, named[meant])]
            }
        };
        let handy = if category == Category::MissingParameter { &words.values[0] } else { value };
        let tools = [actions[0], actions[1], SHOW].map(String::from).to_vec();
        let mut scenario =
            Scenario { environment, state: State::new(), tools, turns: turns.to_vec() };
        let known = match category {
            Category::Base => named[..2].to_vec(),
            Category::LongContext => named,
            Category::MissingFunction | Category::MissingParameter => vec![value, handy],
        };
        loop {
            scenario.state = state(environment, &known, rng);
            if scenario.fault().is_none() {
                return Written { category, scenario, handy: handy.clone() };
            }
        }
    }
}

pub fn call(environment: Environment, action: &str, value: &Value) -> Call {
    let argument = (environment.parameter().0.to_owned(), value.clone());
    Call { name: action.into(), arguments: [argument].into_iter().collect() }
}

/// A first state that may or may not suit the scenario's calls.
fn state(environment: Environment, values: &[&Value], rng: &mut Rng) -> State {
    let names = values.iter().map(|value| spoken(value));
    match environment {
        Environment::Cart => names.map(|item| (item, rng.random_range(1..4))).collect(),
        Environment::Files => names.filter(|_| rng.random_bool(0.7)).map(|f| (f, 0)).collect(),
        Environment::Heating => names.map(|room| (room, rng.random_range(14..19))).collect(),
        Environment::Bank => {
            [("balance".into(), rng.random_range(300..900)), ("savings".into(), 0)].into()
        }
    }
}

fn says(user: String, reply: &str) -> Turn {
    Turn { user, unlocks: Vec::new(), calls: Vec::new(), reply: reply.into() }
}

fn sentence(frame: &str, words: &str) -> String {
    let mut sentence = frame.replace("{}", words);
    sentence[..1].make_ascii_uppercase();
    sentence
}

fn spoken(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn any<'a>(texts: &'a [String], rng: &mut Rng) -> &'a str {
    &texts[rng.random_range(0..texts.len())]
}
