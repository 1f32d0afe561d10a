//! For retrieval: negatives that answer their query, and positives that do not.

use std::collections::{HashMap, HashSet};

use datapalate_data::Retrieval;
use datapalate_records::Error;
use datapalate_records::audit::Cause;
use datapalate_tasks::kinds::retrieval::{positives, triplet, with_negatives};
use datapalate_tasks::{Row, normalised};

use super::{Hit, Sign, quantile, sigmoid};
use crate::Senses;
use crate::finding::{LIKELY, quoted};
use crate::groups::at_most;

/// A positive is set against those of so many other rows.
const RIVALS: usize = 64;

struct Vectors<'a>(HashMap<&'a String, Vec<f32>>);

impl<'a> Vectors<'a> {
    fn of(triplets: &[&'a Retrieval], senses: &dyn Senses) -> Result<Self, Error> {
        let all = triplets
            .iter()
            .flat_map(|it| [&it.query, &it.positive].into_iter().chain(&it.negatives));
        let mut seen = HashSet::new();
        let texts = Vec::from_iter(all.filter(|text| seen.insert(*text)));
        let vectors = senses.embed(&Vec::from_iter(texts.iter().copied().cloned()))?;
        Ok(Self(texts.into_iter().zip(vectors).collect()))
    }

    fn cosine(&self, a: &String, b: &String) -> f32 {
        self.0[a].iter().zip(&self.0[b]).map(|(a, b)| a * b).sum()
    }

    fn answer_chances(&self, triplets: &[&Retrieval]) -> Vec<Vec<f32>> {
        let pair = |query: &str, text: &str| (normalised(query), normalised(text));
        let known = triplets.iter().flat_map(|it| positives(it).map(|text| pair(&it.query, text)));
        let known = HashSet::<_>::from_iter(known);
        let of_row = |Retrieval { query, positive, negatives, .. }: &&Retrieval| {
            let chance = |negative: &String| {
                let lead = self.cosine(query, negative) - self.cosine(query, positive);
                let twin = sigmoid(50.0 * (self.cosine(positive, negative) - 0.9));
                let is_known = known.contains(&pair(query, negative));
                (0.7 * sigmoid(20.0 * lead)).max(0.9 * twin).max(f32::from(is_known))
            };
            negatives.iter().map(chance).collect()
        };
        triplets.iter().map(of_row).collect()
    }
}

/// For each negative of each row, the chance that it is an answer.
pub fn answer_chances(rows: &[Row], senses: &dyn Senses) -> Result<Vec<Vec<f32>>, Error> {
    let triplets = Vec::from_iter(rows.iter().filter_map(triplet));
    Ok(Vectors::of(&triplets, senses)?.answer_chances(&triplets))
}

pub fn signs(rows: &[Row], senses: &dyn Senses) -> Result<Vec<Sign>, Error> {
    let triplets = Vec::from_iter(rows.iter().filter_map(triplet));
    let vectors = Vectors::of(&triplets, senses)?;
    let strays = strays(&triplets, &vectors);
    let are_strays = HashSet::<_>::from_iter(strays.iter().map(|hit| hit.row));
    let hit = |(at, chances): (usize, Vec<f32>)| {
        // Every negative beats a positive that is none.
        let most =
            chances.iter().copied().reduce(f32::max).filter(|_| !are_strays.contains(&at))?;
        let judged = triplets[at].negatives.iter().zip(chances);
        let (answers, kept): (Vec<_>, Vec<_>) = judged.partition(|it| it.1 >= most.min(LIKELY));
        let named = Vec::from_iter(answers.iter().take(3).map(|(text, _)| quoted(text))).join(", ");
        let text = match most {
            1.0 => format!("The file has as a negative what it also gives as an answer: {named}."),
            _ => format!("A negative looks as much like an answer as the positive does: {named}."),
        };
        let mended = with_negatives(&rows[at], kept.into_iter().map(|it| it.0.clone()).collect());
        Some(Hit { mended: Some(mended), ..Hit::new(at, most, text) })
    };
    let hits = vectors.answer_chances(&triplets).into_iter().enumerate().filter_map(hit).collect();
    Ok(vec![
        Sign { cause: Cause::FalseNegative, hits },
        Sign { cause: Cause::Mismatch, hits: strays },
    ])
}

/// Positives that a fifth of other rows' positives beat, where most are beaten by hardly any.
fn strays(triplets: &[&Retrieval], vectors: &Vectors) -> Vec<Hit> {
    let rivals = at_most(0..triplets.len(), RIVALS);
    let beaten = |Retrieval { query, positive, .. }: &&Retrieval| {
        let own = vectors.cosine(query, positive);
        let beats = |at: &&usize| vectors.cosine(query, &triplets[**at].positive) > own;
        rivals.iter().filter(beats).count() as f32 / rivals.len() as f32
    };
    let shares = Vec::from_iter(triplets.iter().map(beaten));
    let can_tell = quantile(shares.iter().copied(), 0.5) < 0.05;
    let text = "The positive is no nearer to the query than those of other queries are.";
    let strays = shares.into_iter().enumerate().filter(|(_, share)| can_tell && *share >= 0.2);
    strays.map(|(at, share)| Hit::new(at, (0.25 + share).min(0.9), text)).collect()
}
