//! Small pieces that every section uses, and the lists that keep a page to its size.

use datapalate_records::Error;
use maud::{Markup, html};

use crate::words::{clipped, counted};

/// Of a row, an item or an output.
pub const SHORT_TEXT: usize = 600;

pub fn table<'a>(
    names: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Markup {
    html! { .scroll { table {
        thead { tr { @for name in names { th { (name) } } } }
        tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
    } } }
}

/// A part that opens on a click. One that cannot be read says so, and costs no other its place.
pub fn folded(title: &str, content: Result<Markup, Error>) -> Markup {
    let content = content.unwrap_or_else(unreadable);
    html! { @if !content.0.is_empty() { details { summary { (title) } (content) } } }
}

/// Without the whole cause, which names paths and may quote items.
pub fn unreadable(cause: Error) -> Markup {
    let of_store = if let Error::Store(cause) = &cause { cause.downcast_ref() } else { None };
    let why = match of_store {
        Some(datapalate_store::Error::Damaged(file)) => {
            format!(
                "its file {} does not match its hash",
                file.file_name().unwrap_or_default().display()
            )
        }
        _ => "a file or a record is damaged or gone".into(),
    };
    html! { p.cut { "This could not be read from the store: " (why) "." } }
}

/// Someone else's text, under a small heading.
pub fn quoted(heading: &str, text: &str, most: usize) -> Markup {
    html! { div { small { (heading) } pre { (clipped(text, most)) } } }
}

/// As many of the entries as fit in `bytes`, in order.
pub fn fitting(entries: impl Iterator<Item = Markup>, bytes: usize) -> Vec<Markup> {
    let mut used = 0;
    let fits = |entry: &Markup| {
        used += entry.0.len();
        used <= bytes
    };
    entries.take_while(fits).collect()
}

pub fn cut(count: usize, noun: &str, remedy: &str) -> Markup {
    html! { @if count > 0 { p.cut { "Cut to keep the page small: " (counted(count, noun)) ". " (remedy) } } }
}

/// The first of `count` entries, and how many were cut.
pub fn listed(
    entries: impl Iterator<Item = Markup>,
    count: usize,
    bytes: usize,
    noun: &str,
) -> Markup {
    let shown = fitting(entries, bytes);
    html! { @for entry in &shown { (entry) } (cut(count - shown.len(), noun, "")) }
}
