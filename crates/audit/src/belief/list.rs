//! An answer, taken apart.

pub struct List<'a> {
    pub opening: &'a str,
    pub parts: Vec<&'a str>,
    pub joint: Option<&'a str>,
    pub closing: &'a str,
}

impl<'a> List<'a> {
    /// Line breaks part it, or else semicolons, or else commas, unless they are in brackets, quotes
    /// or numbers. Among parts with keys, a stretch without one belongs to the value before it.
    pub fn of(answer: &'a str) -> Self {
        let is_json = answer.starts_with(['{', '['])
            && serde_json::from_str::<serde_json::Value>(answer).is_ok();
        let inside =
            if is_json { &answer.trim_end()[1..answer.trim_end().len() - 1] } else { answer };
        let signs = if is_json { [','].as_slice() } else { &['\n', ';', ','] };
        let pieces = signs.iter().map(|sign| split(inside, *sign)).find(|all| all.len() > 1);
        let start = |part: &str| part.as_ptr().addr() - answer.as_ptr().addr();
        let end = |part: &str| start(part) + part.len();
        let mut parts: Vec<&str> = Vec::new();
        for piece in pieces.unwrap_or_else(|| split(inside, '\n')) {
            let goes_on = |last: &&mut &str| {
                let is_number = answer[end(last)..start(piece)] == *","
                    && last.ends_with(char::is_numeric)
                    && piece.starts_with(char::is_numeric);
                !is_json && (is_number || (key(last) != **last && key(piece) == piece))
            };
            match parts.last_mut().filter(goes_on) {
                Some(last) => *last = &answer[start(last)..end(piece)],
                None => parts.push(piece),
            }
        }
        Self {
            opening: &answer[..start(parts.first().unwrap_or(&inside))],
            closing: &answer[end(parts.last().unwrap_or(&inside))..],
            joint: parts.get(1).map(|second| &answer[end(parts[0])..start(second)]),
            parts,
        }
    }
}

fn split(text: &str, separator: char) -> Vec<&str> {
    let (mut depth, mut in_quotes, mut escaped) = (0usize, false, false);
    let parts_here = |sign: char| {
        in_quotes ^= sign == '"' && !escaped;
        escaped = sign == '\\' && !escaped;
        match sign {
            '(' | '[' | '{' if !in_quotes => depth += 1,
            ')' | ']' | '}' if !in_quotes => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && !in_quotes && sign == separator
    };
    text.split(parts_here).map(str::trim).filter(|part| !part.is_empty()).collect()
}

/// The name before a part's value, as in `"city": "Oslo"` or `area[riverside]`, or else all of it.
pub fn key(part: &str) -> &str {
    part.split_once([':', '[', '=']).map_or(part, |(key, _)| key.trim_end())
}
