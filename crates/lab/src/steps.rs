//! Fixes a trial's order and batches, so that every engine takes the same steps.

use std::cmp::Reverse;

use datapalate_engine::{Example, Labelled, Lesson, Objective, Optimizer, Triplet};
use datapalate_records::Error;
use datapalate_tasks::classes::{Index, extended};
use datapalate_tasks::dataset::example;
use datapalate_tasks::{Dataset, Loss, Order, Pretraining, Recipe, Row, paired_order, rng};
use rand::seq::SliceRandom;

use crate::Bench;
use crate::arm::Draw;

/// As in transformers' `group_by_length`.
const STEPS_SORTED_TOGETHER: usize = 50;

/// One training, from where the one before it ended.
pub struct Stage<'a> {
    pub name: &'static str,
    pub dataset: &'a Dataset,
    pub objective: Objective,
    pub optimizer: Optimizer,
}

pub fn stages<'a>(
    bench: &'a Bench,
    dataset: &'a Dataset,
    draw: Draw,
) -> Result<Vec<Stage<'a>>, Error> {
    let (recipe, seed) = (&bench.task.spec.recipe, draw.seed);
    let order = if draw.arm.keep_order { Order::Given } else { recipe.order };
    let tuning = |name, dataset, order| {
        let (objective, optimizer) =
            (objective(bench, dataset, order, seed)?, recipe.optimizer.clone());
        Ok(Stage { name, dataset, objective, optimizer })
    };
    let Some(first) = &recipe.pretraining else {
        return Ok(vec![tuning("training", dataset, order)?]);
    };
    let objective =
        Objective::CrossEntropy(packed(dataset.examples.concat(), first, recipe, order, seed));
    let first =
        Stage { name: "pre-training", dataset, objective, optimizer: first.optimizer.clone() };
    let second = bench.fine_tuning.iter().map(|rows| tuning("fine-tuning", rows, recipe.order));
    [Ok(first)].into_iter().chain(second).collect()
}

/// Documents end to end, so that corpora of one size take the same number of steps. Each sequence
/// opens with the last token of the one before, and so every token but the first is predicted.
fn packed(
    mut documents: Vec<Example>,
    stage: &Pretraining,
    recipe: &Recipe,
    order: Order,
    seed: u64,
) -> Vec<Vec<Example>> {
    let (mut rng, mut steps) = (rng("packing", &[seed]), Vec::new());
    let shuffles = order != Order::Given;
    for _ in 0..stage.epochs {
        if shuffles {
            documents.shuffle(&mut rng);
        }
        let all: Vec<u32> =
            documents.iter().flat_map(|document| &document.tokens).copied().collect();
        let sequence = |first: usize| {
            let tokens = all[first..all.len().min(first + recipe.max_tokens)].to_vec();
            Example { supervised: (0..tokens.len()).map(|place| place > 0).collect(), tokens }
        };
        let mut sequences =
            Vec::from_iter((0..all.len() - 1).step_by(recipe.max_tokens - 1).map(sequence));
        if shuffles {
            sequences.shuffle(&mut rng);
        }
        steps.extend(sequences.chunks(stage.batch).map(<[_]>::to_vec));
    }
    steps
}

fn objective(
    bench: &Bench,
    dataset: &Dataset,
    order: Order,
    seed: u64,
) -> Result<Objective, Error> {
    let (task, rows) = (&bench.task, dataset.rows.iter().zip(&dataset.examples));
    let recipe = &task.spec.recipe;
    Ok(match task.loss() {
        Loss::CrossEntropy => {
            Objective::CrossEntropy(steps(dataset.examples.concat(), recipe, order, seed))
        }
        Loss::Contrastive => {
            let triplets = dataset.examples.iter().filter_map(|texts| triplet(texts));
            Objective::Contrastive(steps(triplets.collect(), recipe, order, seed))
        }
        Loss::Classification => {
            let classes = extended(&bench.classes, dataset.rows.iter().filter_map(Row::class));
            let index = Index::of(&classes);
            let labelled = rows.filter_map(|(row, examples)| {
                let (tokens, class) =
                    (examples.first()?.tokens.clone(), index.place(row.class()?)?);
                Some(Labelled { tokens, class })
            });
            let steps = steps(labelled.collect(), recipe, order, seed);
            Objective::Classification { classes, steps }
        }
        Loss::Distillation => {
            let mut lessons = Vec::new();
            for (row, student) in rows.filter_map(|(row, examples)| Some((row, examples.first()?)))
            {
                let teacher = example(task.kind.teacher(&bench.checker.renderer, row)?);
                lessons.push(Lesson { teacher, student: student.clone() });
            }
            Objective::Distillation(steps(lessons, recipe, order, seed))
        }
    })
}

fn triplet(texts: &[Example]) -> Option<Triplet> {
    let mut texts = texts.iter().map(|text| text.tokens.clone());
    Some(Triplet { query: texts.next()?, positive: texts.next()?, negatives: texts.collect() })
}

/// What a step is made of.
trait Stepped: Clone {
    fn length(&self) -> usize;

    /// What it asks, by which its like in another dataset is known whatever the answer.
    fn request(&self) -> &[u32];
}

impl Stepped for Example {
    fn length(&self) -> usize {
        self.tokens.len()
    }

    fn request(&self) -> &[u32] {
        let prompt = self.supervised.iter().take_while(|is_supervised| !**is_supervised).count();
        &self.tokens[..prompt]
    }
}

impl Stepped for Triplet {
    fn length(&self) -> usize {
        self.positive.len()
    }

    fn request(&self) -> &[u32] {
        &self.query
    }
}

impl Stepped for Labelled {
    fn length(&self) -> usize {
        self.tokens.len()
    }

    fn request(&self) -> &[u32] {
        &self.tokens
    }
}

impl Stepped for Lesson {
    fn length(&self) -> usize {
        self.teacher.length()
    }

    fn request(&self) -> &[u32] {
        self.student.request()
    }
}

/// The examples of each optimiser step. An epoch's last step may be short.
fn steps<T: Stepped>(given: Vec<T>, recipe: &Recipe, order: Order, seed: u64) -> Vec<Vec<T>> {
    let (mut rng, mut steps) = (rng("order", &[seed]), Vec::new());
    let size = recipe.batch * recipe.accumulation;
    let (_, all) = recipe.steps_of(given.len());
    let name = |one: &T| Vec::from_iter(one.request().iter().flat_map(|id| id.to_le_bytes()));
    let (names, mut places) =
        (Vec::from_iter(given.iter().map(name)), Vec::from_iter(0..given.len()));
    while steps.len() < all {
        match order {
            Order::Shuffled | Order::ByLength => places.shuffle(&mut rng),
            Order::Paired => places = paired_order(&names, &mut rng),
            Order::Given => {}
        }
        if order == Order::ByLength {
            for stretch in places.chunks_mut(STEPS_SORTED_TOGETHER * size) {
                stretch.sort_by_key(|place| Reverse(given[*place].length()));
            }
        }
        let step = |places: &[usize]| places.iter().map(|place| given[*place].clone()).collect();
        steps.extend(places.chunks(size).map(step));
    }
    steps.truncate(all);
    steps
}

#[cfg(test)]
mod tests {
    use datapalate_tasks::Task;

    use super::*;

    #[test]
    fn packing_predicts_every_token_but_the_first_once() {
        let recipe = Recipe {
            max_tokens: 8,
            order: Order::Given,
            ..Task::spec("tool-repair").unwrap().0.recipe
        };
        let stage = Pretraining { epochs: 1, batch: 2, optimizer: Optimizer::default() };
        for total in 4..40 {
            let documents = [0..2, 2..total]
                .map(|ids| Example { supervised: Vec::new(), tokens: ids.collect() });
            let sequences = packed(documents.to_vec(), &stage, &recipe, recipe.order, 0).concat();
            assert!(sequences.iter().all(|sequence| (2..=8).contains(&sequence.tokens.len())));
            let targets = sequences.iter().flat_map(Example::targets).map(|(_, token)| token);
            assert_eq!(Vec::from_iter(targets), Vec::from_iter(1..total));
        }
    }

    #[test]
    fn rows_that_two_datasets_share_fall_in_the_same_steps() {
        let recipe = Recipe { epochs: 2, ..Task::spec("tool-repair").unwrap().0.recipe };
        let row =
            |answer| move |id| Example { tokens: vec![id, answer], supervised: vec![false, true] };
        let [old, new] = [Vec::from_iter((0..64).map(row(1))), (0..64).rev().map(row(2)).collect()]
            .map(|rows| steps(rows, &recipe, Order::Paired, 7).concat())
            .map(|rows| Vec::from_iter(rows.iter().map(|row| row.tokens[0])));
        assert!(old == new && old[..64] != old[64..]);
    }

    #[test]
    fn every_order_has_each_example_once_an_epoch() {
        let of = |order| {
            let recipe = Task::spec("tool-repair").unwrap().0.recipe;
            let recipe = Recipe { order, epochs: 1, batch: 1, accumulation: 2, ..recipe };
            let rows = (0..200).map(|length| Labelled { tokens: vec![0; length], class: 0 });
            let taken = steps(rows.collect(), &recipe, recipe.order, 0).concat();
            Vec::from_iter(taken.iter().map(Stepped::length))
        };
        assert_eq!(of(Order::Given), Vec::from_iter(0..200));
        let (shuffled, grouped) = (of(Order::Shuffled), of(Order::ByLength));
        for mut mixed in [shuffled.clone(), of(Order::Paired)] {
            assert!(!mixed.is_sorted());
            mixed.sort_unstable();
            assert_eq!(mixed, of(Order::Given));
        }
        for (shuffled, grouped) in shuffled.chunks(100).zip(grouped.chunks(100)) {
            let mut longest_first = shuffled.to_vec();
            longest_first.sort_by_key(|length| Reverse(*length));
            assert_eq!(grouped, longest_first);
        }
    }
}
