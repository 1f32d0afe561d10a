//! Two datasets, side by side.

use datapalate_records::comparison::{Entry, Flip, Pair, Soft, Unit, Verdict};
use datapalate_records::{Error, Slice, Trial};
use datapalate_stats::Look;
use datapalate_tasks::changes::Changes;
use datapalate_tasks::{Kind, Row, Split, Test};

use super::arms::Field;
use super::{Comparing, curve};

impl Comparing<'_> {
    /// Of the datasets at these places.
    pub(super) fn pair(
        &self,
        [a, b]: [usize; 2],
        entries: &[Entry],
        field: &Field,
        look: Look,
    ) -> Result<Pair, Error> {
        let Self { slice, datasets, .. } = self;
        let (kind, margin) = (self.bench.task.kind, self.plan.options.margin);
        let (first, second, count) =
            (&entries[a], &entries[b], self.plan.options.pairs(entries.len()).len());
        let sides = [a, b].map(|side| field.datasets[side].trials.as_slice());
        let difference = slice.difference_by_seed(sides, count, look)?;
        let verdict = Verdict::of(&difference, margin);
        let hidden = self.slices.of(&[Split::Hidden])?;
        let sizes = [first, second].map(|entry| entry.supervised_tokens);
        Ok(Pair {
            a: first.name.clone(),
            b: second.name.clone(),
            verdict,
            size_ratio: are_unlike(sizes[0], sizes[1]).then(|| sizes[0] as f64 / sizes[1] as f64),
            needed: (verdict == Some(Verdict::NotDistinguishable)).then(|| difference.needed()),
            difference,
            soft: self.soft(sides, count, look)?,
            hidden: hidden
                .map(|hidden| hidden.difference_by_seed(sides, count, look))
                .transpose()?,
            slices: self.parts.judged(sides, count, look, margin)?,
            changes: (!self.plan.options.is_proof)
                .then(|| Changes::between(kind, &datasets[b].rows, &datasets[a].rows).counts()),
            worth: match verdict {
                Some(Verdict::Better) => curve::worth(&first.curve, &second.curve),
                Some(Verdict::Worse) => curve::worth(&second.curve, &first.curve),
                _ => None,
            },
            flipped: flips(kind, slice, sides[0], sides[1]),
        })
    }

    fn soft(&self, sides: [&[Trial]; 2], pairs: usize, look: Look) -> Result<Option<Soft>, Error> {
        let (task, renderer) = (&self.bench.task, &self.bench.checker.renderer);
        let bytes = |item: &Row| {
            let answer = task.kind.question(renderer, item, &task.spec.scoring)?.answer;
            Ok(renderer.decode(&answer).map_err(datapalate_tasks::Error::from)?.len())
        };
        let lengths = match task.kind.info().test {
            _ if task.spec.evaluator.is_some() => return Ok(None),
            Test::Classes | Test::Search => Some(vec![1; self.slice.rows().len()]),
            Test::Metric | Test::Calls | Test::Options => {
                Some(self.slice.rows().map(bytes).collect::<Result<_, Error>>()?)
            }
            Test::Dialogue | Test::Shell => None,
        };
        let difference =
            self.slice.soft_difference_by_seed(sides, lengths.as_deref(), pairs, look)?;
        let unit = if lengths.is_some() { Unit::Probability } else { Unit::LogProbability };
        Ok(Some(Soft { verdict: Verdict::of(&difference, None), difference, unit }))
    }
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
