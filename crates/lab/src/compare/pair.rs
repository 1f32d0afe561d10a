//! Two datasets, side by side.

use datapalate_records::comparison::{Entry, Flip, Pair, Verdict};
use datapalate_records::{Error, Slice, Slices, Trial};
use datapalate_tasks::{Kind, Split};

pub fn pair(
    slices: &Slices,
    slice: &Slice,
    sides: [(&Entry, &[Trial]); 2],
    comparisons: usize,
) -> Result<Pair, Error> {
    let [(first, a), (second, b)] = sides;
    let difference = slice.difference(a, b, comparisons)?;
    let hidden = slices.of(&[Split::Hidden])?;
    let sizes = [first, second].map(|entry| entry.supervised_tokens);
    let verdict = difference.verdict().map(|is_clear| match is_clear {
        false => Verdict::NotDistinguishable,
        true if difference.is_gain() => Verdict::Better,
        true => Verdict::Worse,
    });
    Ok(Pair {
        a: first.name.clone(),
        b: second.name.clone(),
        verdict,
        size_ratio: are_unlike(sizes[0], sizes[1]).then(|| sizes[0] as f64 / sizes[1] as f64),
        needed: (verdict == Some(Verdict::NotDistinguishable)).then(|| difference.needed()),
        difference,
        soft: slice.soft_difference(a, b, comparisons)?,
        hidden: hidden.map(|hidden| hidden.difference(a, b, comparisons)).transpose()?,
        flipped: flips(slices.task.kind, slice, a, b),
    })
}

/// Whether two sizes differ by more than a quarter.
pub fn are_unlike(a: usize, b: usize) -> bool {
    4 * a.max(b) > 5 * a.min(b)
}

fn flips(kind: &dyn Kind, slice: &Slice, a: &[Trial], b: &[Trial]) -> Vec<Flip> {
    let items = slice.rows().zip(typical(slice, a)).zip(typical(slice, b));
    let flipped = items.filter(|((_, (a, _)), (b, _))| a.min(*b) < 50.0 && a.max(*b) > 50.0);
    flipped
        .map(|((row, (a, a_output)), (b, b_output))| Flip {
            id: row.id.clone(),
            category: row.category.clone(),
            request: kind.request(row),
            answer: kind.answer(row),
            a,
            b,
            a_output,
            b_output,
        })
        .collect()
}

/// Each item's mean score over the seeds, and the output of the seed nearest to it.
fn typical(slice: &Slice, trials: &[Trial]) -> Vec<(f64, String)> {
    let mut seeds: Vec<_> = trials.iter().map(|trial| slice.results(trial).into_iter()).collect();
    let next_item = || {
        let items: Vec<_> = seeds.iter_mut().filter_map(Iterator::next).collect();
        let mean = items.iter().map(|item| item.score).sum::<f64>() / items.len() as f64;
        let nearest = items
            .iter()
            .min_by(|a, b| (a.score - mean).abs().total_cmp(&(b.score - mean).abs()))?;
        Some((mean, nearest.output.clone()))
    };
    std::iter::from_fn(next_item).collect()
}
