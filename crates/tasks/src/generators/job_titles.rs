//! Generates `job-titles`: families of close occupations, each with many names, of which the pool
//! pairs a few.

use std::collections::BTreeMap;

use datapalate_data::{Body, Retrieval as Triplet};
use itertools::Itertools;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use serde::Deserialize;

use super::real_text::{families, numbered, planted, unpacked};
use crate::kinds::retrieval::{Retrieval, Search, document};
use crate::likeness::Likeness;
use crate::{Error, Rng, Row, TaskFiles, UNCATEGORISED, rng};

const TEXT: &[u8] = include_bytes!("../../builtin/job-titles/text.json.gz");
const LOOK_ALIKE_POSITIVE: &str = "look_alike_positive";

/// The taxonomy is so many neighbourhoods of so many close occupations.
const NEIGHBOURHOODS: usize = 18;
const NEIGHBOURS: usize = 10;
// Of each occupation's names.
const FEEDBACK_ITEMS: usize = 1;
const TARGET_ITEMS: usize = 3;
const CORPUS_NAMES: std::ops::RangeInclusive<usize> = 6..=8;
const HIDDEN_OCCUPATIONS: usize = 150;
const HIDDEN_NAMES: usize = 5;

/// The share of the names that are the expert's queries.
const ORACLE_QUERIES: f64 = 0.4;
const ORACLE_NEGATIVES: usize = 4;

/// The share of the families whose names are all paired with those of the closest other one.
const MERGED: f64 = 0.25;
/// The share of the other names that are paired by their words alone.
const MATCHED_BY_WORDS: f64 = 0.3;

#[derive(Deserialize)]
struct Occupation {
    /// From the European taxonomy, ESCO.
    names: Vec<String>,
    /// From the American one, O*NET.
    titles: Vec<String>,
}

pub fn generate(seed: u64) -> Result<TaskFiles, Error> {
    let (mut rng, mut files) = (rng("job-titles", &[seed]), TaskFiles::default());
    let mut all: Vec<Occupation> = unpacked(TEXT)?;
    all.shuffle(&mut rng);
    all.iter_mut().for_each(|occupation| occupation.names.shuffle(&mut rng));
    let chosen = neighbourhoods(&all);

    let mut joined: BTreeMap<usize, Vec<&Occupation>> = BTreeMap::new();
    let family_of = families(&likeness(chosen.iter().map(|at| &*all[*at].names)), &mut rng);
    for (family, at) in family_of.into_iter().zip(&chosen) {
        joined.entry(family).or_default().push(&all[*at]);
    }

    let mut listed = Vec::new();
    for occupations in joined.values() {
        let (mut feedback, mut target, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for occupation in occupations {
            let mut own = occupation.names.iter().cloned();
            feedback.extend(own.by_ref().take(FEEDBACK_ITEMS));
            target.extend(own.by_ref().take(TARGET_ITEMS));
            names.extend(own.take(*CORPUS_NAMES.end()));
        }
        names.shuffle(&mut rng);
        let mut items =
            searches("esco", &[&*feedback, &target].concat(), &names, &mut files.documents);
        files.target.extend(items.split_off(feedback.len()));
        files.feedback.extend(items);
        listed.push(names);
    }
    let others = all.iter().enumerate().filter(|(at, _)| !chosen.contains(at)).map(|(_, it)| it);
    for other in others.filter(|it| !it.titles.is_empty()).take(HIDDEN_OCCUPATIONS) {
        let names = &other.names[..other.names.len().min(HIDDEN_NAMES)];
        files.hidden.extend(searches("onet", &other.titles, names, &mut files.documents));
    }

    let taxonomy = Taxonomy::of(&listed);
    let truths = numbered("pool", taxonomy.pairs(), &mut rng);
    let merged = Vec::from_iter(listed.iter().map(|_| rng.random_bool(MERGED)));
    let link = |truth: Row| {
        let spoilt = (taxonomy.linked(&truth, &merged, &mut rng), vec![LOOK_ALIKE_POSITIVE]);
        (truth, spoilt)
    };
    let (mut pool, labels) = planted(&Retrieval, truths.into_iter().map(link).collect());
    for row in &mut pool {
        if let Body::Retrieval(pair) = &mut row.body {
            pair.other_positives.clear();
        }
    }
    let names = taxonomy
        .names
        .iter()
        .map(|(_, name)| document(String::new(), UNCATEGORISED, (*name).clone()));
    Ok(TaskFiles {
        corpus: numbered("doc", names.collect(), &mut rng),
        oracle: taxonomy.oracle(),
        feedback: numbered("feedback", files.feedback, &mut rng),
        target: numbered("target", files.target, &mut rng),
        hidden: numbered("hidden", files.hidden, &mut rng),
        pool,
        labels,
        ..files
    })
}

fn likeness<'a>(occupations: impl ExactSizeIterator<Item = &'a [String]>) -> Likeness {
    let count = occupations.len();
    let names = |(at, names): (usize, &'a [String])| names.iter().map(move |name| (at, name));
    Likeness::of(count, occupations.enumerate().flat_map(names))
}

/// The places of the earliest occupations that have names enough, each with its closest.
fn neighbourhoods(all: &[Occupation]) -> Vec<usize> {
    let (likeness, mut chosen) = (likeness(all.iter().map(|it| &*it.names)), Vec::new());
    for _ in 0..NEIGHBOURHOODS {
        let is_free = |at: &usize| {
            let needed = FEEDBACK_ITEMS + TARGET_ITEMS + CORPUS_NAMES.start();
            all[*at].names.len() >= needed && !chosen.contains(at)
        };
        let Some(centre) = (0..all.len()).find(is_free) else { break };
        let around = [centre].into_iter().chain(likeness.closest(centre));
        let neighbours = Vec::from_iter(around.filter(is_free).take(NEIGHBOURS));
        chosen.extend(neighbours);
    }
    chosen
}

/// An item for each query, to which all the names are answers. They are added to `documents`.
fn searches(set: &str, queries: &[String], names: &[String], documents: &mut Vec<Row>) -> Vec<Row> {
    let add = |name: &String| {
        let id = format!("d{}", documents.len() + 1);
        documents.push(document(id.clone(), set, name.clone()));
        (id, 1)
    };
    let answered = Search { qrels: names.iter().map(add).collect(), ..Search::default() };
    let item = |query: &String| {
        Search { query: query.clone(), ..answered.clone() }.into_row(
            None,
            set,
            names.first().cloned(),
        )
    };
    queries.iter().map(item).collect()
}

/// The corpus, with what agents do not know: which names are of one family.
struct Taxonomy<'a> {
    families: &'a [Vec<String>],
    /// Each with its family's place.
    names: Vec<(usize, &'a String)>,
    of_families: Likeness,
    of_names: Likeness,
}

impl<'a> Taxonomy<'a> {
    fn of(families: &'a [Vec<String>]) -> Self {
        let own = |(at, names): (usize, &'a Vec<String>)| names.iter().map(move |name| (at, name));
        let names = Vec::from_iter(families.iter().enumerate().flat_map(own));
        let of_names = Likeness::of(names.len(), names.iter().map(|(_, name)| name).enumerate());
        Self {
            families,
            names,
            of_families: likeness(families.iter().map(Vec::as_slice)),
            of_names,
        }
    }

    /// Each name is in one pair at most, so that pairs never add up to a family.
    fn pairs(&self) -> Vec<Row> {
        let pairs = |names: &'a Vec<String>| {
            names.chunks_exact(2).map(|pair| known(&pair[0], &pair[1], names, Vec::new()))
        };
        self.families.iter().flat_map(pairs).collect()
    }

    /// The names of other families with their places, those most like this one first.
    fn look_alikes(&self, name: usize) -> impl Iterator<Item = (usize, &'a String)> {
        let closest = self.of_names.closest(name).into_iter();
        let others = closest.filter(move |at| self.names[*at].0 != self.names[name].0);
        others.map(|at| (at, self.names[at].1))
    }

    /// The pair as a careless linker has it.
    fn linked(&self, truth: &Row, merged: &[bool], rng: &mut Rng) -> Row {
        let mut row = truth.clone();
        if let Body::Retrieval(pair) = &mut row.body
            && let Some(name) = self.names.iter().position(|(_, name)| **name == pair.query)
        {
            let wrong = match self.names[name].0 {
                own if merged[own] => self.families[self.of_families.closest(own)[0]].choose(rng),
                _ if rng.random_bool(MATCHED_BY_WORDS) => {
                    let alike = |(at, _): &(usize, _)| self.of_names.cosine(name, *at) > 0.0;
                    self.look_alikes(name).next().filter(alike).map(|(_, name)| name)
                }
                _ => None,
            };
            pair.positive = wrong.unwrap_or(&pair.positive).clone();
        }
        row
    }

    /// The places of a family's names, the most typical first.
    fn by_typicality(&self, family: usize) -> Vec<usize> {
        let own = (0..self.names.len()).filter(|at| self.names[*at].0 == family);
        let typicality = |a: &usize| own.clone().map(|b| self.of_names.cosine(*a, b)).sum::<f64>();
        let mut sorted = Vec::from_iter(own.clone());
        sorted.sort_by(|a, b| typicality(b).total_cmp(&typicality(a)));
        sorted
    }

    /// Each family's least typical names, from which there is most to learn, as queries. A family's
    /// most typical name stands for it as a positive and as a hard negative, so that no batch holds
    /// another right answer.
    fn oracle(&self) -> Vec<Row> {
        let sorted = Vec::from_iter((0..self.families.len()).map(|it| self.by_typicality(it)));
        let typical = |family: usize| self.names[sorted[family][0]].1;
        let row = |at: &usize| {
            let (family, query) = self.names[*at];
            let close = self.look_alikes(*at).map(|(other, _)| self.names[other].0).unique();
            let negatives = close.take(ORACLE_NEGATIVES).map(typical).cloned().collect();
            known(query, typical(family), &self.families[family], negatives)
        };
        let count = |names: &[usize]| (ORACLE_QUERIES * names.len() as f64).ceil() as usize;
        sorted.iter().flat_map(|names| names.iter().rev().take(count(names))).map(row).collect()
    }
}

/// A row that lists all of its query's answers.
fn known(query: &String, positive: &String, names: &[String], negatives: Vec<String>) -> Row {
    let others = names.iter().filter(|name| ![query, positive].contains(name));
    let triplet = Triplet {
        query: query.clone(),
        positive: positive.clone(),
        other_positives: others.cloned().collect(),
        negatives,
    };
    Row {
        id: None,
        category: UNCATEGORISED.to_owned(),
        group: None,
        body: Body::Retrieval(triplet),
    }
}
