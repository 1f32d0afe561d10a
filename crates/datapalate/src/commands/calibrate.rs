//! `calibrate`.

use clap::Args;
use datapalate_agents::BASELINES;
use datapalate_lab::calibrate::{Calibration, Options, Rung, calibrate};
use datapalate_lab::{Error, cuts};
use datapalate_store::Sort;

use super::{Mapping, Output, Training, from_one_to};
use crate::context::Context;
use crate::text::{self, Text, difference, or_absent, soft};

#[derive(Args)]
#[command(after_help = "Example:\n  datapalate calibrate tool-repair --rungs random,expert")]
pub struct Calibrate {
    task: String,
    /// Trainings of each rung, each on a new draw of its rows
    #[arg(long = "seeds", default_value_t = 5, value_name = "N", value_parser = from_one_to(1000))]
    count: usize,
    /// Only these, such as base, worst, random, a built-in agent, expert, planted-1 or, without labels, degraded, original
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    rungs: Vec<String>,
    /// For a task without labels: the data to set against degraded copies [default: its pool]
    #[arg(long, value_name = "FILE")]
    data: Option<String>,
    #[command(flatten)]
    mapping: Mapping,
    #[command(flatten)]
    training: Training,
}

impl Calibrate {
    pub fn execute(self, context: &Context) -> Result<Output, Error> {
        let (seeds, map) = (&self.training.seeds, self.mapping.parse()?);
        let (lab, task) = self.training.lab_and_task(&self.task, context)?;
        let bench = self.training.bench(&lab, task)?;
        let data = self
            .data
            .map(|file| bench.checker.load_in(Some(&bench.task.rows), &file, &map, None))
            .transpose()?;
        let options = Options {
            seed: seeds.seed,
            seeds: self.count,
            rungs: &self.rungs,
            baselines: &BASELINES,
            data: data.as_ref().map(|(dataset, _)| dataset.rows.as_slice()),
        };
        let calibration = calibrate(&bench, &options)?;
        Ok(Output::new(&calibration, &describe(&calibration))?.kept_as(
            Sort::Calibration,
            &lab.store,
            context.shown,
        ))
    }
}

fn describe(calibration: &Calibration) -> Text {
    let (Calibration { upper, lower, items, seeds, .. }, mut text) = (calibration, Text::default());
    let row = |Rung { name, scores, mean, low, high, soft: own, gap_closed, .. }: &Rung| {
        let scores: Vec<String> = scores.iter().map(|score| format!("{score:.1}")).collect();
        let closed = or_absent(*gap_closed, |share| format!("{:.0}%", 100.0 * share));
        vec![(*name).into(), text::mean(*mean, *low, *high, 1), scores.join(" "), soft(own), closed]
    };
    text.conditions(&calibration.conditions);
    text.table(
        ["rung", &format!("target ({items} items)"), "by seed", "soft score", "gap closed"],
        calibration.rungs.iter().map(row),
    );
    if let Some(cut) = cuts(calibration.rungs.iter().map(|rung| (rung.name, rung.cut_rows))) {
        text.line(cut);
    }
    if let Some(gap) = &calibration.gap {
        text.line(format!("{upper} - {lower}: {}", difference(gap)));
    }
    if let Some(detectable) = calibration.detectable {
        text.line(format!(
            "Smallest detectable difference, with these items and {seeds} seeds: {detectable:.1}"
        ));
    }
    if let Some(spearman) = calibration.planted.as_ref().and_then(|planted| planted.spearman) {
        text.line(format!(
            "Planted groups: a mean Spearman of {:.2} over {seeds} seeds",
            spearman.mean
        ));
    }
    if *seeds == 1 {
        text.line(
            "With one seed nothing tells the noise of training, so trained rungs have no interval.",
        );
    }
    let Some(separation) = calibration.separation else {
        text.line(format!(
            "Separation needs the rungs {upper} and {lower}, and two seeds or more."
        ));
        return text;
    };
    text.line(format!("Separation: {separation:.1}"));
    text.line(format!(
        "Saturated: {}",
        if calibration.saturated == Some(true) { "yes" } else { "no" }
    ))
    .gap();
    for check in &calibration.checks {
        let mark = check.holds.map_or("not run", |holds| if holds { "holds" } else { "fails" });
        text.line(format!("{mark:<8} {}", check.rule));
    }
    text.gap().line(match (calibration.passes, calibration.complete) {
        (true, true) => "The task passes.",
        (true, false) => {
            "The task passes these checks. The full gate takes five seeds and every baseline."
        }
        (false, _) => "The task does not pass.",
    });
    text
}
