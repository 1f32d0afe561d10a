//! Phrases that the terminal and the page share.

/// Says how many rows of each dataset the recipe cut, if it cut any.
pub fn cuts<'a>(datasets: impl IntoIterator<Item = (&'a str, usize)>) -> Option<String> {
    let cut = datasets.into_iter().filter(|(_, rows)| *rows > 0);
    let counts = Vec::from_iter(cut.map(|(name, rows)| format!("{rows} of {name}"))).join(", ");
    (!counts.is_empty())
        .then(|| format!("Rows cut at the recipe's max_tokens, as the task asks: {counts}."))
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..90.0 => format!("{:.0} s", seconds.max(1.0)),
        ..5400.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// A word that a shell would read back as it is, for commands that the user is told to run.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.to_owned(), String::from)
}
