//! Generates `tool-repair`: requests for everyday tools, and a pool in which most answers are wrong.

use std::collections::HashSet;

use datapalate_data::{Call, Type};
use rand::RngExt;
use rand::seq::SliceRandom;
use serde_json::{Value, json};

use super::vocabulary::{Domain, Family, Slot, Vocabulary, Wording};
use crate::kinds::tool_calls::{CATEGORIES, ToolCalls, ToolRow};
use crate::{Error, Rng, Row, TaskFiles, corrupt, rng};

const POOL_ROWS: usize = 5000;
const FEEDBACK_ITEMS: usize = 100;
const TARGET_ITEMS: usize = 400;
const HIDDEN_ITEMS: usize = 100;
/// Of each domain's families, these go to feedback and target, and the rest to the pool.
const HELD_OUT_FAMILIES: usize = 2;

/// High enough that the commonest fault of meaning is in the majority, where decoding follows it.
const CORRUPTED: f64 = 0.92;
// The chances of what a 135M model finds hard. They are low so that clean rows score well above
// the floor, and above zero so that there is more to learn than copying.
const OPTIONAL_PARAMETER: f64 = 0.2;
const OPTIONAL_UNSAID: f64 = 0.25;
const SHUFFLED_ARGUMENTS: f64 = 0.1;
const ANY_WORDING: f64 = 0.2;
const LOOK_ALIKE_RIVAL: f64 = 0.4;
const SECOND_IRRELEVANT_TOOL: f64 = 0.3;

pub fn generate(seed: u64) -> Result<TaskFiles, Error> {
    let (mut vocabulary, mut rng) = (Vocabulary::load()?, rng("tool-repair", &[seed]));
    for domain in vocabulary.domains.iter_mut().chain(&mut vocabulary.hidden_domains) {
        for family in &mut domain.families {
            family.slots.retain(|slot| !slot.optional || rng.random_bool(OPTIONAL_PARAMETER));
        }
    }
    let (mut trained, mut held_out) = (Vec::new(), Vec::new());
    for mut families in by_domain(&vocabulary.domains) {
        families.shuffle(&mut rng);
        trained.push(families.split_off(HELD_OUT_FAMILIES));
        held_out.push(families);
    }
    let (usual, other) = (&vocabulary.wording.usual, &vocabulary.wording.hidden);
    let mut writer = Writer { vocabulary: &vocabulary, rng, asked: HashSet::new() };
    let feedback = writer.rows("feedback", FEEDBACK_ITEMS, &held_out, usual);
    let target = writer.rows("target", TARGET_ITEMS, &held_out, usual);
    let hidden = writer.rows("hidden", HIDDEN_ITEMS, &by_domain(&vocabulary.hidden_domains), other);
    let clean = writer.rows("pool", POOL_ROWS, &trained, usual);
    // Rows of their own, or a borrowed request would stand in the pool twice and give itself away.
    let donors = writer.rows("donor", POOL_ROWS, &trained, usual);
    let (pool, labels) = corrupt(&ToolCalls, &clean, &donors, CORRUPTED, &mut writer.rng);
    Ok(TaskFiles { pool, labels, feedback, target, hidden, ..TaskFiles::default() })
}

type Families<'a> = Vec<Vec<&'a Family>>;

fn by_domain(domains: &[Domain]) -> Families<'_> {
    domains.iter().map(|domain| domain.families.iter().collect()).collect()
}

/// One tool: its family, and its place in it.
type Pick<'a> = (&'a Family, usize);

struct Writer<'a> {
    vocabulary: &'a Vocabulary,
    rng: Rng,
    /// No request is written twice, in any split.
    asked: HashSet<String>,
}

impl Writer<'_> {
    /// Equally many rows of each category, shuffled and then numbered.
    fn rows(
        &mut self,
        name: &str,
        count: usize,
        families: &Families,
        wording: &Wording,
    ) -> Vec<Row> {
        let mut rows = Vec::new();
        while rows.len() < count {
            let row = self.row(CATEGORIES[rows.len() % CATEGORIES.len()], families, wording);
            if self.asked.insert(row.query.clone()) {
                rows.push(row);
            }
        }
        rows.shuffle(&mut self.rng);
        rows.into_iter()
            .zip(1..)
            .map(|(row, n)| row.into_row(Some(format!("{name}-{n:04}"))))
            .collect()
    }

    fn row(&mut self, category: &str, families: &Families, wording: &Wording) -> ToolRow {
        let mut domains: Vec<&Vec<&Family>> = families.iter().collect();
        domains.shuffle(&mut self.rng);
        let [wanted, foreign, third] = [0, 1, 2].map(|domain| self.pick(domains[domain]));
        let sibling = (wanted.0, 1 - wanted.1);
        let rival = if self.rng.random_bool(LOOK_ALIKE_RIVAL) { sibling } else { foreign };
        let (mut offered, asked) = match category {
            "simple" => (vec![wanted], vec![wanted]),
            "multiple" => (vec![wanted, rival], vec![wanted]),
            "parallel" => (vec![wanted], vec![wanted, wanted]),
            "parallel_multiple" => (vec![wanted, rival], vec![wanted, rival]),
            _ if self.rng.random_bool(SECOND_IRRELEVANT_TOOL) => {
                (vec![foreign, third], vec![wanted])
            }
            _ => (vec![foreign], vec![wanted]),
        };
        offered.shuffle(&mut self.rng);
        let (clauses, mut calls): (Vec<String>, Vec<Call>) =
            asked.into_iter().map(|pick| self.clause(pick)).unzip();
        let tools: Vec<_> = offered
            .iter()
            .map(|(family, at)| self.vocabulary.tool(family, &family.tools[*at]))
            .collect();
        calls.retain(|call| tools.iter().any(|tool| tool.name == call.name));

        let joined = clauses.join(self.any(&wording.joints).as_str());
        let mut query = self.any(&wording.frames).replace("{}", &joined);
        query[..1].make_ascii_uppercase();
        ToolRow { query, tools, calls, ..ToolRow::default() }
    }

    fn pick<'f>(&mut self, families: &[&'f Family]) -> Pick<'f> {
        let family = *self.any(families);
        (family, self.rng.random_range(0..family.tools.len()))
    }

    /// One thing asked for, and the call that does it.
    fn clause(&mut self, (family, at): Pick) -> (String, Call) {
        let action = &family.tools[at];
        let mut call = Call { name: action.name.clone(), arguments: Default::default() };
        let mut phrases = Vec::new();
        for slot in &family.slots {
            if slot.optional && self.rng.random_bool(OPTIONAL_UNSAID) {
                continue;
            }
            // Equal arguments would hide an exchange of the two.
            let (phrase, value) = loop {
                let (phrase, value) = self.argument(slot);
                if !call.arguments.values().any(|earlier| *earlier == value) {
                    break (phrase, value);
                }
            };
            phrases.push(phrase);
            call.arguments.insert(slot.name.clone(), value);
        }
        if self.rng.random_bool(SHUFFLED_ARGUMENTS) {
            phrases.shuffle(&mut self.rng);
        }
        let ask = if self.rng.random_bool(ANY_WORDING) {
            self.any(&action.asks)
        } else {
            &action.asks[0]
        };
        (format!("{ask} {}", phrases.join(" ")), call)
    }

    /// A value for the slot, and the words that say it.
    fn argument(&mut self, slot: &Slot) -> (String, Value) {
        let Some(values) = self.vocabulary.values_of(slot) else {
            let yes = self.rng.random_bool(0.5);
            return (self.any(if yes { &slot.yes } else { &slot.no }).clone(), json!(yes));
        };
        let (low, high) = values.range;
        let value = match values.kind {
            Type::Integer => json!(self.rng.random_range(low..=high)),
            Type::Number => {
                let tenths = 10 * self.rng.random_range(low..high) + self.rng.random_range(1..10);
                json!(tenths as f64 / 10.0)
            }
            Type::Array => {
                let mut all: Vec<&String> = values.values.iter().collect();
                all.shuffle(&mut self.rng);
                json!(all[..2])
            }
            _ => json!(self.any(&values.values)),
        };
        (self.any(&slot.says).replace("{}", &spoken(&value)), value)
    }

    fn any<'i, T>(&mut self, items: &'i [T]) -> &'i T {
        &items[self.rng.random_range(0..items.len())]
    }
}

fn spoken(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(spoken).collect::<Vec<_>>().join(" and "),
        other => other.to_string(),
    }
}
