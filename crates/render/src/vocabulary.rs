//! Shielded text to token ids, and back.

use std::collections::BTreeMap;

use tokenizers::normalizer::Range;
use tokenizers::{
    AddedToken, Encoding, Model, NormalizedString, OffsetType, PostProcessor, PreTokenizer, Token,
    Tokenizer,
};

use crate::Error;
use crate::shield::{self, MARK, Shield};

pub struct Vocabulary {
    tokenizer: Tokenizer,
    special: BTreeMap<u32, String>,
}

/// Token ids, and the byte of the text at which each begins.
pub struct Tokens {
    pub ids: Vec<u32>,
    pub starts: Vec<usize>,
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
    ///
    /// These are the tokenizer's own stages, less its padding, truncation and framing tokens.
    pub fn encode(&self, text: &str, breaks: &[usize]) -> Result<Tokens, Error> {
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
        Ok(Tokens { ids: encoding.get_ids().to_vec(), starts })
    }

    /// The special tokens that the tokenizer puts before a single text, and after it.
    pub fn frame(&self) -> Result<(Vec<u32>, Vec<u32>), Error> {
        const TEXT: u32 = u32::MAX;
        let mut framed = Encoding::from_tokens(vec![Token::new(TEXT, String::new(), (0, 0))], 0);
        if let Some(processor) = self.tokenizer.get_post_processor() {
            framed = processor.process(framed, None, true)?;
        }
        let mut sides = framed.get_ids().split(|id| *id == TEXT).map(<[u32]>::to_vec);
        Ok((sides.next().unwrap_or_default(), sides.next().unwrap_or_default()))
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
