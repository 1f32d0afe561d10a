//! How alike some documents are in their words.

use std::collections::BTreeMap;

use crate::normalised;

/// The products of the documents' TF-IDF vectors.
pub(crate) struct Likeness(Vec<Vec<f64>>);

impl Likeness {
    /// Takes each text with the place of its document, which is below `count`.
    pub fn of<T: AsRef<str>>(count: usize, texts: impl Iterator<Item = (usize, T)>) -> Self {
        let mut uses: BTreeMap<String, BTreeMap<usize, f64>> = BTreeMap::new();
        for (document, text) in texts {
            for word in normalised(text.as_ref()).split(' ') {
                *uses.entry(word.to_owned()).or_default().entry(document).or_default() += 1.0;
            }
        }
        let mut products = vec![vec![0.0; count]; count];
        for users in uses.values() {
            let rarity = ((1 + count) as f64 / users.len() as f64).ln();
            let weights = Vec::from_iter(users.iter().map(|(at, n)| (*at, n.ln_1p() * rarity)));
            for (a, of_a) in &weights {
                weights.iter().for_each(|(b, of_b)| products[*a][*b] += of_a * of_b);
            }
        }
        Self(products)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn cosine(&self, a: usize, b: usize) -> f64 {
        self.towards(a, b) / self.0[a][a].sqrt()
    }

    fn towards(&self, a: usize, b: usize) -> f64 {
        self.0[a][b] / self.0[b][b].sqrt()
    }

    /// All the other documents, the likest first.
    pub fn closest(&self, a: usize) -> Vec<usize> {
        let others = (0..self.0.len()).rev().filter(|b| *b != a);
        let mut others = Vec::from_iter(others.map(|b| (self.towards(a, b), b)));
        others.sort_by(|b, c| c.0.total_cmp(&b.0));
        others.into_iter().map(|(_, b)| b).collect()
    }
}
