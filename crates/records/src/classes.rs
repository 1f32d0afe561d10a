//! How a classifier does on each class, and what it confuses with what.

use std::collections::BTreeMap;

use datapalate_tasks::classes::{Index, extended, listed};
use serde::{Deserialize, Serialize};

/// Every figure is the mean over the seeds, and has no interval. Scores run from 0 to 100.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ByClass {
    /// The mean F1 of the classes that an item has or a seed predicts, as in scikit-learn.
    pub macro_f1: f64,
    pub classes: Vec<ClassScore>,
    /// The commonest first.
    pub confusions: Vec<Confusion>,
}

/// A share of nothing counts as 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClassScore {
    pub name: String,
    pub items: usize,
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confusion {
    pub label: String,
    pub predicted: String,
    pub items: f64,
}

impl ByClass {
    /// Takes the items' labels, and each seed's predictions for them.
    pub fn of(labels: &[&str], seeds: &[Vec<&str>]) -> Self {
        let names = extended(&listed(labels.iter().copied()), seeds.iter().flatten().copied());
        let index = Index::of(&names);
        let places = |all: &[&str]| Vec::from_iter(all.iter().filter_map(|name| index.place(name)));
        let blank = |name: &String| ClassScore { name: name.clone(), ..ClassScore::default() };
        let (gold, mut classes) = (places(labels), Vec::from_iter(names.iter().map(blank)));
        gold.iter().for_each(|class| classes[*class].items += 1);

        let (mut macro_f1, mut mistakes) = (0.0, BTreeMap::<_, usize>::new());
        let share =
            |part: usize, whole: usize| 100.0 * part as f64 / (whole.max(1) * seeds.len()) as f64;
        for predictions in seeds {
            let (mut said, mut right) = (vec![0; names.len()], vec![0; names.len()]);
            for (gold, predicted) in gold.iter().copied().zip(places(predictions)) {
                said[predicted] += 1;
                match gold == predicted {
                    true => right[gold] += 1,
                    false => *mistakes.entry((gold, predicted)).or_default() += 1,
                }
            }
            let present =
                classes.iter().zip(&said).filter(|(class, said)| class.items + **said > 0).count();
            for ((class, said), right) in classes.iter_mut().zip(said).zip(right) {
                let f1 = share(2 * right, class.items + said);
                class.precision += share(right, said);
                class.recall += share(right, class.items);
                class.f1 += f1;
                macro_f1 += f1 / present as f64;
            }
        }
        let mut mistakes = Vec::from_iter(mistakes);
        mistakes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let confusion = |((label, predicted), count): ((usize, usize), usize)| Confusion {
            label: names[label].clone(),
            predicted: names[predicted].clone(),
            items: count as f64 / seeds.len() as f64,
        };
        Self { macro_f1, classes, confusions: mistakes.into_iter().map(confusion).collect() }
    }

    pub fn class(&self, name: &str) -> Option<&ClassScore> {
        self.classes.iter().find(|class| class.name == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_the_means_of_each_seeds() {
        let found = ByClass::of(
            &["a", "a", "a", "b"],
            &[vec!["a", "a", "a", "b"], vec!["a", "b", "c", "b"]],
        );
        // The second seed's F1 is 1/2, 2/3 and 0, and the first has no third class.
        assert!((found.macro_f1 - (100.0 + (50.0 + 200.0 / 3.0) / 3.0) / 2.0).abs() < 1e-9);
        let b = found.class("b").unwrap();
        assert_eq!((b.items, b.precision, b.recall), (1, 75.0, 100.0));
        let confusion = |predicted: &str| Confusion {
            label: "a".into(),
            predicted: predicted.into(),
            items: 0.5,
        };
        assert_eq!(found.confusions, [confusion("b"), confusion("c")]);
    }
}
