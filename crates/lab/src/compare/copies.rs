//! Items that a dataset copies count for none of them.

use std::collections::BTreeSet;

use datapalate_records::{Error, Slice, Slices};
use datapalate_tasks::{ItemPlace, Leak, Leakage, Split, Task};

/// Of the items that no dataset copies, unless the task is so small that this is over half of them.
const FEWEST_ITEMS: usize = 20;

/// Measures on the items that none of the datasets copies, if there are enough.
pub fn without_copies<'a>(
    task: &'a Task,
    splits: &[Split],
    datasets: &[(&str, &Leakage)],
) -> Result<(Slices<'a>, Slice<'a>), Error> {
    let left_out = datasets.iter().flat_map(|(_, leakage)| leakage.items()).collect();
    let slices = Slices { left_out, ..Slices::new(task) };
    let all: usize = splits.iter().map(|split| task.split(*split).len()).sum();
    let scored = |items: BTreeSet<ItemPlace>| {
        items.iter().filter(|(split, _)| splits.contains(split)).count()
    };
    let left = all - scored(slices.left_out.clone());
    let fewest = FEWEST_ITEMS.min(all.div_ceil(2));
    if let Some(slice) = slices.of(splits)?.filter(|_| left >= fewest) {
        return Ok((slices, slice));
    }
    let copies = datasets.iter().map(|(name, leakage)| (scored(leakage.items()), *name, *leakage));
    let worst = copies.rev().max_by_key(|(count, ..)| *count).and_then(|(count, name, leakage)| {
        let Leak { row, split, item, .. } = leakage.rows.first()?;
        Some(format!(" {name} copies {count}; its row {row} is like {} item {item}.", split.name()))
    });
    Err(Error::Input(format!(
        "the datasets copy {} of the {all} evaluation items, which leaves too few to compare them on: \
         it takes {fewest}, from two sources or more.{} Remove the copies, or make the task \
         from other items",
        all - left,
        worst.unwrap_or_default()
    )))
}
