//! Which of my datasets is better?

mod arms;
mod copies;
mod curve;
mod pair;
mod parts;
mod rounds;
mod sample;
mod warnings;

use datapalate_records::comparison::{Comparison, Entry, File, Options, Plan, References};
use datapalate_records::{Error, Site, Slice, Slices};
use datapalate_stats::Look;
use datapalate_tasks::{Dataset, Leakage, Split};
use serde::Serialize;

use self::arms::{Field, Round};
pub use self::copies::without_copies;
use self::parts::Parts;
use self::warnings::warnings;
use crate::{Arm, Bench, Measured};

/// A comparison that has been checked and planned. Nothing is trained yet.
pub struct Comparing<'a> {
    bench: &'a Bench,
    plan: Plan,
    datasets: Vec<Dataset>,
    leakages: Vec<Leakage>,
    slices: Slices<'a>,
    /// The items that the verdicts are about.
    slice: Slice<'a>,
    parts: Parts<'a>,
}

/// What a comparison would do.
#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    pub datasets: Vec<String>,
    pub items: usize,
    pub sample_rows: Option<usize>,
    /// Those that are trained in any case.
    pub seeds: usize,
    pub trainings: usize,
    /// Of those, without what the store has. Absent where it cannot be told.
    pub seconds: Option<f64>,
    /// The time in which seeds are added.
    pub minutes: Option<f64>,
}

impl<'a> Comparing<'a> {
    /// `site` is what the flags said. The same question asked again gets the same plan.
    pub fn new(
        bench: &'a Bench,
        files: Vec<(File, Dataset)>,
        options: Options,
        site: Site,
    ) -> Result<Self, Error> {
        let ((files, datasets), task): ((_, Vec<_>), _) = (files.into_iter().unzip(), &bench.task);
        let mut plan = Plan {
            conditions: bench.conditions.clone(),
            task_source: task.source.clone(),
            engine: task.spec.recipe.engine,
            precision: task.spec.recipe.precision,
            site,
            files,
            options,
            sample_rows: None,
            ended: None,
            seconds: 0.0,
        };
        match bench.lab.store.plan(&plan.key())? {
            Some(Plan { sample_rows, ended, seconds, .. }) => {
                plan = Plan { sample_rows, ended, seconds, ..plan };
            }
            None => plan.sample_rows = sample::rows_in_time(bench, &plan, &datasets)?,
        }
        Self::of(bench, plan, datasets)
    }

    /// Goes on with a stored plan, whose conditions are the bench's.
    pub fn resumed(bench: &'a Bench, plan: Plan) -> Result<Self, Error> {
        let datasets = plan.files.iter().map(|file| bench.stored_dataset(&file.sha256));
        let datasets = datasets.collect::<Result<_, _>>()?;
        Self::of(bench, plan, datasets)
    }

    fn of(bench: &'a Bench, plan: Plan, datasets: Vec<Dataset>) -> Result<Self, Error> {
        let task = &bench.task;
        let find = |dataset: &Dataset| Leakage::find(task, &dataset.rows);
        let leakages = Vec::from_iter(datasets.iter().map(find));
        let random = arms::random(bench, &plan, &datasets)?;
        let of_random = Vec::from_iter(random.iter().flat_map(Arm::datasets).map(find));
        let of_random =
            of_random.iter().map(|found| ("the random reference, from the pool,", found));
        let names = plan.files.iter().map(|file| file.name.as_str());
        let (slices, slice) = without_copies(
            task,
            plan.options.splits(),
            &Vec::from_iter(names.zip(&leakages).chain(of_random)),
        )?;
        let parts = Parts::of(task, &slice, &plan.options.by)?;
        Ok(Self { bench, plan, datasets, leakages, slices, slice, parts })
    }

    pub fn forecast(&self) -> Result<Forecast, Error> {
        let Self { bench, plan, datasets, .. } = self;
        let arms = Round::first(bench, plan, datasets)?.arms;
        Ok(Forecast {
            datasets: plan.files.iter().map(|file| file.name.clone()).collect(),
            items: self.slice.rows().len(),
            sample_rows: plan.sample_rows,
            seeds: plan.options.seeds,
            trainings: arms.iter().flat_map(Arm::datasets).count(),
            seconds: Some(bench.estimate(&arms)?).filter(|_| bench.is_timed()),
            minutes: plan.options.minutes,
        })
    }

    fn comparison(&self, field: &Field, look: Look) -> Result<Comparison, Error> {
        let Self { plan, slices, slice, .. } = self;
        let mut entries = Vec::new();
        for (at, whole) in field.datasets.iter().enumerate() {
            let over = |reference: &Measured| slice.difference(&whole.trials, &reference.trials, 1);
            let (curve, doubling) = curve::of(slice, &field.curves[at], whole)?;
            entries.push(Entry {
                dataset_sha256: Some(&plan.files[at])
                    .filter(|it| it.less_random_rows == 0)
                    .map(|it| it.sha256.clone()),
                over_base: Some(over(&field.base)?),
                over_random: field.random.as_ref().map(over).transpose()?,
                file_rows: Some(self.datasets[at].rows.len() - plan.files[at].less_random_rows),
                leakage: Some(self.leakages[at].clone()),
                curve,
                doubling,
                ..self.entry(whole)?
            });
        }
        let references = References {
            base: self.entry(&field.base)?,
            random: field.random.as_ref().map(|random| self.entry(random)).transpose()?,
        };
        let pairs = plan.options.pairs(entries.len()).into_iter();
        let pairs = pairs.map(|(a, b)| self.pair([a, b], &entries, field, look));
        let left_out = |splits: &[Split]| {
            slices.left_out.iter().filter(|(split, _)| splits.contains(split)).count()
        };
        let of_files = plan.files.iter().flat_map(|file| file.warnings.clone());
        Ok(Comparison {
            conditions: plan.conditions.clone(),
            options: Options { seeds: field.datasets[0].trials.len(), ..plan.options.clone() },
            ending: plan.ended.map(|(_, ending)| ending),
            sample_rows: plan.sample_rows,
            seed_seconds: None,
            items_left_out: left_out(plan.options.splits()),
            hidden_items_left_out: left_out(&[Split::Hidden]),
            pairs: pairs.collect::<Result<_, _>>()?,
            warnings: warnings(&entries, &references, &plan.options)
                .into_iter()
                .chain(of_files)
                .collect(),
            datasets: entries,
            references,
        })
    }

    fn entry(&self, measured: &Measured) -> Result<Entry, Error> {
        let Measured { arm, trials } = measured;
        let combined = self.slice.score(trials)?;
        Ok(Entry {
            name: arm.name.clone(),
            dataset_sha256: None,
            file_rows: None,
            rows: arm.mean(|dataset| dataset.rows.len()),
            supervised_tokens: arm.mean(Dataset::supervised_tokens),
            cut_rows: arm.cut_rows(),
            scores: self.slice.scores(trials)?,
            mean: combined.estimate.score,
            low: combined.estimate.low,
            high: combined.estimate.high,
            combined,
            splits: self.slices.by_split(trials)?,
            over_base: None,
            over_random: None,
            leakage: None,
            checkpoints: measured.checkpoints(),
            curve: Vec::new(),
            doubling: None,
        })
    }
}
