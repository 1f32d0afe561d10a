//! Adds seeds until the answer is clear, or no more can be learnt or afforded.

use std::time::Instant;

use datapalate_records::Error;
use datapalate_records::comparison::{Comparison, Ending, Plan, Verdict};
use datapalate_stats::Look;

use super::Comparing;
use super::arms::{self, Field, Round};
use crate::{Arm, Measured, seeds};

impl Comparing<'_> {
    pub fn finish(mut self) -> Result<(Comparison, Plan), Error> {
        let (bench, store) = (self.bench, &self.bench.lab.store);
        for dataset in &self.datasets {
            store.put_file(dataset.content.as_bytes())?;
        }
        // A store that cannot be written to may yet have every trial. If not, the first says so.
        let _ = store.put_plan(&self.plan);
        let (first, mut pace) = (Round::first(bench, &self.plan, &self.datasets)?, 1.0);
        let mut field = first.field(self.timed(first.arms.clone(), &mut pace)?);
        loop {
            let count = field.datasets[0].trials.len();
            let next = seeds(self.plan.options.seed.wrapping_add(count as u64), 1);
            let arms = arms::datasets(bench, &self.plan, &self.datasets, next)?;
            let seconds = pace * bench.estimate(&arms)?;
            if let Some(look) = self.last_look(&field, seconds)? {
                // `--seeds` would train on whole files, so a sample's time says nothing of it.
                let is_known = seconds > 0.0 && bench.is_timed() && self.plan.sample_rows.is_none();
                let seed_seconds = is_known.then_some(seconds);
                return Ok((
                    Comparison { seed_seconds, ..self.comparison(&field, look)? },
                    self.plan,
                ));
            }
            for (so_far, more) in field.datasets.iter_mut().zip(self.timed(arms, &mut pace)?) {
                so_far.extend(more);
            }
        }
    }

    /// Sets `pace` to the real seconds for each estimated one.
    fn timed(&mut self, arms: Vec<Arm>, pace: &mut f64) -> Result<Vec<Measured>, Error> {
        let (estimate, start) = (self.bench.estimate(&arms)?, Instant::now());
        let measured = self.bench.measure(arms)?;
        if estimate > 0.0 {
            *pace = start.elapsed().as_secs_f64() / estimate;
            self.plan.seconds += start.elapsed().as_secs_f64();
            self.bench.lab.store.put_plan(&self.plan)?;
        }
        Ok(measured)
    }

    /// How to judge, unless another seed of so many `seconds` is to be added.
    fn last_look(&mut self, field: &Field, seconds: f64) -> Result<Option<Look>, Error> {
        let Some(minutes) = self.plan.options.minutes.filter(|_| field.datasets.len() > 1) else {
            return Ok(Some(Look::ONLY));
        };
        let count = field.datasets[0].trials.len();
        let is_late = seconds > 0.0 && self.plan.seconds + seconds > 60.0 * minutes;
        if self.plan.ended.is_none()
            && let Some(ending) = self.ending(field, is_late)?
        {
            self.plan.ended = Some((count, ending));
            self.bench.lab.store.put_plan(&self.plan)?;
        }
        Ok(match self.plan.ended.filter(|(seeds, _)| *seeds == count) {
            Some((_, Ending::Clear)) => Look::early(count),
            Some(_) => Some(Look::last(count)),
            None => None,
        })
    }

    fn ending(&self, field: &Field, is_late: bool) -> Result<Option<Ending>, Error> {
        let (count, places) =
            (field.datasets[0].trials.len(), self.plan.options.pairs(field.datasets.len()));
        let differences = |look| {
            let of_pair = |(a, b): &(usize, usize)| {
                let sides = [*a, *b].map(|side| field.datasets[side].trials.as_slice());
                self.slice.difference_by_seed(sides, places.len(), look)
            };
            places.iter().map(of_pair).collect::<Result<Vec<_>, _>>()
        };
        if differences(Look::ONLY)?.iter().all(|found| found.is_limited_by_items()) {
            return Ok(Some(Ending::Items));
        } else if is_late || count >= Look::MOST_SEEDS {
            return Ok(Some(if is_late { Ending::Minutes } else { Ending::Seeds }));
        }
        let Some(early) = Look::early(count) else { return Ok(None) };
        let margin = self.plan.options.margin;
        let is_open = |found| Verdict::of(found, margin) == Some(Verdict::NotDistinguishable);
        Ok((!differences(early)?.iter().any(is_open)).then_some(Ending::Clear))
    }
}
