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
    let on_split = |own: &Option<Reference>| {
        Some(Interval::from(&split(&own.as_ref()?.scores).as_ref()?.estimate))
    };
    let [random, expert] =
        [&run.outcome.references.random, &run.outcome.references.expert].map(on_split);
    let known = random.iter().flat_map(Interval::ends).chain(expert.map(|own| own.score));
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
    let forecasts =
        run.trials.iter().flat_map(|own| &own.forecast).flat_map(|own| [own.low, own.high]);
    let values =
        run.trials.iter().flat_map(|own| Interval::from(&own.estimate).ends()).chain(forecasts);
    let x = Axis::counting("trial", run.trials.len());
    let mut plot = against_references(run, |own| &own.feedback, x, "feedback", values);
    let places = || (1..).map(f64::from).zip(&run.trials);
    plot.line(SCORED, places().map(|(at, own)| (at, own.feedback)));
    for (at, own) in places() {
        if let Some(own) = &own.forecast {
            plot.whisker(FORECAST, "wide", (at, own.low), (at, own.high));
            plot.point(
                FORECAST,
                (at, own.score),
                &format!("forecast {}", Interval::new(own.score, own.low, own.high)),
            );
        }
        let score = Interval::from(&own.estimate);
        plot.whisker(SCORED, "thin", (at, score.ends()[0]), (at, score.ends()[1]));
        plot.point(SCORED, (at, own.feedback), &score.to_string());
    }
    plot.name(SCORED, "feedback");
    let caption = run.forecasts.as_ref().map(|own| {
        plot.name(FORECAST, "forecast, with its 80% interval");
        format!(
            "Forecasts were off by {:.1} on average, and {} of their intervals held the score.",
            own.mean_absolute_error,
            percent(own.coverage)
        )
    });
    plot.figure("Score by trial", &caption.unwrap_or_default())
}

pub fn groups(run: &RunReport) -> Markup {
    let Some(groups) =
        run.outcome.rank.as_ref().map(|rank| &rank.groups).filter(|own| !own.is_empty())
    else {
        return html! {};
    };
    let values = groups
        .iter()
        .flat_map(|own| Interval::from(&own.estimate).ends().into_iter().chain(own.predicted));
    let x = Axis::counting("predicted rank", groups.len());
    let mut plot = against_references(run, |own| &own.target, x, "target", values);
    plot.line(SCORED, groups.iter().map(|own| (own.group as f64, own.estimate.score)));
    for own in groups {
        let (at, score) = (own.group as f64, Interval::from(&own.estimate));
        own.predicted
            .iter()
            .for_each(|own| plot.point(FORECAST, (at, *own), &format!("predicted {own:.1}")));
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
            .map(|own| {
                (
                    Series::Nth(own.group - 1),
                    Some(format!("group {}", own.group)),
                    &own.dataset_sha256,
                )
            })
            .collect(),
        None => (run.trials.iter().rev().map(|own| &own.dataset_sha256))
            .filter(|own| Some(*own) != last)
            .take(MOST_CURVES)
            .zip(0..)
            .map(|(own, at)| (Series::Faint, (at == 0).then(|| "other trials".into()), own))
            .chain(last.map(|own| (SCORED, Some("final dataset".into()), own)))
            .collect(),
    };
    let curve = |(series, name, dataset): (Series, Option<String>, &String)| {
        Ok(Curve { series, name, log: evidence.log(dataset, run.settings.seed)? })
    };
    Ok(losses::chart(&datasets.into_iter().map(curve).collect::<Result<Vec<_>, Error>>()?))
}
