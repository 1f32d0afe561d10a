//! Loss curves.

use std::collections::BTreeSet;

use datapalate_records::Log;
use maud::{Markup, html};

use super::axis::Axis;
use super::chart::{Plot, Series};

const MOST_POINTS: usize = 60;

pub struct Curve {
    pub series: Series,
    /// For the legend.
    pub name: Option<String>,
    pub log: Log,
}

/// The mean of each stretch of steps, at its middle.
fn points(Log { losses, .. }: &Log) -> Vec<(f64, f64)> {
    let width = losses.len().div_ceil(MOST_POINTS).max(1);
    let mean = |(at, chunk): (usize, &[f32])| {
        let count = chunk.len() as f64;
        ((at * width) as f64 + (count + 1.0) / 2.0, f64::from(chunk.iter().sum::<f32>()) / count)
    };
    losses.chunks(width).enumerate().map(mean).collect()
}

pub fn chart(curves: &[Curve]) -> Markup {
    let steps = curves.iter().map(|curve| curve.log.losses.len()).max().unwrap_or(0);
    if steps == 0 {
        return html! {};
    }
    let lines = Vec::from_iter(curves.iter().map(|curve| points(&curve.log)));
    let losses = lines.iter().flatten().map(|(_, loss)| *loss);
    let mut plot = Plot::new(Axis::counting("step", steps), Axis::around("loss", losses));
    let mut caption = String::from("On the training rows, so lower is not better data.");
    if steps > MOST_POINTS {
        caption += " Each point is the mean of several steps.";
    }
    let starts = BTreeSet::from_iter(curves.iter().flat_map(|curve| &curve.log.stage_starts));
    starts.iter().for_each(|start| plot.boundary(**start as f64 + 0.5));
    caption += match starts.len() {
        0 => "",
        1 => " Fine-tuning starts at the dashed line.",
        _ => " Each curve’s fine-tuning starts at one of the dashed lines.",
    };
    for (Curve { series, name, .. }, line) in curves.iter().zip(lines) {
        let last = line.last().copied().filter(|_| !matches!(series, Series::Faint));
        plot.line(*series, line);
        last.into_iter().for_each(|last| plot.point(*series, last, ""));
        name.iter().for_each(|name| plot.name(*series, name));
    }
    plot.figure("Training loss", &caption)
}
