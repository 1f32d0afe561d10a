//! How the result of `calibrate` reads.

use datapalate_records::calibration::{Calibration, Rung};
use datapalate_records::cuts;

use crate::cli::text::{self, Text, or_absent, soft};

pub fn describe(calibration: &Calibration) -> Text {
    let (Calibration { upper, lower, items, seeds, .. }, mut text) = (calibration, Text::default());
    let row = |Rung { name, scores, mean, low, high, soft: soft_score, gap_closed, .. }: &Rung| {
        let scores: Vec<String> = scores.iter().map(|score| format!("{score:.1}")).collect();
        let closed = or_absent(*gap_closed, |share| format!("{:.0}%", 100.0 * share));
        vec![
            name.clone(),
            text::mean(*mean, *low, *high, 1),
            scores.join(" "),
            soft(soft_score),
            closed,
        ]
    };
    text.conditions(&calibration.conditions);
    text.table(
        ["rung", &format!("target ({items} items)"), "by seed", "soft score", "gap closed"],
        calibration.rungs.iter().map(row),
    );
    if let Some(cut) =
        cuts(calibration.rungs.iter().map(|rung| (rung.name.as_str(), rung.cut_rows)))
    {
        text.line(cut);
    }
    if let Some(gap) = &calibration.gap {
        text.line(format!("{upper} - {lower}: {gap}"));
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
