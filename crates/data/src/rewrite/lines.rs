//! Files in which a row is one line or more: delimited tables, and fastText's.

use super::{Change, Failure, Fates, cell_text, changed_since};
use crate::container::Separator;
use crate::container::fasttext::PREFIX;

/// Without a separator, the lines are fastText's.
pub fn rewritten(text: &str, cells: Option<Separator>, fates: &Fates) -> Result<String, Failure> {
    let ends_line = |(at, sign): &(usize, &str)| {
        *sign == "\n" || (cells.is_some() && !text[at + 1..].starts_with('\n'))
    };
    let later = text.match_indices(['\r', '\n']).filter(ends_line).map(|(at, _)| at + 1);
    let lines = Vec::from_iter([0].into_iter().chain(later));
    let starts = fates.iter().map(|(row, _)| lines.get(row.line - 1).copied());
    let mut starts: Vec<usize> = starts.collect::<Option<_>>().ok_or_else(changed_since)?;
    starts.push(text.len());

    let mut new = text[..starts[0]].to_owned();
    for ((row, fate), span) in fates.iter().zip(starts.windows(2)).filter(|((_, f), _)| !f.drops())
    {
        let mut written = text[span[0]..span[1]].to_owned();
        for change in fate.changes(row) {
            written = match cells {
                Some(separator) => with_cell(&written, separator, &change),
                None => with_label(&written, &change),
            };
        }
        new += &written;
    }
    Ok(new)
}

fn with_label(line: &str, change: &Change) -> String {
    let start = line.find(PREFIX).map_or(0, |at| at + PREFIX.len());
    let end = line[start..].find(char::is_whitespace).map_or(line.len(), |at| start + at);
    [&line[..start], &cell_text(change.value), &line[end..]].concat()
}

fn with_cell(row: &str, Separator { sign, has_quoting }: Separator, change: &Change) -> String {
    let is_quoted = |start: usize| has_quoting && row[start..].starts_with('"');
    let end_of = |start: usize| {
        let mut is_inside = false;
        let ends = |(_, found): &(usize, char)| {
            is_inside ^= *found == '"' && is_quoted(start);
            !is_inside && [sign, '\r', '\n'].contains(found)
        };
        row[start..].char_indices().find(ends).map_or(row.len(), |(at, _)| start + at)
    };
    let start = (0..change.place).fold(0, |start, _| (end_of(start) + 1).min(row.len()));
    let (end, text) = (end_of(start), cell_text(change.value));
    let spaces = row[start..end].len() - row[start..end].trim_start_matches(' ').len();
    let cell = match is_quoted(start) || (has_quoting && text.contains([sign, '"', '\r', '\n'])) {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => format!("{}{}", " ".repeat(spaces), text.trim_start_matches(' ')),
    };
    [&row[..start], &cell, &row[end..]].concat()
}
