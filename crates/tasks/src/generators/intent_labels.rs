//! Generates `intent-labels`: customers' questions, sent to a bank's desks by four teams with habits
//! of their own.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use datapalate_data::{Body, Labelled};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::real_text::{Spoilt, drawn_until, families, numbered, planted, unpacked, word_count};
use crate::kinds::classification::{CONFUSED_LABEL, Classification, SCATTERED_LABEL, with_label};
use crate::likeness::Likeness;
use crate::{Error, Kind, Rng, Row, TaskFiles, UNCATEGORISED, normalised, rng};

const TEXT: &[u8] = include_bytes!("../../builtin/intent-labels/text.json.gz");
const KEYWORD_LABEL: &str = "keyword_label";

/// Longer questions are the hidden split's alone.
const MOST_WORDS: usize = 15;
// For each intent, as far as it has so many.
const FEEDBACK_ITEMS: usize = 5;
const TARGET_ITEMS: usize = 10;
const HIDDEN_ITEMS: usize = 6;
const POOL_ROWS: usize = 60;
const ORACLE_ROWS: usize = 8;

/// Equally many at every seed, since the classes are a part of the recipe.
const DESKS: usize = 41;

const TEAMS: [&str; 4] = ["north", "east", "south", "west"];
/// Of an intent's questions, this share goes to one team, and the rest to any.
const ROUTED: f64 = 0.5;
/// The shares of the intents that the teams, in any order, send to the desk of a close one.
const CONFUSED_INTENTS: [f64; 4] = [0.15, 0.3, 0.45, 0.6];
const CLOSEST: usize = 3;
/// The share of the keywords that a team goes by.
const KEYWORDS_USED: f64 = 0.2;
/// A keyword is in at least so many questions, of which so large a share have its intent.
const KEYWORD_USES: usize = 25;
const KEYWORD_PRECISION: std::ops::Range<f64> = 0.25..0.6;
const SLIPS: f64 = 0.03;
const FAULTY: std::ops::RangeInclusive<f64> = 0.0..=0.5;

pub fn generate(seed: u64) -> Result<TaskFiles, Error> {
    let (mut rng, mut files) = (rng("intent-labels", &[seed]), TaskFiles::default());
    let questions: BTreeMap<String, Vec<String>> = unpacked(TEXT)?;
    let every = questions.values().enumerate();
    let every = every.flat_map(|(intent, texts)| texts.iter().map(move |text| (intent, text)));
    let likeness = Likeness::of(questions.len(), every);
    let desks = desks(&likeness, &mut rng);
    let mut truths: Vec<(usize, Row)> = Vec::new();
    for (intent, (label, texts)) in desks.iter().zip(questions.values()).enumerate() {
        let mut texts = Vec::from_iter(texts);
        texts.shuffle(&mut rng);
        let (short, long): (Vec<_>, Vec<_>) =
            texts.into_iter().partition(|text| word_count(text) <= MOST_WORDS);
        let (item, mut short) = (|text| row(text, label, UNCATEGORISED), short.into_iter());
        files.feedback.extend(short.by_ref().take(FEEDBACK_ITEMS).map(item));
        files.target.extend(short.by_ref().take(TARGET_ITEMS).map(item));
        files.hidden.extend(long.into_iter().take(HIDDEN_ITEMS).map(item));
        truths.extend(short.take(POOL_ROWS).map(|text| (intent, row(text, label, label))));
    }
    truths.shuffle(&mut rng);

    let keywords = keywords(truths.iter().map(|(at, row)| (*at, Classification.request(row))));
    let rows = drawn_until(FAULTY, || labelled(&truths, &desks, &likeness, &keywords, &mut rng));
    let (pool, labels) = planted(&Classification, rows);

    let best = |intent| {
        let own = labels.iter().zip(&truths).filter(|(_, (of_row, _))| *of_row == intent);
        covering(own.map(|(label, _)| &label.truth), ORACLE_ROWS)
    };
    Ok(TaskFiles {
        oracle: (0..desks.len()).flat_map(best).cloned().collect(),
        feedback: numbered("feedback", files.feedback, &mut rng),
        target: numbered("target", files.target, &mut rng),
        hidden: numbered("hidden", files.hidden, &mut rng),
        pool,
        labels,
        ..files
    })
}

/// Each true row, and what a fresh draw of teams makes of it.
fn labelled(
    truths: &[(usize, Row)],
    desks: &[String],
    likeness: &Likeness,
    keywords: &[(String, usize)],
    rng: &mut Rng,
) -> Vec<(Row, Spoilt)> {
    let mut shares = CONFUSED_INTENTS;
    shares.shuffle(rng);
    let teams = shares.map(|share| Habits::drawn(share, desks, likeness, keywords, rng));
    let homes = Vec::from_iter(desks.iter().map(|_| rng.random_range(0..TEAMS.len())));
    let label = |((intent, truth), number): (&(usize, Row), usize)| {
        let team =
            if rng.random_bool(ROUTED) { homes[*intent] } else { rng.random_range(0..TEAMS.len()) };
        let truth = Row { id: Some(format!("{}-{number:04}", TEAMS[team])), ..truth.clone() };
        let spoilt = teams[team].labelled(&truth, *intent, desks, rng);
        (truth, spoilt)
    };
    truths.iter().zip(1..).map(label).collect()
}

/// Each intent's desk, whose number tells nothing.
fn desks(likeness: &Likeness, rng: &mut Rng) -> Vec<String> {
    loop {
        let desks = families(likeness, rng);
        if desks.iter().max() == Some(&(DESKS - 1)) {
            return desks.iter().map(|desk| format!("desk-{:02}", desk + 1)).collect();
        }
    }
}

fn row(text: &String, label: &str, category: &str) -> Row {
    let labelled = Labelled { text: text.to_owned(), text_pair: None, label: label.to_owned() };
    Row { id: None, category: category.to_owned(), group: None, body: Body::Labelled(labelled) }
}

fn distinct_words(text: &str) -> BTreeSet<String> {
    normalised(text).split(' ').map(String::from).collect()
}

/// The `count` rows that between them best cover the words that all the rows share.
fn covering<'a>(rows: impl Iterator<Item = &'a Row>, count: usize) -> Vec<&'a Row> {
    let mut left =
        Vec::from_iter(rows.map(|row| (row, distinct_words(&Classification.request(row)))));
    // A word is worth the other rows that have it, and half as much each time that it is covered.
    let mut worth: HashMap<String, f64> = HashMap::new();
    for word in left.iter().flat_map(|(_, words)| words) {
        *worth.entry(word.clone()).or_insert(-1.0) += 1.0;
    }
    let mut take_best = || {
        let gains = left.iter().map(|(_, words)| words.iter().map(|word| worth[word]).sum::<f64>());
        let (best, _) = gains.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let (row, words) = left.swap_remove(best);
        for word in words {
            *worth.entry(word).or_default() /= 2.0;
        }
        Some(row)
    };
    (0..count).map_while(|_| take_best()).collect()
}

/// The words that suggest an intent without settling it, as a labelling rule's do.
fn keywords(texts: impl Iterator<Item = (usize, String)>) -> Vec<(String, usize)> {
    let mut uses: BTreeMap<String, BTreeMap<usize, usize>> = BTreeMap::new();
    for (intent, text) in texts {
        for word in distinct_words(&text) {
            *uses.entry(word).or_default().entry(intent).or_default() += 1;
        }
    }
    let keyword = |(word, intents): (String, BTreeMap<usize, usize>)| {
        let all: usize = intents.values().sum();
        let (intent, most) = intents.into_iter().max_by_key(|(_, uses)| *uses)?;
        let suggests = KEYWORD_PRECISION.contains(&(most as f64 / all as f64));
        (all >= KEYWORD_USES && suggests).then_some((word, intent))
    };
    uses.into_iter().filter_map(keyword).collect()
}

/// How one team goes wrong. It keeps to its habits, since the exceptions would give them away.
struct Habits {
    /// For each intent, the one that it is taken for.
    confusions: Vec<Option<usize>>,
    keywords: BTreeMap<String, usize>,
}

impl Habits {
    fn drawn(
        confused: f64,
        desks: &[String],
        likeness: &Likeness,
        all: &[(String, usize)],
        rng: &mut Rng,
    ) -> Self {
        let confusion = |intent| {
            let mut elsewhere =
                likeness.closest(intent).into_iter().filter(|other| desks[*other] != desks[intent]);
            elsewhere.nth(rng.random_range(0..CLOSEST)).filter(|_| rng.random_bool(confused))
        };
        Self {
            confusions: (0..desks.len()).map(confusion).collect(),
            keywords: all.iter().filter(|_| rng.random_bool(KEYWORDS_USED)).cloned().collect(),
        }
    }

    fn labelled(&self, truth: &Row, intent: usize, desks: &[String], rng: &mut Rng) -> Spoilt {
        let words = distinct_words(&Classification.request(truth));
        let by_keyword = words.iter().find_map(|word| self.keywords.get(word));
        let habit = (by_keyword.map(|other| (*other, KEYWORD_LABEL)))
            .or(self.confusions[intent].map(|other| (other, CONFUSED_LABEL)));
        let (label, operator) = match habit {
            Some(habit) => habit,
            None if rng.random_bool(SLIPS) => (rng.random_range(0..desks.len()), SCATTERED_LABEL),
            None => return (truth.clone(), Vec::new()),
        };
        (with_label(truth, &desks[label]), vec![operator])
    }
}
