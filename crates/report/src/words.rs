//! How numbers and other people's text read.

use datapalate_records::Conditions;

/// Stands where there is no such thing.
pub const ABSENT: &str = "–";

/// By this a report is known, and may be replaced.
pub const MARKDOWN_OPENING: &str = "<!-- A leaderboard from datapalate -->";

pub fn or_absent<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| ABSENT.to_owned(), show)
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// At most `most` characters, and then how many more there are. Control characters are spelt out.
pub fn clipped(text: &str, most: usize) -> String {
    let (mut rest, mut start) = (text.chars(), String::new());
    for sign in rest.by_ref().take(most) {
        match sign.is_control() && !sign.is_whitespace() {
            true => start.extend(sign.escape_default()),
            false => start.push(sign),
        }
    }
    match rest.count() {
        0 => start,
        more => format!("{start}… [{} cut]", counted(more, "character")),
    }
}

/// A string as it is, and any other value as JSON.
pub fn plain(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// What a result holds for. A model's folder is named without the path to it.
pub fn conditions(conditions: &Conditions) -> String {
    let Conditions {
        task_version,
        task_fingerprint,
        data_seed,
        model,
        recipe_fingerprint,
        engine,
        ..
    } = conditions;
    let last = model.rsplit('/').next().filter(|_| model.starts_with(['/', '[']));
    format!(
        "Version {task_version}, data seed {data_seed}, fingerprint {task_fingerprint:.8}, {}, \
         recipe {recipe_fingerprint:.12}, engine {engine}",
        last.unwrap_or(model)
    )
}

/// On one line, and with nothing that Markdown would make a tag, a link or a cell of.
pub fn escaped(text: &str) -> String {
    let mut plain = String::new();
    for sign in text.chars() {
        plain.extend("\\`*_[]<>|&~#$@".contains(sign).then_some('\\'));
        plain.push(if sign.is_control() { ' ' } else { sign });
    }
    plain.replace("://", "\\://").replace("www.", "www\\.")
}

/// Of a calibration's check.
pub fn held(holds: Option<bool>) -> &'static str {
    holds.map_or("not run", |holds| if holds { "holds" } else { "fails" })
}
