//! Generates `hard-negatives`: questions about invented things, and a corpus that answers each of
//! them many times over, though the pool labels only one answer.

mod vocabulary;

use datapalate_data::{Body, Retrieval as Triplet};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use self::vocabulary::{Domain, Fact, Values, Words};
use crate::kinds::retrieval::{Search, document};
use crate::{Error, Rng, Row, TaskFiles, rng};

/// How many things each source of the pool is about. The seed deals these to the domains.
const POOL_THINGS: [usize; 4] = [75, 50, 30, 20];
// For each domain. Every thing has four facts, and so four queries.
const FEEDBACK_THINGS: usize = 10;
const TARGET_THINGS: usize = 20;
const HIDDEN_THINGS: usize = 20;

/// For each query of the pool, beside all its answers. Few, so that most near documents are answers.
const CORPUS_MISSES: usize = 1;
// For each evaluation query. Here every answer is judged.
const JUDGED_ANSWERS: usize = 2;
const EVALUATION_MISSES: usize = 4;

pub fn generate(seed: u64) -> Result<TaskFiles, Error> {
    let words = vocabulary::words()?;
    let mut writer = Writer { words: &words, rng: rng("hard-negatives", &[seed]) };
    let (mut files, mut known, mut sizes) = (TaskFiles::default(), Vec::new(), POOL_THINGS);
    sizes.shuffle(&mut writer.rng);

    let domains = vocabulary::domains("domains")?;
    for (domain, size) in domains.iter().zip(sizes) {
        // With the same noun, a query of the pool could be a near copy of an evaluation query.
        let (mut names, mut nouns) =
            (writer.shuffled(&words.names), writer.shuffled(&domain.nouns));
        let held_out = nouns.split_off(nouns.len() / 2);
        let things = writer.things(domain, &mut names, &held_out, FEEDBACK_THINGS + TARGET_THINGS);
        let trained = writer.things(domain, &mut names, &nouns, size);
        known.extend(trained.iter().flat_map(|thing| writer.oracle_rows(domain, thing)));
        let mut items = writer.set(domain, &things, &mut files.documents);
        files.target.extend(items.split_off(FEEDBACK_THINGS * domain.facts.len()));
        files.feedback.extend(items);
    }
    for domain in vocabulary::domains("hidden")? {
        let mut names = writer.shuffled(&words.names);
        let things = writer.things(&domain, &mut names, &domain.nouns, HIDDEN_THINGS);
        files.hidden.extend(writer.set(&domain, &things, &mut files.documents));
    }

    // Numbered once shuffled, so that neither an id nor a place says what a text is.
    let mut texts = Vec::new();
    known.shuffle(&mut writer.rng);
    for ((source, all), number) in known.into_iter().zip(1..) {
        let documents =
            [&all.positive].into_iter().chain(&all.other_positives).chain(&all.negatives);
        texts.extend(documents.map(|text| (source, text.clone())));
        let pair = Triplet { other_positives: Vec::new(), negatives: Vec::new(), ..all.clone() };
        let row = |triplet| Row {
            id: Some(format!("pool-{number:04}")),
            category: source.to_owned(),
            group: None,
            body: Body::Retrieval(triplet),
        };
        files.pool.push(row(pair));
        files.oracle.push(row(all));
    }
    texts.shuffle(&mut writer.rng);
    let numbered = |((source, text), number)| document(format!("doc-{number:04}"), source, text);
    files.corpus = texts.into_iter().zip(1..).map(numbered).collect();
    Ok(files)
}

struct Writer<'a> {
    words: &'a Words,
    rng: Rng,
}

/// One question, and all that is written about it.
struct Topic {
    query: String,
    echoes: Vec<String>,
    answers: Vec<String>,
    misses: Vec<String>,
}

impl Writer<'_> {
    fn shuffled(&mut self, words: &[String]) -> Vec<String> {
        let mut words = words.to_vec();
        words.shuffle(&mut self.rng);
        words
    }

    /// Each uses up one of the names.
    fn things(
        &mut self,
        domain: &Domain,
        names: &mut Vec<String>,
        nouns: &[String],
        count: usize,
    ) -> Vec<String> {
        let thing = |name| format!("{} {name} {}", domain.article, self.any(nouns));
        names.drain(..count).map(thing).map(|thing| thing.trim().to_owned()).collect()
    }

    /// The labelled answers are all in the first wording of either sort, as if from one reference
    /// work. So the false negatives have wordings of their own, which a model can learn to shun.
    fn oracle_rows<'d>(&mut self, domain: &'d Domain, thing: &str) -> Vec<(&'d str, Triplet)> {
        let row = |fact| {
            let Topic { query, mut echoes, mut answers, misses } =
                self.topic(fact, thing, CORPUS_MISSES);
            let positive =
                if self.rng.random_bool(0.5) { echoes.remove(0) } else { answers.remove(0) };
            let other_positives = [echoes, answers].concat();
            (&*domain.name, Triplet { query, positive, other_positives, negatives: misses })
        };
        domain.facts.iter().map(row).collect()
    }

    /// An evaluation set's queries, thing by thing. Its documents are added to `documents`.
    fn set(&mut self, domain: &Domain, things: &[String], documents: &mut Vec<Row>) -> Vec<Row> {
        let (set, mut items) = (&domain.name, Vec::new());
        for thing in things {
            for fact in &domain.facts {
                let Topic { query, echoes, answers, misses } =
                    self.topic(fact, thing, EVALUATION_MISSES);
                let mut add = |text: &String| {
                    let id = format!("d{}", documents.len() + 1);
                    documents.push(document(id.clone(), set, text.clone()));
                    id
                };
                let all = [echoes, answers].concat();
                let judged = all.sample(&mut self.rng, JUDGED_ANSWERS);
                let qrels = judged.map(|text| (add(text), 1)).collect();
                misses.iter().for_each(|text| drop(add(text)));
                let id = format!("{set}-{:03}", items.len() + 1);
                let search = Search { query, qrels, excluded: Vec::new() };
                items.push(search.into_row(Some(id), set, Some(thing.clone())));
            }
        }
        items
    }

    fn topic(&mut self, fact: &Fact, thing: &str, misses: usize) -> Topic {
        let sentence = |form: &String, value: &str| {
            let mut text = form.replace("{it}", thing).replace("{}", value);
            text[..1].make_ascii_uppercase();
            text
        };
        let truth = self.value(fact.values);
        let stated = |forms: &[String]| forms.iter().map(|form| sentence(form, &truth)).collect();
        let forms: Vec<&String> = fact.misses.sample(&mut self.rng, misses).collect();
        let miss = |form| {
            // With the true value, a sentence might answer after all, or deny the answer.
            let other = std::iter::repeat_with(|| self.value(fact.values)).find(|v| *v != truth);
            sentence(form, &other.unwrap_or_default())
        };
        Topic {
            misses: forms.into_iter().map(miss).collect(),
            echoes: stated(&fact.echoes),
            answers: stated(&fact.answers),
            query: self.any(&fact.asks).replace("{it}", thing),
        }
    }

    fn value(&mut self, values: Values) -> String {
        let Words { first_names, last_names, cities, .. } = self.words;
        match values {
            Values::Year => self.rng.random_range(1900..=2015).to_string(),
            Values::Tens => self.rng.random_range(5..=40).to_string(),
            Values::Hundreds => (10 * self.rng.random_range(10..50)).to_string(),
            Values::Person => format!("{} {}", self.any(first_names), self.any(last_names)),
            Values::City => self.any(cities).clone(),
        }
    }

    fn any<'i>(&mut self, items: &'i [String]) -> &'i String {
        &items[self.rng.random_range(0..items.len())]
    }
}
