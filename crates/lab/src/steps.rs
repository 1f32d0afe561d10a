//! Fixes a trial's order and batches, so that every engine takes the same steps.

use std::cmp::Reverse;

use datapalate_engine::{Example, Lesson, Objective, Triplet};
use datapalate_tasks::{Loss, Order, Recipe, rng};
use rand::seq::SliceRandom;

use crate::dataset::example;
use crate::{Bench, Dataset, Error, Plan};

/// As in transformers' `group_by_length`.
const STEPS_SORTED_TOGETHER: usize = 50;

pub fn objective(bench: &Bench, dataset: &Dataset, plan: Plan) -> Result<Objective, Error> {
    let (task, rows) = (&bench.task, dataset.rows.iter().zip(&dataset.examples));
    let recipe = &task.spec.recipe;
    Ok(match task.loss() {
        Loss::CrossEntropy => {
            Objective::CrossEntropy(steps(dataset.examples.concat(), recipe, plan, |own| {
                own.tokens.len()
            }))
        }
        Loss::Contrastive => {
            let triplets = dataset.examples.iter().filter_map(|texts| triplet(texts));
            Objective::Contrastive(steps(triplets.collect(), recipe, plan, |own| {
                own.positive.len()
            }))
        }
        Loss::Distillation => {
            let mut lessons = Vec::new();
            for (row, student) in rows.filter_map(|(row, own)| Some((row, own.first()?))) {
                let teacher = example(task.kind.teacher(&bench.checker.renderer, row)?);
                lessons.push(Lesson { teacher, student: student.clone() });
            }
            Objective::Distillation(steps(lessons, recipe, plan, |own| own.teacher.tokens.len()))
        }
    })
}

fn triplet(texts: &[Example]) -> Option<Triplet> {
    let mut texts = texts.iter().map(|text| text.tokens.clone());
    Some(Triplet { query: texts.next()?, positive: texts.next()?, negatives: texts.collect() })
}

/// The examples of each optimiser step. An epoch's last step may be short.
fn steps<T: Clone>(
    mut examples: Vec<T>,
    recipe: &Recipe,
    plan: Plan,
    length: fn(&T) -> usize,
) -> Vec<Vec<T>> {
    let (mut rng, mut steps) = (rng("order", &[plan.seed]), Vec::new());
    let (order, size) = (
        if plan.keep_order { Order::Given } else { recipe.order },
        recipe.batch * recipe.accumulation,
    );
    for _ in 0..recipe.epochs {
        if order != Order::Given {
            examples.shuffle(&mut rng);
        }
        if order == Order::ByLength {
            for stretch in examples.chunks_mut(STEPS_SORTED_TOGETHER * size) {
                stretch.sort_by_key(|own| Reverse(length(own)));
            }
        }
        steps.extend(examples.chunks(size).map(<[_]>::to_vec));
    }
    steps
}

#[cfg(test)]
mod tests {
    use datapalate_tasks::Task;

    use super::*;

    #[test]
    fn every_order_has_each_example_once_an_epoch() {
        let of = |order| {
            let recipe = Task::spec("tool-repair").unwrap().0.recipe;
            let recipe = Recipe { order, epochs: 1, batch: 1, accumulation: 2, ..recipe };
            steps((0..200).collect(), &recipe, Plan::BASE, |own| *own).concat()
        };
        assert_eq!(of(Order::Given), Vec::from_iter(0..200));
        let (shuffled, grouped) = (of(Order::Shuffled), of(Order::ByLength));
        assert!(!shuffled.is_sorted());
        for (shuffled, grouped) in shuffled.chunks(100).zip(grouped.chunks(100)) {
            let mut longest_first = shuffled.to_vec();
            longest_first.sort_by_key(|own| Reverse(*own));
            assert_eq!(grouped, longest_first);
        }
    }
}
