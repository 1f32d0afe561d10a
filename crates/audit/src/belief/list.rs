//! An answer, taken apart.

pub struct List<'a> {
    pub opening: &'a str,
    pub parts: Vec<&'a str>,
    pub joint: Option<&'a str>,
    pub closing: &'a str,
}

impl<'a> List<'a> {
    /// Commas, semicolons and line breaks part it, unless they are in brackets or quotes.
    pub fn of(answer: &'a str) -> Self {
        let is_json = answer.starts_with(['{', '['])
            && serde_json::from_str::<serde_json::Value>(answer).is_ok();
        let inside =
            if is_json { &answer.trim_end()[1..answer.trim_end().len() - 1] } else { answer };
        let (mut depth, mut in_quotes, mut escaped) = (0usize, false, false);
        let parts_here = |sign: char| {
            in_quotes ^= sign == '"' && !escaped;
            escaped = sign == '\\' && !escaped;
            match sign {
                '(' | '[' | '{' if !in_quotes => depth += 1,
                ')' | ']' | '}' if !in_quotes => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0 && !in_quotes && [',', ';', '\n'].contains(&sign)
        };
        let parts =
            Vec::from_iter(inside.split(parts_here).map(str::trim).filter(|it| !it.is_empty()));
        let start = |part: &str| part.as_ptr().addr() - answer.as_ptr().addr();
        let end = |part: &str| start(part) + part.len();
        Self {
            opening: &answer[..start(parts.first().unwrap_or(&inside))],
            closing: &answer[end(parts.last().unwrap_or(&inside))..],
            joint: parts.get(1).map(|second| &answer[end(parts[0])..start(second)]),
            parts,
        }
    }
}

/// The name before a part's value, as in `"city": "Oslo"` or `area[riverside]`, or else all of it.
pub fn key(part: &str) -> &str {
    part.split_once([':', '[', '=']).map_or(part, |(key, _)| key.trim_end())
}
