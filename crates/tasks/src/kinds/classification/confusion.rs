//! Which classes a careless labeller would take for one another.

use std::collections::BTreeMap;

use rand::RngExt;

use crate::classes::{Index, listed};
use crate::{Rng, normalised};

pub struct Confusions {
    classes: Vec<String>,
    index: Index,
    /// For each class, the other whose texts use the most similar words.
    likest: Vec<Option<usize>>,
}

impl Confusions {
    /// Takes each row's label and text.
    pub fn among<'a>(rows: impl Iterator<Item = (&'a str, String)> + Clone) -> Self {
        let classes = listed(rows.clone().map(|(label, _)| label));
        let (index, count) = (Index::of(&classes), classes.len());
        let mut uses: BTreeMap<String, BTreeMap<usize, f64>> = BTreeMap::new();
        for (class, text) in rows.filter_map(|(label, text)| Some((index.place(label)?, text))) {
            for word in normalised(&text).split(' ') {
                *uses.entry(word.to_owned()).or_default().entry(class).or_default() += 1.0;
            }
        }
        // The products of the classes' TF-IDF vectors.
        let mut products = vec![vec![0.0; count]; count];
        for users in uses.values() {
            let rarity = ((1 + count) as f64 / users.len() as f64).ln();
            let weights =
                Vec::from_iter(users.iter().map(|(class, n)| (*class, n.ln_1p() * rarity)));
            for (a, of_a) in &weights {
                weights.iter().for_each(|(b, of_b)| products[*a][*b] += of_a * of_b);
            }
        }
        let likest = |a: usize| {
            let likeness = |b: &usize| products[a][*b] / products[*b][*b].sqrt();
            (0..count).filter(|b| *b != a).max_by(|b, c| likeness(b).total_cmp(&likeness(c)))
        };
        Self { likest: (0..count).map(likest).collect(), classes, index }
    }

    pub fn likest(&self, label: &str) -> Option<&str> {
        Some(&self.classes[self.likest[self.index.place(label)?]?])
    }

    pub fn any_but(&self, label: &str, rng: &mut Rng) -> Option<&str> {
        let (place, count) = (self.index.place(label)?, self.classes.len());
        (count > 1).then(|| self.classes[(place + rng.random_range(1..count)) % count].as_str())
    }
}
