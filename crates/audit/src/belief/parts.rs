//! Answers that are lists of parts which recur, such as tags, facts, or the fields of a JSON object.

use std::collections::{HashMap, HashSet};

use datapalate_records::audit::Cause;
use datapalate_tasks::kinds::chat::with_reply;
use datapalate_tasks::{Kind, Row};

use super::Scheme;
use super::noise::Belief;
use super::question::Dense;
use crate::finding::{Finding, LIKELY, quoted};
use crate::groups::FOLDS;
use crate::wording::plain_words;

/// Each takes a regression of its own.
const MOST_PARTS: usize = 100;
/// A part's own words in the request count for more than other words do.
const WEIGHT_OF_ECHO: f32 = 2.0;

pub struct Parts {
    kind: &'static dyn Kind,
    names: Vec<String>,
    /// How far through an answer each tends to come.
    places: HashMap<String, f32>,
    /// What stands between two parts.
    joint: String,
}

/// An answer, taken apart.
struct List<'a> {
    opening: &'a str,
    parts: Vec<&'a str>,
    joint: Option<&'a str>,
    closing: &'a str,
}

impl<'a> List<'a> {
    /// Commas, semicolons and line breaks part it, unless they are in brackets or quotes.
    fn of(answer: &'a str) -> Self {
        let is_json = answer.starts_with(['{', '['])
            && serde_json::from_str::<serde_json::Value>(answer).is_ok();
        let inside =
            if is_json { &answer.trim_end()[1..answer.trim_end().len() - 1] } else { answer };
        let (mut depth, mut in_quotes, mut escaped) = (0usize, false, false);
        let parts_here = |sign: char| {
            in_quotes ^= sign == '"' && !escaped;
            escaped = sign == '\\' && !escaped;
            match sign {
                '(' | '[' | '{' if !in_quotes => depth += 1,
                ')' | ']' | '}' if !in_quotes => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0 && !in_quotes && [',', ';', '\n'].contains(&sign)
        };
        let parts =
            Vec::from_iter(inside.split(parts_here).map(str::trim).filter(|it| !it.is_empty()));
        let start = |part: &str| part.as_ptr().addr() - answer.as_ptr().addr();
        let end = |part: &str| start(part) + part.len();
        Self {
            opening: &answer[..start(parts.first().unwrap_or(&inside))],
            closing: &answer[end(parts.last().unwrap_or(&inside))..],
            joint: parts.get(1).map(|second| &answer[end(parts[0])..start(second)]),
            parts,
        }
    }
}

/// The name before a part's value, as in `"city": "Oslo"` or `area[riverside]`.
fn key(part: &str) -> Option<&str> {
    part.split_once([':', '[', '=']).map(|(key, _)| key)
}

impl Parts {
    /// If half of all parts are ones that recur.
    pub fn recurring(kind: &'static dyn Kind, rows: &[Row]) -> Option<Self> {
        let answers = Vec::from_iter(rows.iter().map(|row| kind.answer(row)));
        let lists = Vec::from_iter(answers.iter().map(|answer| List::of(answer)));
        let mut seen: HashMap<&str, (usize, f32)> = HashMap::new();
        for List { parts, .. } in &lists {
            for (at, part) in parts.iter().enumerate() {
                let (count, place) = seen.entry(part).or_default();
                (*count, *place) = (*count + 1, *place + (at as f32 + 0.5) / parts.len() as f32);
            }
        }
        let mut common = Vec::from_iter(seen.iter().map(|(part, (count, _))| (*count, *part)));
        common.sort_unstable_by(|a, b| b.cmp(a));
        let all: usize = common.iter().map(|(count, _)| count).sum();
        common.retain(|(count, _)| *count >= FOLDS);
        common.truncate(MOST_PARTS);
        (2 * common.iter().map(|(count, _)| count).sum::<usize>() > all).then(|| Self {
            kind,
            names: common.iter().map(|(_, part)| (*part).into()).collect(),
            places: seen.iter().map(|(part, (n, sum))| ((*part).into(), sum / *n as f32)).collect(),
            joint: lists.iter().find_map(|list| list.joint).unwrap_or(", ").into(),
        })
    }

    /// For each part, which of its words and pairs of words each request has.
    pub fn echoes(&self, requests: &[String]) -> Vec<Dense> {
        let terms = |text: &str| {
            let words = plain_words(text);
            let pairs = Vec::from_iter(words.windows(2).map(|pair| pair.join(" ")));
            [words, pairs].concat()
        };
        let own = Vec::from_iter(self.names.iter().map(|name| terms(&spaced(name))));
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

    fn mended(&self, answer: &str, dropped: &[&str], added: &[&str]) -> Option<String> {
        let List { opening, mut parts, joint, closing } = List::of(answer);
        parts.retain(|part| !dropped.contains(part));
        for part in added {
            if key(part).is_some() && parts.iter().any(|other| key(other) == key(part)) {
                continue;
            }
            let comes_later = |other: &&str| self.places.get(*other) > self.places.get(*part);
            parts.insert(parts.iter().position(comes_later).unwrap_or(parts.len()), part);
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
    fn classes(&self) -> usize {
        2
    }

    fn answers(&self, row: &Row) -> Vec<usize> {
        let answer = self.kind.answer(row);
        let parts = List::of(&answer).parts;
        self.names.iter().map(|name| usize::from(parts.contains(&name.as_str()))).collect()
    }

    fn explain(&self, row: &Row, beliefs: &[Option<Belief>], finding: &mut Finding) {
        let mut judged = Vec::from_iter(
            beliefs.iter().zip(&self.names).filter_map(|(b, name)| Some(((*b)?, name))),
        );
        judged.sort_by(|a, b| b.0.wrong.total_cmp(&a.0.wrong));
        let (mut dropped, mut added) = (Vec::new(), Vec::new());
        for (rank, (Belief { given, wrong, is_doubted, .. }, name)) in
            judged.into_iter().enumerate()
        {
            finding.raise(wrong);
            if wrong < LIKELY && !(rank == 0 && is_doubted) {
                continue;
            }
            let (cause, text, list) = match given {
                0 => (Cause::Missing, "supports, and the answer lacks,", &mut added),
                _ => (Cause::Unsupported, "does not support", &mut dropped),
            };
            finding.note(cause, format!("The request {text} {}.", quoted(name)));
            list.push(name.as_str());
        }
        let mended = self.mended(&self.kind.answer(row), &dropped, &added);
        if let Some(mended) = mended.filter(|_| !(dropped.is_empty() && added.is_empty())) {
            (finding.suggestion, finding.is_sure) = (with_reply(row, &mended), true);
        }
    }
}

#[cfg(test)]
mod tests {
    use datapalate_tasks::kinds::chat::Chat;

    use super::*;

    #[test]
    fn a_mended_answer_keeps_its_form_and_never_has_a_key_twice() {
        let places = [("\"a\": 1", 0.1), ("\"b\": \"x, y\"", 0.5), ("\"c\": [1, 2]", 0.9)];
        let places = places.map(|(part, place)| (part.to_owned(), place)).into();
        let parts = Parts { kind: &Chat, names: Vec::new(), places, joint: ", ".into() };
        let mended = |answer, dropped: &[_], added: &[_]| parts.mended(answer, dropped, added);
        assert_eq!(
            mended("{\n  \"a\": 1,\n  \"c\": [1, 2]\n}", &["\"a\": 1"], &["\"b\": \"x, y\""])
                .unwrap(),
            "{\n  \"b\": \"x, y\",\n  \"c\": [1, 2]\n}"
        );
        assert_eq!(mended("{}", &[], &["\"a\": 1"]).unwrap(), "{\"a\": 1}");
        assert_eq!(mended("{\"a\": 2}", &[], &["\"a\": 1"]), None);
        assert_eq!(mended("red; é(a; b)", &["red"], &["blue"]).unwrap(), "é(a; b); blue");
        assert_eq!(mended("red", &["red"], &[]), None);
    }
}
