//! How the result of `compare` reads.

use datapalate_records::comparison::{Comparison, Entry, Pair};
use datapalate_records::cuts;
use datapalate_stats::Needed;

use super::classes;
use crate::text::{LISTED, Text, excerpt, or_absent, soft, split_row};

pub fn describe(comparison: &Comparison) -> Text {
    let (Comparison { conditions, datasets, references, .. }, mut text) =
        (comparison, Text::default());
    let all: Vec<&Entry> =
        datasets.iter().chain(&references.random).chain([&references.base]).collect();
    text.conditions(conditions);

    let overview = all.iter().map(|entry| {
        let seeds: Vec<String> = entry.scores.iter().map(|score| format!("{score:.1}")).collect();
        let [over_base, over_random] = [&entry.over_base, &entry.over_random]
            .map(|over| or_absent(over.as_ref(), ToString::to_string));
        let (rows, tokens) = (entry.rows.to_string(), entry.supervised_tokens.to_string());
        vec![
            entry.name.clone(),
            rows,
            tokens,
            entry.combined.estimate.to_string(),
            seeds.join(" "),
            over_base,
            over_random,
        ]
    });
    let items = references.base.combined.items;
    text.table(
        [
            "dataset",
            "rows",
            "supervised tokens",
            &format!("score ({items} items)"),
            "by seed",
            "over base",
            "over random",
        ],
        overview,
    );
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
    let cut = cuts(all.iter().map(|entry| (entry.name.as_str(), entry.cut_rows)));
    comparison.left_out().into_iter().chain(cut).for_each(|line| _ = text.line(line));
    for pair in &comparison.pairs {
        describe_flips(text.gap(), pair);
    }
    for pair in &comparison.pairs {
        describe_verdict(text.gap(), pair, &conditions.model);
    }
    text.gap();
    if comparison.options.seeds > 1 {
        let corrected = match comparison.pairs.len() {
            0 | 1 => String::new(),
            pairs => format!(", and the pairs' are corrected for there being {pairs}"),
        };
        text.line(format!("Intervals are 95% and cover both items and training seeds{corrected}."));
    }
    for warning in &comparison.warnings {
        text.line(format!("Warning: {warning}"));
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

fn describe_verdict(text: &mut Text, pair: &Pair, model: &str) {
    let (Pair { a, b, soft, difference: found, .. }, sizes) = (pair, pair.size_clause());
    text.line(match pair.relation() {
        Some(relation) => {
            format!("{a} is {relation} {b}: {found}, for {model} under this recipe{sizes}.")
        }
        None => format!("{a} - {b} is {found} on one seed, which gives no verdict{sizes}."),
    });
    let hidden =
        pair.hidden.as_ref().map(|hidden| format!("; on hidden {hidden}")).unwrap_or_default();
    text.line(format!("  Soft score {soft:.2}{hidden}."));
    if let Some(Needed { seeds, items }) = &pair.needed {
        let ways = [
            seeds.map(|seeds| format!("{seeds} seeds")),
            items.map(|items| format!("{items} items")),
        ];
        let ways: Vec<String> = ways.into_iter().flatten().collect();
        text.line(match ways.as_slice() {
            _ if pair.difference.difference == 0.0 => "  There is no difference to tell.".into(),
            [] => "  Neither more seeds alone nor more items alone would tell a difference this \
                 small."
                .into(),
            _ => format!(
                "  Telling a difference of this size would take about {}.",
                ways.join(", or ")
            ),
        });
    }
}
