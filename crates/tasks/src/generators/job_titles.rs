//! Generates `job-titles`: a taxonomy of close occupations, each with many names, of which the pool
//! pairs a few.

use datapalate_data::{Body, Retrieval as Triplet};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use serde::Deserialize;

use super::real_text::{numbered, planted, unpacked};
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
const ORACLE_ROWS: usize = 3;
const ORACLE_NEGATIVES: usize = 4;
const HIDDEN_OCCUPATIONS: usize = 150;
const HIDDEN_NAMES: usize = 5;

/// The share of the occupations whose names are all paired with those of the closest other one.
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

    let mut listed = Vec::new();
    for occupation in chosen.iter().map(|at| &all[*at]) {
        let (asked, names) = occupation.names.split_at(FEEDBACK_ITEMS + TARGET_ITEMS);
        let names = &names[..names.len().min(*CORPUS_NAMES.end())];
        let mut items = searches("esco", asked, names, &mut files.documents);
        files.target.extend(items.split_off(FEEDBACK_ITEMS));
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

/// The corpus, with what agents do not know: which names are of one occupation.
struct Taxonomy<'a> {
    occupations: &'a [&'a [String]],
    /// Each with its occupation's place.
    names: Vec<(usize, &'a String)>,
    of_occupations: Likeness,
    of_names: Likeness,
}

impl<'a> Taxonomy<'a> {
    fn of(occupations: &'a [&'a [String]]) -> Self {
        let own = |(at, names): (usize, &&'a [String])| names.iter().map(move |name| (at, name));
        let names = Vec::from_iter(occupations.iter().enumerate().flat_map(own));
        let of_names = Likeness::of(names.len(), names.iter().map(|(_, name)| name).enumerate());
        Self { occupations, names, of_occupations: likeness(occupations.iter().copied()), of_names }
    }

    /// Each name is in one pair at most, so that pairs never add up to an occupation.
    fn pairs(&self) -> Vec<Row> {
        let pairs = |names: &&'a [String]| {
            names.chunks_exact(2).map(|pair| known(&pair[0], &pair[1], names, Vec::new()))
        };
        self.occupations.iter().flat_map(pairs).collect()
    }

    /// The names of other occupations with their places, those most like this one first.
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
                own if merged[own] => {
                    self.occupations[self.of_occupations.closest(own)[0]].choose(rng)
                }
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

    /// Each occupation's least typical names, from which there is most to learn, paired with its
    /// most typical ones, and with true hard negatives.
    fn oracle(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for (occupation, names) in self.occupations.iter().enumerate() {
            let own =
                Vec::from_iter((0..self.names.len()).filter(|at| self.names[*at].0 == occupation));
            let typicality =
                |a: &usize| own.iter().map(|b| self.of_names.cosine(*a, *b)).sum::<f64>();
            let mut queries = own.clone();
            queries.sort_by(|a, b| typicality(a).total_cmp(&typicality(b)));
            for (at, typical) in queries.iter().zip(queries.iter().rev()).take(ORACLE_ROWS) {
                let negatives = self.look_alikes(*at).take(ORACLE_NEGATIVES);
                let negatives = negatives.map(|(_, name)| name.clone()).collect();
                rows.push(known(self.names[*at].1, self.names[*typical].1, names, negatives));
            }
        }
        rows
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
