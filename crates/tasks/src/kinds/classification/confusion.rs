//! Which classes a careless labeller would take for one another.

use rand::RngExt;

use crate::Rng;
use crate::classes::{Index, listed};
use crate::likeness::Likeness;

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
        let texts = rows.filter_map(|(label, text)| Some((index.place(label)?, text)));
        let likeness = Likeness::of(count, texts);
        let likest = |class| likeness.closest(class).first().copied();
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
