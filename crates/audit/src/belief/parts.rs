//! Answers that are lists of parts which recur, such as tags, facts, or the fields of a JSON object.
//!
//! Whether a field belongs in an answer is asked apart from which value it has. All its values' rows
//! teach the first, and values that mean nearly the same cannot confuse it.

use std::collections::{BTreeSet, HashMap, HashSet};

use datapalate_records::audit::Cause;
use datapalate_tasks::kinds::chat::with_reply;
use datapalate_tasks::{Kind, Row};

use super::list::{List, key};
use super::noise::Belief;
use super::question::Dense;
use super::{SURE, Scheme};
use crate::finding::{Finding, LIKELY, quoted};
use crate::groups::FOLDS;
use crate::wording::plain_words;

/// Of keys, and of values. Each takes a regression of its own.
const MOST_QUESTIONS: usize = 100;
/// A part's own words in the request count for more than other words do.
const WEIGHT_OF_ECHO: f32 = 2.0;
/// What a row can answer about a value, besides that it lacks the key.
const THIS_VALUE: usize = 1;
const OTHER_VALUE: usize = 2;

pub struct Parts {
    kind: &'static dyn Kind,
    /// Those that some answers have and others lack. A part without a value is its own key.
    keys: Vec<String>,
    /// The keys that have no value.
    tags: HashSet<String>,
    /// The parts with a value that recur.
    values: Vec<String>,
    /// How far through an answer each key tends to come.
    places: HashMap<String, f32>,
    /// What stands between two parts.
    joint: String,
}

/// What may be wrong about one key of an answer.
struct Fault<'a> {
    chance: f32,
    is_doubted: bool,
    key: &'a str,
    dropped: Option<&'a str>,
    added: Option<&'a str>,
}

/// Those of the names that recur, the commonest first, each with its count.
fn recurring<'a>(names: impl Iterator<Item = &'a str>) -> Vec<(usize, &'a str)> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    let counts = counts.into_iter().map(|(name, count)| (count, name));
    let counts = BTreeSet::from_iter(counts.filter(|(count, _)| *count >= FOLDS));
    counts.into_iter().rev().take(MOST_QUESTIONS).collect()
}

impl Parts {
    /// If half of all parts have a key that recurs.
    pub fn recurring(kind: &'static dyn Kind, rows: &[Row]) -> Option<Self> {
        let answers = Vec::from_iter(rows.iter().map(|row| kind.answer(row)));
        let lists = Vec::from_iter(answers.iter().map(|answer| List::of(answer)));
        let parts = || lists.iter().flat_map(|list| list.parts.iter().copied());
        let keys = recurring(parts().map(key));
        if 2 * keys.iter().map(|(count, _)| count).sum::<usize>() <= parts().count() {
            return None;
        }
        let mut places: HashMap<&str, (f32, f32)> = HashMap::new();
        // A key that comes twice in an answer has no one value.
        let mut twice = HashSet::new();
        for List { parts, .. } in &lists {
            let mut seen = HashSet::new();
            for (at, name) in parts.iter().map(|part| key(part)).enumerate() {
                let (count, sum) = places.entry(name).or_default();
                (*count, *sum) = (*count + 1.0, *sum + (at as f32 + 0.5) / parts.len() as f32);
                twice.extend((!seen.insert(name)).then_some(name));
            }
        }
        let keys = keys.into_iter().filter(|(count, _)| count + FOLDS <= rows.len());
        let values = parts().filter(|part| key(part) != *part && !twice.contains(key(part)));
        Some(Self {
            kind,
            keys: keys.map(|(_, key)| key.into()).collect(),
            tags: parts().filter(|part| key(part) == *part).map(String::from).collect(),
            values: recurring(values).into_iter().map(|(_, part)| part.into()).collect(),
            places: places
                .into_iter()
                .map(|(key, (count, sum))| (key.into(), sum / count))
                .collect(),
            joint: lists.iter().find_map(|list| list.joint).unwrap_or(", ").into(),
        })
        .filter(|parts| !parts.classes().is_empty())
    }

    /// For each question, which words and pairs of words of its key's parts each request has.
    pub fn echoes(&self, requests: &[String]) -> Vec<Dense> {
        let terms = |text: &str| {
            let words = plain_words(text);
            let pairs = Vec::from_iter(words.windows(2).map(|pair| pair.join(" ")));
            [words, pairs].concat()
        };
        let of_question = |name: &String| {
            let all = self.values.iter().filter(|part| key(part) == name).chain([name]);
            BTreeSet::from_iter(all.flat_map(|part| terms(&spaced(part))))
        };
        let own = Vec::from_iter(self.keys.iter().chain(&self.values).map(of_question));
        let mut values = vec![Vec::new(); own.len()];
        for request in requests {
            let has = HashSet::<String>::from_iter(terms(request));
            for (values, terms) in values.iter_mut().zip(&own) {
                values.extend(
                    terms.iter().map(|term| WEIGHT_OF_ECHO * f32::from(has.contains(term))),
                );
            }
        }
        values.into_iter().zip(own).map(|(values, terms)| Dense::new(values, terms.len())).collect()
    }

    fn faults<'a>(&'a self, parts: &[&'a str], beliefs: &[Option<Belief>]) -> Vec<Fault<'a>> {
        let beliefs = beliefs.iter().map(|belief| belief.filter(|it| it.is_checked));
        let judged = self.keys.iter().chain(&self.values).zip(beliefs).enumerate();
        let judged = judged.filter_map(|(at, (name, belief))| Some((at, name.as_str(), belief?)));
        let (keys, values): (Vec<_>, Vec<_>) = judged.partition(|(at, ..)| *at < self.keys.len());
        // The value that a key should have instead, if one stands out.
        let best = |name: &str| {
            let others = values.iter().filter(|it| key(it.1) == name && it.2.given != THIS_VALUE);
            let chances = others.map(|(_, part, belief)| (belief.chance_of(THIS_VALUE), *part));
            let all: f32 = chances.clone().map(|(chance, _)| chance).sum();
            chances.into_iter().find(|(chance, _)| *chance > SURE * all)
        };
        let of_keys = keys.iter().map(|&(_, name, Belief { wrong, is_doubted, .. })| {
            let dropped = parts.iter().copied().find(|part| key(part) == name);
            let added =
                if self.tags.contains(name) { Some(name) } else { best(name).map(|it| it.1) };
            let added = added.filter(|_| dropped.is_none());
            Fault { chance: wrong, is_doubted, key: name, dropped, added }
        });
        let own = values.iter().filter(|(.., belief)| belief.given == THIS_VALUE);
        let of_values = own.filter_map(|(_, part, belief)| {
            let (chance, other) = best(key(part))?;
            let chance = chance.min(belief.chance_of(OTHER_VALUE));
            let (dropped, added) = (Some(*part), Some(other));
            Some(Fault { chance, is_doubted: belief.is_doubted, key: key(part), dropped, added })
        });
        of_keys.chain(of_values).collect()
    }

    fn mended(&self, answer: &str, dropped: &[&str], added: &[&str]) -> Option<String> {
        let List { opening, mut parts, joint, closing } = List::of(answer);
        parts.retain(|part| dropped.iter().all(|gone| key(gone) != key(part)));
        let place = |part: &str| self.places.get(key(part));
        for part in added {
            let later = parts.iter().position(|other| place(other) > place(part));
            parts.insert(later.unwrap_or(parts.len()), part);
        }
        let new = [opening, &parts.join(joint.unwrap_or(&self.joint)), closing].concat();
        (!parts.is_empty() && new != answer).then_some(new)
    }
}

/// With a space in each `camelCase`.
fn spaced(name: &str) -> String {
    let before = std::iter::once(' ').chain(name.chars());
    let pair = |(before, sign): (char, char)| {
        (before.is_lowercase() && sign.is_uppercase()).then_some(' ').into_iter().chain([sign])
    };
    before.zip(name.chars()).flat_map(pair).collect()
}

impl Scheme for Parts {
    fn classes(&self) -> Vec<usize> {
        [vec![2; self.keys.len()], vec![3; self.values.len()]].concat()
    }

    fn answers(&self, row: &Row) -> Vec<usize> {
        let answer = self.kind.answer(row);
        let parts =
            HashMap::<_, _>::from_iter(List::of(&answer).parts.into_iter().map(|it| (key(it), it)));
        let of_value = |value: &String| {
            parts
                .get(key(value))
                .map_or(0, |own| if own == value { THIS_VALUE } else { OTHER_VALUE })
        };
        let keys = self.keys.iter().map(|name| usize::from(parts.contains_key(name.as_str())));
        keys.chain(self.values.iter().map(of_value)).collect()
    }

    fn explain(&self, row: &Row, beliefs: &[Option<Belief>], finding: &mut Finding) {
        let answer = self.kind.answer(row);
        let mut faults = self.faults(&List::of(&answer).parts, beliefs);
        faults.sort_by(|a, b| b.chance.total_cmp(&a.chance));
        let mut seen = HashSet::new();
        faults.retain(|fault| seen.insert(fault.key));
        faults.iter().for_each(|fault| finding.raise(fault.chance));
        let is_named = |(rank, fault): &(usize, &Fault)| {
            fault.chance >= LIKELY || (*rank == 0 && fault.is_doubted)
        };
        let named = Vec::from_iter(faults.iter().enumerate().filter(is_named).map(|it| it.1));
        for Fault { key, dropped, added, .. } in &named {
            let (cause, text) = match (dropped.map(quoted), quoted(added.unwrap_or(key))) {
                (None, new) => (Cause::Missing, format!("supports, and the answer lacks, {new}")),
                (Some(old), _) if added.is_none() => {
                    (Cause::Unsupported, format!("does not support {old}"))
                }
                (Some(old), new) => (Cause::Unsupported, format!("supports {new}, and not {old}")),
            };
            finding.note(cause, format!("The request {text}."));
        }
        let dropped = Vec::from_iter(named.iter().filter_map(|fault| fault.dropped));
        let added = Vec::from_iter(named.iter().filter_map(|fault| fault.added));
        if let Some(mended) = self.mended(&answer, &dropped, &added).filter(|_| !named.is_empty()) {
            finding.suggestion = with_reply(row, &mended);
            finding.is_sure = named.iter().all(|fault| fault.dropped.or(fault.added).is_some());
        }
    }
}

#[cfg(test)]
mod tests {
    use datapalate_tasks::kinds::chat::Chat;

    use super::*;

    #[test]
    fn a_mended_answer_keeps_its_form() {
        let places = [("\"a\": 1", 0.1), ("\"b\": \"x, y\"", 0.5), ("\"c\": [1, 2]", 0.9)];
        let places = places.map(|(part, place)| (key(part).to_owned(), place)).into();
        let parts = Parts {
            kind: &Chat,
            keys: Vec::new(),
            tags: HashSet::new(),
            values: Vec::new(),
            places,
            joint: ", ".into(),
        };
        let mended = |answer, dropped: &[_], added: &[_]| parts.mended(answer, dropped, added);
        assert_eq!(
            mended("{\n  \"a\": 1,\n  \"c\": [1, 2]\n}", &["\"a\": 1"], &["\"b\": \"x, y\""])
                .unwrap(),
            "{\n  \"b\": \"x, y\",\n  \"c\": [1, 2]\n}"
        );
        assert_eq!(mended("{}", &[], &["\"a\": 1"]).unwrap(), "{\"a\": 1}");
        assert_eq!(mended("{\"a\": 2}", &["\"a\": 2"], &["\"a\": 1"]).unwrap(), "{\"a\": 1}");
        assert_eq!(mended("red; é(a; b)", &["red"], &["blue"]).unwrap(), "é(a; b); blue");
        assert_eq!(mended("a: x, y\nb: 1,000\nc: z", &["c: z"], &[]).unwrap(), "a: x, y\nb: 1,000");
        assert_eq!(mended("a: x, y, b: 1,000, c: z", &["a: x, y"], &[]).unwrap(), "b: 1,000, c: z");
        assert_eq!(mended("red", &["red"], &[]), None);
    }
}
