//! How much of a gold answer a reply has, from 0 to 1.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::{composed, pattern, pieces, words};

const FULL_STOPS: [char; 7] = ['.', '।', '۔', '։', '።', '။', '។'];
const ARTICLES: [&str; 3] = ["a", "an", "the"];

/// Digits and their marks, with any Latin letters that they are joined to, as in `v1.10`.
static DIGITS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^\+|[a-z]*)\.?[0-9]+(?:[.,][0-9]+)*"));
static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\+?([0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.([0-9]*?)0*)?$"));
/// The groups hold the marks that are part of a number.
static PUNCTUATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:(-)\p{Sc}?)?(\d+(?:[\p{P}[:punct:]]\d+)*)|[\p{P}[:punct:]]"));

/// Lower case, and one spelling for each number. They stay text, so that long ones are not rounded.
fn plain(text: &str) -> String {
    let respelt = |digits: &Captures| {
        let Some(number) = NUMBER.captures(&digits[0]) else { return digits[0].to_owned() };
        let whole = format!("{:0>1}", number[1].replace(',', ""));
        match number.get(2).filter(|fraction| !fraction.is_empty()) {
            Some(fraction) => format!("{whole}.{}", fraction.as_str()),
            None => whole,
        }
    };
    DIGITS.replace_all(composed(text).to_lowercase().trim(), respelt).into_owned()
}

/// Ignores case, spacing and a closing full stop. Other marks may matter.
pub fn spelling(text: &str) -> String {
    let text = plain(text);
    Vec::from_iter(pieces(text.strip_suffix(FULL_STOPS).unwrap_or(&text))).join(" ")
}

pub fn exact(answer: &str, output: &str) -> f64 {
    f64::from(spelling(answer) == spelling(output))
}

/// SQuAD's F1 over bags of words, without case, articles or punctuation, bar that of numbers.
pub fn token_f1(answer: &str, output: &str) -> f64 {
    let bag = |text: &str| {
        let mut counts: HashMap<String, usize> = HashMap::new();
        for word in words(&plain(text)).map(|word| PUNCTUATION.replace_all(word, "$1$2")) {
            if !word.is_empty() && !ARTICLES.contains(&&*word) {
                *counts.entry(word.into_owned()).or_default() += 1;
            }
        }
        counts
    };
    let (gold, found) = (bag(answer), bag(output));
    if gold.is_empty() {
        // An answer such as "A" or "?" has no word left to overlap with.
        return exact(answer, output);
    }
    let shared: usize = gold.iter().map(|(word, n)| *n.min(found.get(word).unwrap_or(&0))).sum();
    2.0 * shared as f64 / gold.values().chain(found.values()).sum::<usize>() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_match_forgives_case_and_spacing_but_not_signs_or_points() {
        assert_eq!(exact("New  York", " new york."), 1.0);
        for (answer, output) in [("-1", "1"), ("1.5", "15"), ("A", ""), ("Paris", "Paris, France")]
        {
            assert_eq!(exact(answer, output), 0.0, "{answer} {output}");
        }
    }

    #[test]
    fn f1_counts_shared_words_once_each() {
        // Precision 2/4 and recall 2/3.
        assert!((token_f1("The red fox jumps", "red, red fox sleeps!") - 4.0 / 7.0).abs() < 1e-12);
        assert_eq!(token_f1("fox", ""), 0.0);
        assert_eq!((token_f1("A", "a"), token_f1("A", "the")), (1.0, 0.0));
        assert_eq!(token_f1("U.S. (well-known)", "us wellknown"), 1.0);
    }

    #[test]
    fn equal_numbers_match_and_no_others() {
        let both = |(a, b)| [exact(a, b), token_f1(a, b), exact(b, a), token_f1(b, a)];
        for equal in [
            ("29", "29.00"),
            ("29", "29."),
            ("$1,200.50 each", "$1200.5 each"),
            ("-0.5", "−.50"),
            ("+5", "5"),
            ("２９度", "29.0度。"),
        ] {
            assert_eq!(both(equal), [1.0; 4], "{equal:?}");
        }
        for unequal in [
            ("1.5", "15"),
            ("1,5", "15"),
            (".5", "5"),
            ("-5", "5"),
            ("-$5", "$5"),
            ("100", "1"),
            ("1/2", "12"),
            ("3:15", "315"),
            ("1e-5", "1e5"),
            ("1.2.10", "1.2.1"),
            ("v3.10", "v3.1"),
            ("9007199254740993", "9007199254740992"),
        ] {
            assert_eq!(both(unequal), [0.0; 4], "{unequal:?}");
        }
    }

    #[test]
    fn scripts_without_spaces_are_matched_by_character() {
        // Precision 5/6 and recall 5/5.
        assert!((token_f1("北京是首都。", "北京是个首都") - 10.0 / 11.0).abs() < 1e-12);
        assert_eq!(token_f1("กรุงเทพ", "กรุง"), 2.0 / 3.0);
        for (answer, output) in
            [("北京", "北京。"), ("是，对", "是, 对"), ("é", "e\u{301}"), ("घर", "घर।")]
        {
            assert_eq!(exact(answer, output), 1.0, "{answer} {output}");
        }
        assert_eq!(exact("北京", "京北"), 0.0);
    }
}
