//! Changes valid JSON as text, so that what stays keeps its spacing and its spelling.

use std::ops::Range;

use serde_json::Value;

use crate::json;

/// Each sign outside the strings, with its place and the number of brackets around it.
fn signs(text: &str) -> impl Iterator<Item = (usize, u8, usize)> {
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    text.bytes().enumerate().filter_map(move |(at, byte)| {
        let was_in_string = in_string;
        in_string ^= byte == b'"' && !escaped;
        escaped = in_string && byte == b'\\' && !escaped;
        if was_in_string {
            return None;
        }
        depth = depth.saturating_sub(usize::from(b"]}".contains(&byte)));
        let found = (at, byte, depth);
        depth += usize::from(b"[{".contains(&byte));
        Some(found)
    })
}

/// Of the objects and lists that follow one another in the text.
pub fn values(text: &str) -> Vec<Range<usize>> {
    let edges = signs(text).filter(|(_, byte, depth)| *depth == 0 && b"[{}]".contains(byte));
    let edges = Vec::from_iter(edges.map(|(at, ..)| at));
    edges.as_chunks().0.iter().map(|[start, end]| *start..end + 1).collect()
}

/// Of the members of the one list or object in the text.
pub fn members(text: &str) -> Vec<Range<usize>> {
    let is_edge = |(_, byte, depth): &(usize, u8, usize)| match depth {
        0 => b"[{}]".contains(byte),
        _ => *depth == 1 && *byte == b',',
    };
    let edges = Vec::from_iter(signs(text).filter(is_edge).map(|(at, ..)| at));
    let trimmed = |edges: &[usize]| {
        let inside = &text[edges[0] + 1..edges[1]];
        edges[1] - inside.trim_start().len()..edges[0] + 1 + inside.trim_end().len()
    };
    edges.windows(2).map(trimmed).filter(|span| !span.is_empty()).collect()
}

/// The text with each span replaced, or else taken out with what parts it from the one before.
pub fn spliced(
    text: &str,
    spans: &[Range<usize>],
    new: impl IntoIterator<Item = Option<String>>,
) -> String {
    let Some((first, last)) = spans.first().zip(spans.last()) else { return text.to_owned() };
    let (mut whole, mut is_first) = (text[..first.start].to_owned(), true);
    for (at, member) in new.into_iter().enumerate().filter_map(|(at, new)| Some((at, new?))) {
        if !std::mem::take(&mut is_first) {
            whole += &text[spans[at - 1].end..spans[at].start];
        }
        whole += &member;
    }
    whole + &text[last.end..]
}

/// `text`, which spells `old`, made to spell `new`.
pub fn patched(text: &str, old: &Value, new: &Value) -> String {
    if old == new {
        return text.to_owned();
    }
    let spans = members(text);
    let written = spans.iter().map(|span| &text[span.clone()]);
    let kept: Option<Vec<Option<String>>> = match (old, new) {
        (Value::Object(old), Value::Object(new)) if new.keys().all(|key| old.contains_key(key)) => {
            let member = |(written, (key, old)): (&str, (&String, &Value))| {
                let (_, rest) = json::parse_prefix(written).ok()?;
                let value = rest.trim_start().strip_prefix(':')?.trim_start();
                let name = &written[..written.len() - value.len()];
                Some(name.to_owned() + &patched(value, old, new.get(key)?))
            };
            Some(written.zip(old).map(member).collect())
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            let item = |(written, (old, new))| Some(patched(written, old, new));
            Some(written.zip(old.iter().zip(new)).map(item).collect())
        }
        (Value::Array(old), Value::Array(new)) => {
            let mut wanted = new.iter().peekable();
            let item = |(written, old): (&str, _)| wanted.next_if_eq(&old).map(|_| written.into());
            Some(written.zip(old).map(item).collect()).filter(|_| wanted.peek().is_none())
        }
        _ => None,
    };
    kept.map_or_else(|| new.to_string(), |kept| spliced(text, &spans, kept))
}
