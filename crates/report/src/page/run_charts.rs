//! The charts of one run.

use datapalate_records::{Error, Reference, Score, SplitScores};
use maud::{Markup, html};

use super::axis::Axis;
use super::chart::{Plot, Series};
use super::losses::{self, Curve};
use crate::evidence::Evidence;
use crate::words::percent;
use crate::{Interval, RunReport};

const SCORED: Series = Series::Nth(0);
const FORECAST: Series = Series::Nth(1);
/// Of a run's earlier trials, the latest.
const MOST_CURVES: usize = 20;

/// A plot of `count` places, with the random reference as a band and the expert as a line.
fn against_references(
    run: &RunReport,
    split: fn(&SplitScores) -> &Option<Score>,
    x: Axis,
    title: &'static str,
    values: impl Iterator<Item = f64>,
) -> Plot {
    let on_split = |reference: &Option<Reference>| {
        Some(Interval::from(&split(&reference.as_ref()?.scores).as_ref()?.estimate))
    };
    let [random, expert] =
        [&run.outcome.references.random, &run.outcome.references.expert].map(on_split);
    let known = random.iter().flat_map(Interval::ends).chain(expert.map(|expert| expert.score));
    let mut plot = Plot::new(x, Axis::around(title, values.chain(known)));
    if let Some(random) = random {
        plot.band(random.ends());
        plot.level(random.score, "random");
    }
    expert.iter().for_each(|expert| plot.level(expert.score, "expert"));
    plot
}

pub fn trials(run: &RunReport) -> Markup {
    if run.trials.is_empty() {
        return html! {};
    }
    let forecasts = run
        .trials
        .iter()
        .flat_map(|trial| &trial.forecast)
        .flat_map(|forecast| [forecast.low, forecast.high]);
    let values =
        run.trials.iter().flat_map(|trial| Interval::from(&trial.estimate).ends()).chain(forecasts);
    let x = Axis::counting("trial", run.trials.len());
    let mut plot = against_references(run, |scores| &scores.feedback, x, "feedback", values);
    let places = || (1..).map(f64::from).zip(&run.trials);
    plot.line(SCORED, places().map(|(at, trial)| (at, trial.feedback)));
    for (at, trial) in places() {
        if let Some(forecast) = &trial.forecast {
            plot.whisker(FORECAST, "wide", (at, forecast.low), (at, forecast.high));
            plot.point(
                FORECAST,
                (at, forecast.score),
                &format!("forecast {}", Interval::new(forecast.score, forecast.low, forecast.high)),
            );
        }
        let score = Interval::from(&trial.estimate);
        plot.whisker(SCORED, "thin", (at, score.ends()[0]), (at, score.ends()[1]));
        plot.point(SCORED, (at, trial.feedback), &score.to_string());
    }
    plot.name(SCORED, "feedback");
    let caption = run.forecasts.as_ref().map(|forecasts| {
        plot.name(FORECAST, "forecast, with its 80% interval");
        format!(
            "Forecasts were off by {:.1} on average, and {} of their intervals held the score.",
            forecasts.mean_absolute_error,
            percent(forecasts.coverage)
        )
    });
    plot.figure("Score by trial", &caption.unwrap_or_default())
}

pub fn groups(run: &RunReport) -> Markup {
    let Some(groups) =
        run.outcome.rank.as_ref().map(|rank| &rank.groups).filter(|groups| !groups.is_empty())
    else {
        return html! {};
    };
    let values = groups.iter().flat_map(|group| {
        Interval::from(&group.estimate).ends().into_iter().chain(group.predicted)
    });
    let x = Axis::counting("predicted rank", groups.len());
    let mut plot = against_references(run, |scores| &scores.target, x, "target", values);
    plot.line(SCORED, groups.iter().map(|group| (group.group as f64, group.estimate.score)));
    for group in groups {
        let (at, score) = (group.group as f64, Interval::from(&group.estimate));
        group.predicted.iter().for_each(|predicted| {
            plot.point(FORECAST, (at, *predicted), &format!("predicted {predicted:.1}"))
        });
        plot.whisker(SCORED, "", (at, score.ends()[0]), (at, score.ends()[1]));
        plot.point(SCORED, (at, score.score), &score.to_string());
    }
    if groups[0].predicted.is_some() {
        plot.name(SCORED, "observed");
        plot.name(FORECAST, "predicted");
    }
    plot.figure("Predicted rank against observed score", "The band is the random groups’ interval.")
}

pub fn losses(evidence: &Evidence, run: &RunReport) -> Result<Markup, Error> {
    let last = run.outcome.dataset_sha256.as_ref();
    let datasets: Vec<(Series, Option<String>, &String)> = match &run.outcome.rank {
        Some(rank) => (rank.groups.iter())
            .map(|group| {
                (
                    Series::Nth(group.group - 1),
                    Some(format!("group {}", group.group)),
                    &group.dataset_sha256,
                )
            })
            .collect(),
        None => (run.trials.iter().rev().map(|trial| &trial.dataset_sha256))
            .filter(|dataset| Some(*dataset) != last)
            .take(MOST_CURVES)
            .zip(0..)
            .map(|(dataset, at)| (Series::Faint, (at == 0).then(|| "other trials".into()), dataset))
            .chain(last.map(|dataset| (SCORED, Some("final dataset".into()), dataset)))
            .collect(),
    };
    let curve = |(series, name, dataset): (Series, Option<String>, &String)| {
        Ok(Curve { series, name, log: evidence.log(dataset, run.settings.seed)? })
    };
    Ok(losses::chart(&datasets.into_iter().map(curve).collect::<Result<Vec<_>, Error>>()?))
}
