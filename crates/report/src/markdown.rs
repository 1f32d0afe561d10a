//! Comparisons and calibrations in Markdown, as for a pull request. It holds no item.

use datapalate_records::calibration::Calibration;
use datapalate_records::comparison::{Comparison, Entry, Part};
use datapalate_records::{Conditions, Error};
use datapalate_store::Finding;
use serde::Deserialize;
use serde_json::json;

use crate::words::{self, MARKDOWN_OPENING, escaped, or_absent};
use crate::{Interval, Shown, shareable};

/// A comment on a pull request has a limit of its own.
const MOST_SLICES: usize = 30;

/// A whole file.
pub fn comparison_markdown(found: &Comparison, shown: Shown) -> Result<String, Error> {
    Ok(format!(
        "{MARKDOWN_OPENING}\n{}",
        section(&Finding::Comparison(found.clone().into()), shown)?
    ))
}

pub(crate) fn section(finding: &Finding, shown: Shown) -> Result<String, Error> {
    let cleaned = shareable(json!(finding), shown)?;
    let conditions = Conditions::deserialize(&cleaned)?;
    let blocks = match finding {
        Finding::Comparison(_) => comparison(&Comparison::deserialize(&cleaned)?),
        Finding::Calibration(_) => calibration(&Calibration::deserialize(&cleaned)?),
    };
    let (task, conditions) = (escaped(&conditions.task), escaped(&words::conditions(&conditions)));
    Ok(format!("\n## {task}\n\n{}\n\n{conditions}.\n", blocks.join("\n\n")))
}

fn table<const N: usize>(names: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("| {} |", cells.map(|cell| escaped(&cell)).join(" | "));
    let header = [line(names.map(String::from)), "|---".repeat(N) + "|"];
    Vec::from_iter(header.into_iter().chain(rows.map(line))).join("\n")
}

fn comparison(found: &Comparison) -> Vec<String> {
    let mut blocks = Vec::new();
    for pair in &found.pairs {
        let remarks =
            found.remarks(pair).into_iter().map(|remark| format!("- {}", escaped(&remark)));
        blocks.extend([
            format!("**{}**", escaped(found.headline(pair).trim())),
            Vec::from_iter(remarks).join("\n"),
        ]);
    }
    let row = |entry: &Entry| {
        [entry.name.clone(), entry.rows.to_string(), entry.combined.estimate.to_string()]
    };
    blocks.push(table(["dataset", "rows", "score"], found.entries().map(row)));
    if found.options.curve {
        let points =
            found.datasets.iter().flat_map(|entry| entry.curve.iter().map(move |at| (entry, at)));
        let rows = points.map(|(entry, at)| {
            [entry.name.clone(), at.rows.to_string(), Interval::from(at).to_string()]
        });
        blocks.push(table(["part of", "rows", "score"], rows));
    }
    for pair in found.pairs.iter().filter(|pair| !pair.slices.is_empty()) {
        let row = |Part { name, items, difference, verdict }: &Part| {
            [
                name.clone(),
                items.to_string(),
                difference.to_string(),
                or_absent(*verdict, |it| it.word().into()),
            ]
        };
        let (count, title) = (pair.slices.len(), format!("{} - {}", pair.a, pair.b));
        blocks.push(format!(
            "<details><summary>Slices, regressions first ({} of {count})</summary>\n\n{}\n\n</details>",
            count.min(MOST_SLICES),
            table(["slice", "items", &title, "verdict"], pair.slices.iter().take(MOST_SLICES).map(row))
        ));
    }
    blocks.extend(found.notes().iter().map(|note| escaped(note)));
    blocks.extend(found.warnings.iter().map(|warning| format!("Warning: {}", escaped(warning))));
    blocks
}

fn calibration(found: &Calibration) -> Vec<String> {
    let rungs = found
        .rungs
        .iter()
        .map(|rung| [rung.name.clone(), Interval::of_rung(found, rung).to_string()]);
    let checks =
        found.checks.iter().map(|check| [check.rule.clone(), words::held(check.holds).into()]);
    vec![table(["rung", "score"], rungs), table(["check", "result"], checks)]
}
