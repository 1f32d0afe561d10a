//! What the generators share whose text people wrote.

use std::collections::BTreeSet;
use std::io::BufReader;
use std::ops::RangeInclusive;

use flate2::read::GzDecoder;
use rand::RngExt;
use rand::seq::SliceRandom;
use serde::de::DeserializeOwned;

use crate::likeness::Likeness;
use crate::{Error, Kind, Label, Rng, Row};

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

/// The first draw whose share of faulty rows is in the range. Unlike a cut, it leaves every habit whole.
pub fn drawn_until(
    faulty: RangeInclusive<f64>,
    mut draw: impl FnMut() -> Vec<(Row, Spoilt)>,
) -> Vec<(Row, Spoilt)> {
    loop {
        let rows = draw();
        let count = rows.iter().filter(|(truth, (row, _))| row != truth).count();
        if faulty.contains(&(count as f64 / rows.len() as f64)) {
            return rows;
        }
    }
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

/// Joins close documents at random, and gives each one's family, from 0. The families are new at
/// each seed, so a memory of the public labels does not say what belongs together.
pub fn families(likeness: &Likeness, rng: &mut Rng) -> Vec<usize> {
    const CLOSEST: usize = 3;
    const JOINED: f64 = 0.5;
    let mut order = Vec::from_iter(0..likeness.count());
    order.shuffle(rng);
    let (mut families, mut count) = (vec![None; order.len()], 0);
    for first in order {
        if families[first].is_none() {
            let close = likeness.closest(first).into_iter().take(CLOSEST);
            for member in close.filter(|_| rng.random_bool(JOINED)).chain([first]) {
                families[member].get_or_insert(count);
            }
            count += 1;
        }
    }
    families.into_iter().flatten().collect()
}
