//! Streams a corpus as documents that know their size in tokens.

use std::cell::Cell;
use std::collections::BinaryHeap;

use datapalate_data::ColumnMap;
use datapalate_hub::Hub;
use datapalate_records::Error;
use datapalate_render::{PastReasoning, Renderer, Settings, ToolStyle};
use datapalate_tasks::{document, rng};
use rand::RngExt;
use rayon::prelude::*;

/// Documents that are tokenised side by side.
const AT_ONCE: usize = 64;
/// How many tokens a cut may fall short before it is given up. A character has at most four.
const RETREATS: usize = 16;

#[derive(Clone)]
pub struct Document {
    pub text: String,
    pub tokens: usize,
}

/// A corpus, and the seed of its documents' lots.
#[derive(Clone, Copy)]
pub struct Draw<'a> {
    pub source: &'a str,
    pub map: &'a ColumnMap,
    pub seed: u64,
}

pub struct Sample {
    /// It holds the documents whose lots are no higher.
    pub last_lot: u64,
    pub tokens: usize,
}

pub struct Tokenizer(Renderer);

impl Tokenizer {
    /// The model needs no chat template.
    pub fn load(model: &str, revision: Option<&str>) -> Result<Self, Error> {
        let folder = Hub::from_env().tokenizer_dir(model, revision)?;
        let settings = Settings {
            tools: ToolStyle::Compact,
            past_reasoning: PastReasoning::Keep,
            max_tokens: 1 << 20,
            thinking: false,
        };
        Ok(Self(Renderer::load_encoder(&folder, settings)?))
    }

    fn counted(&self, text: String) -> Result<Document, Error> {
        Ok(Document { tokens: self.0.encode_text(&text)?.len(), text })
    }

    /// Each document draws a lot by the seed. Those whose lots are `wanted` come, each with its own.
    pub fn read<'a, F: Fn(u64) -> bool>(
        &'a self,
        corpus: Draw,
        wanted: F,
    ) -> Result<impl Iterator<Item = Result<(u64, Document), Error>> + use<'a, F>, Error> {
        let mut lots = rng("mix lots", &[corpus.seed]);
        let mut texts = datapalate_data::rows(corpus.source, corpus.map)?
            .map(|row| {
                row.and_then(|row| {
                    document(&row).map_err(|problem| problem.at(&row.file, row.line))
                })
            })
            .map(move |text| (lots.random(), text))
            .filter(move |(lot, text)| text.is_err() || wanted(*lot));
        let some = move || {
            let some: Vec<_> = texts.by_ref().take(AT_ONCE).collect();
            let counted = some.into_par_iter().map(|(lot, text)| Ok((lot, self.counted(text?)?)));
            Some(counted.collect::<Vec<_>>()).filter(|some| !some.is_empty())
        };
        Ok(std::iter::from_fn(some).flatten())
    }

    /// The fewest documents, lowest lots first, that have `tokens` tokens, or else all. Only those
    /// whose lots are still in the running are tokenised.
    pub fn sample(&self, corpus: Draw, tokens: usize) -> Result<Sample, Error> {
        let (last_lot, mut held, mut total) = (Cell::new(u64::MAX), BinaryHeap::new(), 0);
        for drawn in self.read(corpus, |lot| lot <= last_lot.get())? {
            let (lot, document) = drawn?;
            held.push((lot, document.tokens));
            total += document.tokens;
            while let Some(&(lot, length)) = held.peek().filter(|_| total >= tokens) {
                last_lot.set(lot);
                if total - length < tokens {
                    break;
                }
                total -= length;
                held.pop();
            }
        }
        Ok(Sample { last_lot: last_lot.get(), tokens: total })
    }

    /// The document, or its longest start with at most `most` tokens. That is counted anew, since a
    /// text that is cut need not keep its last tokens.
    pub fn fitted(&self, whole: &Document, most: usize) -> Result<Option<Document>, Error> {
        if whole.tokens <= most {
            return Ok(Some(whole.clone()));
        }
        let tokens = if most > 0 { self.0.encode_text(&whole.text)? } else { Vec::new() };
        for length in (1..=most).rev().take(RETREATS) {
            let start = self.counted(self.0.decode(&tokens[..length])?)?;
            let ends_whole = !start.text.ends_with(char::REPLACEMENT_CHARACTER);
            if start.tokens <= most && ends_whole && !start.text.trim().is_empty() {
                return Ok(Some(start));
            }
        }
        Ok(None)
    }
}
