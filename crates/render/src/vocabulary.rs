//! Shielded text to token ids, and back.

use std::collections::BTreeMap;

use tokenizers::normalizer::Range;
use tokenizers::{
    AddedToken, Encoding, Model, NormalizedString, OffsetType, PostProcessor, PreTokenizer, Token,
    Tokenizer,
};

use crate::Error;
use crate::shield::{self, MARK, Shield};

/// A tokenizer needs some 160 bytes for each of a text's, so a long text is read this much at a time.
const WINDOW: usize = 256 << 10;
/// Tokens this near a window's edge may differ from the whole text's, so its neighbour gives them.
const MARGIN: usize = 4 << 10;

pub struct Vocabulary {
    tokenizer: Tokenizer,
    special: BTreeMap<u32, String>,
}

/// Token ids, and the byte of the text at which each begins.
#[derive(Default)]
pub struct Tokens {
    pub ids: Vec<u32>,
    pub starts: Vec<usize>,
    /// About how many more the text has, if only its start was read.
    pub unread: usize,
}

impl Tokens {
    pub fn count_before(&self, byte: usize) -> usize {
        self.starts.partition_point(|&start| start < byte)
    }
}

impl Vocabulary {
    /// `named` tokens count as special even if the tokenizer does not list them, as in transformers.
    pub fn new<'a>(
        json: &str,
        named: impl Iterator<Item = &'a String>,
    ) -> tokenizers::Result<Self> {
        let mut tokenizer = Tokenizer::from_bytes(json)?;
        let added = tokenizer.get_added_tokens_decoder();
        let mut special: BTreeMap<_, _> = added
            .iter()
            .filter(|(_, token)| token.special)
            .map(|(&id, token)| (id, token.content.clone()))
            .collect();
        for text in named {
            let Some(id) = tokenizer.token_to_id(text) else { continue };
            special.insert(id, text.clone());
            if !added.contains_key(&id) {
                tokenizer.add_special_tokens([AddedToken::from(text, true)])?;
            }
        }
        Ok(Self { tokenizer, special })
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        self.tokenizer.token_to_id(token)
    }

    pub fn token(&self, id: u32) -> Option<String> {
        self.tokenizer.id_to_token(id)
    }

    /// The tokens of `text` that were added to the learned ones, special or not, bar white space.
    pub fn added_tokens_in(&self, text: &str) -> Result<Vec<(u32, String)>, Error> {
        let added = self.tokenizer.get_added_vocabulary().get_added_tokens_decoder();
        let ids = self.encode(text, &[])?.ids.into_iter();
        let tokens = ids.filter_map(|id| Some((id, added.get(&id)?.content.clone())));
        Ok(tokens.filter(|(_, token)| !token.trim().is_empty()).collect())
    }

    pub fn treat_as_special(&mut self, tokens: impl IntoIterator<Item = (u32, String)>) {
        self.special.extend(tokens);
    }

    pub fn shield(&self) -> Result<Shield, Error> {
        Shield::new(self.special.values().map(String::as_str))
    }

    /// Encodes shielded `text` so that no token spans one of `breaks`, which are sorted byte offsets.
    pub fn encode(&self, text: &str, breaks: &[usize]) -> Result<Tokens, Error> {
        self.encode_start(text, breaks, usize::MAX)
    }

    /// The same, but it may stop once it has more than `enough` tokens.
    pub fn encode_start(
        &self,
        text: &str,
        breaks: &[usize],
        enough: usize,
    ) -> Result<Tokens, Error> {
        let (mut all, mut done) = (Tokens::default(), 0_usize);
        while done < text.len() && all.ids.len() <= enough {
            // From a token's start if one is near, so that a run of one character stays in step.
            let before = done.saturating_sub(MARGIN);
            let start =
                all.starts.get(all.count_before(before)).filter(|at| **at < done - MARGIN / 2);
            let from = text.floor_char_boundary(start.copied().unwrap_or(before));
            let to = text.floor_char_boundary(from + WINDOW);
            let window_breaks = Vec::from_iter(breaks.iter().filter_map(|at| at.checked_sub(from)));
            let window = self.encode_whole(&text[from..to], &window_breaks)?;
            let end = if to == text.len() { usize::MAX } else { to - MARGIN };
            let fresh = window.count_before(done - from)..window.count_before(end - from);
            all.ids.extend(&window.ids[fresh.clone()]);
            all.starts.extend(window.starts[fresh].iter().map(|start| from + start));
            done = end;
        }
        all.unread = (all.ids.len() * text.len().saturating_sub(done)).div_ceil(done.max(1));
        Ok(all)
    }

    /// These are the tokenizer's own stages, less its padding, truncation and framing tokens.
    fn encode_whole(&self, text: &str, breaks: &[usize]) -> Result<Tokens, Error> {
        let tokenizer = &self.tokenizer;
        let mut pieces = tokenizer
            .get_added_vocabulary()
            .extract_and_normalize(tokenizer.get_normalizer(), text);
        if text.contains(MARK) {
            pieces.normalize(|piece| {
                piece.filter(shield::is_original());
                Ok(())
            })?;
        }
        if let Some(pre_tokenizer) = tokenizer.get_pre_tokenizer() {
            pre_tokenizer.pre_tokenize(&mut pieces)?;
        }
        pieces.split(|_, piece| split_at(piece, breaks))?;
        pieces.tokenize(|piece| self.ordinary_tokens(piece.get()))?;
        let encoding = pieces.into_encoding(None, 0, OffsetType::Byte)?;
        let starts = encoding.get_offsets().iter().map(|&(start, _)| start).collect();
        Ok(Tokens { ids: encoding.get_ids().to_vec(), starts, unread: 0 })
    }

    /// The special tokens that the tokenizer puts around `N - 1` texts: a single one, or a pair.
    pub fn frame<const N: usize>(&self) -> Result<[Vec<u32>; N], Error> {
        const TEXT: u32 = u32::MAX;
        let text = || Encoding::from_tokens(vec![Token::new(TEXT, String::new(), (0, 0))], 0);
        let framed = match self.tokenizer.get_post_processor() {
            Some(processor) => processor.process(text(), (N > 2).then(text), true)?,
            None => text(),
        };
        let mut parts = framed.get_ids().split(|id| *id == TEXT).map(<[u32]>::to_vec);
        Ok(std::array::from_fn(|_| parts.next().unwrap_or_default()))
    }

    pub fn size(&self) -> u32 {
        self.tokenizer.get_vocab_size(true) as u32
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String, Error> {
        Ok(self.tokenizer.decode(ids, false)?)
    }

    /// Some models hold special tokens among their learned ones; those are spelled out instead.
    fn ordinary_tokens(&self, piece: &str) -> tokenizers::Result<Vec<Token>> {
        let model = self.tokenizer.get_model();
        let mut tokens = Vec::new();
        for token in model.tokenize(piece)? {
            let (start, end) = token.offsets;
            match self.special.get(&token.id) {
                Some(text) if piece.get(start..end) == Some(text) => {
                    for character in text.chars() {
                        let spelled = model.tokenize(character.encode_utf8(&mut [0; 4]))?;
                        tokens.extend(
                            spelled
                                .into_iter()
                                .map(|part| Token { offsets: token.offsets, ..part }),
                        );
                    }
                }
                _ => tokens.push(token),
            }
        }
        Ok(tokens)
    }
}

fn split_at(
    piece: NormalizedString,
    breaks: &[usize],
) -> tokenizers::Result<Vec<NormalizedString>> {
    let (start, end) = piece.offsets_original();
    let later = &breaks[breaks.partition_point(|&at| at <= start)..];
    let mut edges: Vec<_> = later.iter().take_while(|&&at| at < end).map(|at| at - start).collect();
    if edges.is_empty() {
        return Ok(vec![piece]);
    }
    edges.insert(0, 0);
    edges.push(end - start);
    let parts = edges.windows(2).map(|edge| piece.slice(Range::Original(edge[0]..edge[1])));
    parts.collect::<Option<_>>().ok_or_else(|| "a turn begins inside a character".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_give_the_tokens_of_the_whole_text() {
        let json = include_str!("../tests/fixtures/tiny/tokenizer.json");
        let vocabulary = Vocabulary::new(json, std::iter::empty()).unwrap();
        let line = |n: usize| format!("The naïve {n} 日本語{}<|im_end|>\n", " ".repeat(n % 9));
        let lines: String = (0..8000).map(line).collect();
        let text = format!("{lines}{}{lines}", "the".repeat(WINDOW / 4));
        let breaks = [5, lines.len() + 1, text.len() - 3];
        let whole = vocabulary.encode_whole(&text, &breaks).unwrap();
        let windowed = vocabulary.encode(&text, &breaks).unwrap();
        assert!(text.len() > 3 * WINDOW);
        assert!(windowed.ids == whole.ids && windowed.starts == whole.starts);

        let start = vocabulary.encode_start(&text, &breaks, 100).unwrap();
        assert!(whole.ids.starts_with(&start.ids) && 2 * start.ids.len() < whole.ids.len());
        assert!(windowed.unread == 0 && start.unread > start.ids.len());
    }
}
