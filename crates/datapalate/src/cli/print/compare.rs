//! How the result of `compare` reads.

use crate::Forecast;
use datapalate_records::comparison::{Comparison, Entry, Pair, Part};
use datapalate_records::duration;

use super::classes;
use crate::cli::text::{LISTED, Text, excerpt, mean, or_absent, soft, split_row};

/// The verdicts, and as much more as fits a screen.
pub fn describe(comparison: &Comparison, id: Option<&str>, passes: bool) -> Text {
    let mut text = summary(comparison);
    if let Some(id) = id {
        text.line(format!(
            "`datapalate runs show {id}` has the slices, the splits and the items that flipped."
        ));
    }
    if !passes {
        text.line("The gate of --fail-if has failed.");
    }
    text
}

fn summary(comparison: &Comparison) -> Text {
    let (Comparison { datasets, references, pairs, .. }, mut text) = (comparison, Text::default());
    for pair in pairs {
        text.line(comparison.headline(pair));
        comparison.remarks(pair).iter().for_each(|remark| _ = text.line(format!("  {remark}")));
    }
    let score = format!("score ({} items)", references.base.combined.items);
    let mut header = vec!["dataset", "rows", "supervised tokens", &score, "over base"];
    header.extend(references.random.as_ref().map(|_| "over random"));
    let row = |entry: &Entry| {
        let sizes = [entry.rows, entry.supervised_tokens].map(|size| size.to_string());
        let leads = [&entry.over_base, &entry.over_random]
            .map(|over| or_absent(over.as_ref(), ToString::to_string));
        let cells = [entry.name.clone()]
            .into_iter()
            .chain(sizes)
            .chain([entry.combined.estimate.to_string()]);
        cells.chain(leads).take(header.len()).collect()
    };
    text.table(&header, comparison.entries().map(row));
    if comparison.options.curve {
        let row = |entry: &Entry| {
            let points = entry.curve.iter().map(|at| mean(at.mean, at.low, at.high, 1));
            [entry.name.clone()].into_iter().chain(points).collect()
        };
        text.table(
            ["score on", "an eighth", "a quarter", "a half", "all"],
            datasets.iter().map(row),
        );
    }
    comparison.notes().iter().for_each(|note| _ = text.line(note));
    comparison.warnings.iter().for_each(|warning| _ = text.line(format!("Warning: {warning}")));
    text
}

pub fn in_full(comparison: &Comparison) -> Text {
    let (Comparison { datasets, references, pairs, .. }, mut text) =
        (comparison, summary(comparison));
    let all = Vec::from_iter(comparison.entries());
    text.gap().conditions(&comparison.conditions);
    let by_seed = |entry: &&Entry| {
        let scores = Vec::from_iter(entry.scores.iter().map(|score| format!("{score:.1}")));
        vec![entry.name.clone(), scores.join(" ")]
    };
    text.table(["dataset", "by seed"], all.iter().map(by_seed));
    let by_split = |show| all.iter().map(move |entry| split_row(&entry.name, &entry.splits, show));
    text.table(
        ["score", "feedback", "target", "hidden"],
        by_split(|score| score.estimate.to_string()),
    );
    text.table(["soft score", "feedback", "target", "hidden"], by_split(|score| soft(&score.soft)));
    let categories = &references.base.combined.categories;
    let classifiers = Vec::from_iter(
        all.iter()
            .filter_map(|entry| Some((entry.name.as_str(), entry.combined.by_class.as_ref()?))),
    );
    classes::describe(&mut text, &classifiers);
    if categories.len() > 1 && classifiers.is_empty() {
        let rows = categories.keys().map(|category| {
            let cells = all.iter().map(|entry| {
                or_absent(entry.combined.categories.get(category), ToString::to_string)
            });
            [category.clone()].into_iter().chain(cells).collect()
        });
        text.table(
            ["category"].into_iter().chain(all.iter().map(|entry| entry.name.as_str())),
            rows,
        );
    }

    for entry in datasets {
        entry.leakage.iter().for_each(|leakage| _ = text.leakage(&entry.name, leakage));
    }
    for pair in pairs {
        let row = |Part { name, items, difference, verdict }: &Part| {
            let verdict = or_absent(*verdict, |verdict| verdict.word().into());
            vec![name.clone(), items.to_string(), difference.to_string(), verdict]
        };
        if !pair.slices.is_empty() {
            text.table(
                ["slice", "items", &format!("{} - {}", pair.a, pair.b), ""],
                pair.slices.iter().map(row),
            );
        }
        describe_flips(text.gap(), pair);
    }
    text
}

fn describe_flips(text: &mut Text, Pair { a, b, flipped, .. }: &Pair) {
    let for_a = flipped.iter().filter(|flip| flip.a > flip.b).count();
    text.line(format!(
        "Flipped items: {for_a} score above 50 only with {a}, and {} only with {b}.",
        flipped.len() - for_a
    ));
    for flip in flipped.iter().take(LISTED) {
        text.line(format!("  {}", excerpt(&flip.request)));
        for (name, score, output) in [(a, flip.a, &flip.a_output), (b, flip.b, &flip.b_output)] {
            text.line(format!("    {score:>3.0}  {name}  {}", excerpt(output)));
        }
    }
    text.more(flipped.len());
}

pub fn forecast(
    Forecast { datasets, items, sample_rows, seeds, trainings, seconds, minutes }: &Forecast,
) -> Text {
    let mut text =
        Text::of(format!("{} would be scored on {items} items.", datasets.join(" and ")));
    if let Some(rows) = sample_rows {
        text.line(format!(
            "Each seed would train on a sample of at most {rows} rows; more --minutes take more."
        ));
    }
    text.line(match seconds {
        None => format!("{seeds} seeds are {trainings} trainings."),
        Some(0.0) => format!("{seeds} seeds are {trainings} trainings, all in the store."),
        Some(time) => {
            format!("{seeds} seeds are {trainings} trainings, and take about {}.", duration(*time))
        }
    });
    if let Some(minutes) = minutes.filter(|_| datasets.len() > 1) {
        let time = duration(60.0 * minutes);
        text.line(format!(
            "Seeds are then added until the answer is clear, or {time} have passed in all."
        ));
    }
    text
}
