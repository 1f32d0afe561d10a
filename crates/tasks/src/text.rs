//! When two texts say the same.

use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

/// The scripts that put no space between words.
const UNSPACED: &str =
    r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}";
/// What opens or closes a sentence, a clause or a quotation, in any script.
const MARKS: &str = r"\p{Terminal_Punctuation}\p{Quotation_Mark}¿¡…་";

static PIECE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+")));
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let edge = format!(r"[^\s{UNSPACED}{MARKS}]");
    pattern(&format!(
        r"[[{UNSPACED}]--[{MARKS}]]\p{{M}}*|(?:\.[0-9]|{edge})(?:[^\s{UNSPACED}]*{edge})?"
    ))
});

pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a constant")
}

/// The text with one spelling for what reads the same: composed accents, one width, plain quotes and
/// hyphens. Not NFKC, by which 2² would be 22.
pub fn composed(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            // These marks hold the space that follows them.
            '。' | '｡' => plain.push_str(". "),
            '，' | '、' | '､' => plain.push_str(", "),
            '\u{ff01}'..='\u{ffee}' => plain.extend([character].into_iter().nfkc()),
            '‘' | '’' => plain.push('\''),
            '“' | '”' => plain.push('"'),
            '−' | '‐' | '‑' | '–' => plain.push('-'),
            '\u{200b}' => plain.push(' '),
            _ => plain.push(character),
        }
    }
    if plain.is_ascii() { plain } else { plain.nfc().collect() }
}

/// The text's [`words`] in lower case, with one space between them.
pub fn normalised(text: &str) -> String {
    Vec::from_iter(words(&composed(text).to_lowercase())).join(" ")
}

/// Words without the punctuation around them. In a script without spaces each character is one, and
/// so is a sign that stands alone.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    WORD.find_iter(text).map(|word| word.as_str())
}

/// The same, with all punctuation kept.
pub(crate) fn pieces(text: &str) -> impl Iterator<Item = &str> {
    PIECE.find_iter(text).map(|piece| piece.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn composition_width_and_any_scripts_punctuation_make_no_difference() {
        for (a, b) in [
            ("Cafe\u{301} ouvert?", "café ouvert"),
            ("\u{1112}\u{1161}\u{11ab}", "한"),
            ("首都是哪里？", "首都是哪里"),
            ("你好，世界。", "你好, 世界!"),
            ("「ｶﾞｽ」ＡＢＣ１２", "ガス abc12"),
            ("¿Qué?", "qué"),
            ("كيف حالك؟", "كيف حالك"),
            ("यह घर है।", "यह घर है"),
            ("“Don’t”", "don't"),
        ] {
            assert_eq!(normalised(a), normalised(b));
        }
        for (a, b) in [("2²", "22"), ("-5", "5"), (".5", "5"), ("1.5", "15"), ("2 + 2", "2 - 2")] {
            assert_ne!(normalised(a), normalised(b));
        }
    }

    #[test]
    fn a_character_is_a_word_where_a_script_has_no_spaces() {
        let split = |text| Vec::from_iter(words(text)).join("|");
        assert_eq!(split("用Rust写了1.5天。"), "用|Rust|写|了|1.5|天");
        assert_eq!(split("ที่นี่"), "ที่|นี่");
        assert_eq!(split("\"Well, it's 한국어!\""), "Well|it's|한국어");
    }
}
