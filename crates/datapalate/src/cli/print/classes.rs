//! How a classifier's classes read.

use datapalate_records::classes::{ByClass, Confusion};

use crate::cli::text::{LISTED, Text, or_absent};

/// Each classifier comes with its name. Of many classes, those that the first does worst on are shown.
pub fn describe(text: &mut Text, all: &[(&str, &ByClass)]) {
    let Some((_, first)) = all.first() else { return };
    let mut classes = Vec::from_iter(first.classes.iter().filter(|class| class.items > 0));
    let (count, most) = (classes.len(), 2 * LISTED);
    if count > most {
        classes.sort_by(|a, b| a.f1.total_cmp(&b.f1));
    }
    let rows = classes.iter().take(most).map(|class| {
        let cell = |(_, scores): &(_, &ByClass)| {
            or_absent(scores.class(&class.name), |class| format!("{:.1}", class.f1))
        };
        [class.name.clone(), class.items.to_string()]
            .into_iter()
            .chain(all.iter().map(cell))
            .collect()
    });
    let means = all.iter().map(|(_, scores)| format!("{:.1}", scores.macro_f1));
    let macro_f1 = ["macro-F1".into(), String::new()].into_iter().chain(means).collect();
    let title = if count > most { format!("F1, lowest {most} of {count}") } else { "F1".into() };
    let names = all.iter().map(|(name, _)| *name);
    text.table([title.as_str(), "items"].into_iter().chain(names), rows.chain([macro_f1]));
    for (name, scores) in all.iter().filter(|(_, scores)| !scores.confusions.is_empty()) {
        let described = |Confusion { label, predicted, items }: &Confusion| {
            format!("{label} for {predicted} ({items:.1})")
        };
        let commonest = Vec::from_iter(scores.confusions.iter().take(3).map(described));
        text.line(format!("{name} most often takes {}.", commonest.join(", ")));
    }
    text.gap();
}
