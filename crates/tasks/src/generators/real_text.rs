//! What the generators share whose text people wrote.

use std::collections::{BTreeSet, HashMap};
use std::io::BufReader;

use flate2::read::GzDecoder;
use rand::seq::SliceRandom;
use serde::de::DeserializeOwned;

use crate::{Error, Kind, Label, Rng, Row, normalised};

/// A row as its source has it, and the operators that made it so.
pub type Spoilt = (Row, Vec<&'static str>);

/// Reads a file that `builtin/cut_text.py` wrote.
pub fn unpacked<T: DeserializeOwned>(packed: &[u8]) -> Result<T, Error> {
    serde_json::from_reader(BufReader::new(GzDecoder::new(packed)))
        .map_err(|error| Error::Input(format!("a built-in task's text: {error}")))
}

pub fn word_count(text: &str) -> usize {
    text.split(' ').count()
}

/// Numbered once shuffled, so that neither an id nor a place says what a row is.
pub fn numbered(name: &str, mut rows: Vec<Row>, rng: &mut Rng) -> Vec<Row> {
    rows.shuffle(rng);
    let number = |(row, number)| Row { id: Some(format!("{name}-{number:04}")), ..row };
    rows.into_iter().zip(1..).map(number).collect()
}

/// A pool and its labels, from each true row and what its source makes of it. Faults past half of
/// the pool are not made.
pub fn planted(kind: &dyn Kind, rows: Vec<(Row, Spoilt)>) -> (Vec<Row>, Vec<Label>) {
    let mut room = rows.len() / 2;
    let plant = |(truth, (row, operators)): (Row, Spoilt)| {
        if room == 0 || kind.is_right(&row, &truth) {
            return (truth.clone(), Label { operators: Vec::new(), truth });
        }
        room -= 1;
        let operators = BTreeSet::from_iter(operators).into_iter().map(String::from).collect();
        (row, Label { operators, truth })
    };
    rows.into_iter().map(plant).unzip()
}

pub fn distinct_words(text: &str) -> BTreeSet<String> {
    normalised(text).split(' ').map(String::from).collect()
}

/// The `count` rows that between them best cover the words that all the rows share.
pub fn covering<'a>(
    kind: &dyn Kind,
    rows: impl Iterator<Item = &'a Row>,
    count: usize,
) -> Vec<&'a Row> {
    let mut left = Vec::from_iter(rows.map(|row| (row, distinct_words(&kind.request(row)))));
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
