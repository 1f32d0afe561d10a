//! Streams a corpus as documents that know their size in tokens.

use datapalate_data::ColumnMap;
use datapalate_render::{PastReasoning, Renderer, Settings, ToolStyle};
use datapalate_tasks::document;
use rayon::prelude::*;

use crate::Error;

/// Documents that are tokenised side by side.
const AT_ONCE: usize = 64;
/// How many tokens a cut may fall short before it is given up. A character has at most four.
const RETREATS: usize = 16;

#[derive(Clone)]
pub struct Document {
    pub text: String,
    pub tokens: usize,
}

pub struct Tokenizer(Renderer);

impl Tokenizer {
    /// The model needs no chat template.
    pub fn load(model: &str, revision: Option<&str>) -> Result<Self, Error> {
        let folder = datapalate_hub::tokenizer_dir(model, revision)?;
        let settings = Settings {
            tools: ToolStyle::Compact,
            past_reasoning: PastReasoning::Keep,
            max_tokens: 1 << 20,
        };
        Ok(Self(Renderer::load_encoder(&folder, settings)?))
    }

    fn counted(&self, text: String) -> Result<Document, Error> {
        Ok(Document { tokens: self.0.encode_text(&text)?.len(), text })
    }

    pub fn read<'a>(
        &'a self,
        source: &str,
        map: &ColumnMap,
    ) -> Result<impl Iterator<Item = Result<Document, Error>> + use<'a>, Error> {
        let mut rows = datapalate_data::rows(source, map)?;
        let some = move || {
            let some: Vec<_> = rows.by_ref().take(AT_ONCE).collect();
            let counted = some.into_par_iter().map(|row| {
                let row = row?;
                self.counted(document(&row).map_err(|problem| problem.at(&row.file, row.line))?)
            });
            Some(counted.collect::<Vec<_>>()).filter(|some| !some.is_empty())
        };
        Ok(std::iter::from_fn(some).flatten())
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
