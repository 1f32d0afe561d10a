//! A model's tokenizer and template, loaded under a recipe's settings.

use std::collections::BTreeSet;
use std::sync::Arc;

use datapalate_data::Call;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::probe::{Habits, OPENED};
use crate::shield::Shield;
use crate::style::{THINK, join_reasoning};
use crate::template::Template;
use crate::vocabulary::Vocabulary;
use crate::{Error, Prefixes, Settings, ToolStyle};

pub struct Renderer {
    pub(crate) settings: Settings,
    pub(crate) layout: Arc<Layout>,
    pub(crate) vocabulary: Arc<Vocabulary>,
    pub(crate) shield: Arc<Shield>,
    pub(crate) prefixes: Prefixes,
    pub(crate) fingerprint: String,
}

/// How text is laid out for the model.
pub(crate) enum Layout {
    Chat { template: Box<Template>, habits: Habits },
    Encoder(Frame),
}

/// What an encoder wants done to every text.
#[derive(Serialize)]
pub(crate) struct Frame {
    pub before: Vec<u32>,
    pub after: Vec<u32>,
    pub lower_case: bool,
    /// Before, between and after the texts of a pair. The fingerprint has them in the tokenizer.
    #[serde(skip)]
    pub of_pair: [Vec<u32>; 3],
}

impl Renderer {
    /// The same tokenizer and template under another limit.
    #[must_use]
    pub fn with_max_tokens(&self, max_tokens: usize) -> Self {
        Self {
            settings: Settings { max_tokens, ..self.settings },
            layout: Arc::clone(&self.layout),
            vocabulary: Arc::clone(&self.vocabulary),
            shield: Arc::clone(&self.shield),
            prefixes: self.prefixes.clone(),
            fingerprint: hex::encode(Sha256::digest(format!("{} {max_tokens}", self.fingerprint))),
        }
    }

    /// For a model that is told which texts are queries, and which are documents.
    #[must_use]
    pub fn with_prefixes(mut self, prefixes: Prefixes) -> Self {
        if prefixes != Prefixes::default() {
            let parts = serde_json::json!([self.fingerprint, prefixes.query, prefixes.document]);
            self.fingerprint = hex::encode(Sha256::digest(parts.to_string()));
        }
        Self { prefixes, ..self }
    }

    /// A SHA-256, in hex, of everything that decides the tokens and masks.
    pub fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    /// The recipe's limit on an example's length.
    pub fn max_tokens(&self) -> usize {
        self.settings.max_tokens
    }

    /// The tokens that end a reply: the template's end-of-turn token, then the model's own.
    pub fn stop_tokens(&self) -> &[u32] {
        match &*self.layout {
            Layout::Chat { habits, .. } => &habits.stop_tokens,
            Layout::Encoder(_) => &[],
        }
    }

    /// The tokens of plain text; none of them is special.
    pub fn encode_text(&self, text: &str) -> Result<Vec<u32>, Error> {
        Ok(self.vocabulary.encode(&self.shield.text(text)?, &[])?.ids)
    }

    /// The text of `tokens`, special ones included.
    pub fn decode(&self, tokens: &[u32]) -> Result<String, Error> {
        self.vocabulary.decode(tokens)
    }

    /// What a model wrote after `prompt`, in one form for all models: any reasoning between think
    /// tags, and then the answer.
    pub fn reply(&self, prompt: &[u32], written: &[u32]) -> Result<String, Error> {
        let text = self.decode(written)?;
        let Layout::Chat { habits, .. } = &*self.layout else { return Ok(text) };
        let ending = self.decode(&prompt[prompt.len().saturating_sub(OPENED.len())..])?;
        if ending.trim_end().ends_with(THINK[0]) {
            return Ok(format!("{OPENED}{text}"));
        }
        let parted = habits.answer_marks.iter().find_map(|mark| text.rsplit_once(mark));
        let Some((before, answer)) = parted else { return Ok(text) };
        Ok(match before.trim().trim_start_matches(&habits.reasoning_mark).trim() {
            "" => answer.into(),
            reasoning => join_reasoning(reasoning, answer),
        })
    }

    /// See [`crate::parse_calls`].
    pub fn parse_calls(&self, reply: &str) -> Result<Vec<Call>, String> {
        crate::parse_calls(self.settings.tools, reply)
    }

    /// The first tokens after which [`Renderer::parse_calls`] fails, whatever follows.
    pub fn false_starts(&self) -> BTreeSet<u32> {
        let starts_freely =
            matches!(&*self.layout, Layout::Chat { habits, .. } if habits.leads_replies());
        if self.settings.tools != ToolStyle::Compact || starts_freely {
            return BTreeSet::new();
        }
        // A reply opens with its list or its reasoning. Part of a character may yet be a space.
        let is_false = |text: String| {
            text.trim_start().starts_with(|first| !['[', '<', '\u{fffd}'].contains(&first))
        };
        (0..self.vocabulary.size())
            .filter(|token| self.decode(&[*token]).is_ok_and(is_false))
            .collect()
    }
}

impl std::fmt::Debug for Renderer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Renderer").field("settings", &self.settings).finish_non_exhaustive()
    }
}
