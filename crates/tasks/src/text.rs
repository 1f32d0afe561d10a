//! When two texts say the same.

/// Lower-case words, without the punctuation around them. A sign that stands alone is a word.
pub fn normalised(text: &str) -> String {
    let lower = text.to_lowercase();
    let words = lower
        .split_whitespace()
        .map(|word| word.trim_matches(['.', ',', '?', '!', ';', ':', '"', '\'']));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
