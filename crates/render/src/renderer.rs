//! A model's tokenizer and template, loaded under a recipe's settings.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use datapalate_data::{Call, Conversation};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::chat::Chat;
use crate::files::{self, ModelFiles};
use crate::probe::{Habits, check_tool_support};
use crate::sentence::Frame;
use crate::shield::{Shield, unshield};
use crate::template::Template;
use crate::vocabulary::Vocabulary;
use crate::{Error, Settings, ToolStyle};

/// Raise this whenever some conversation comes to give other tokens or masks.
const RENDERING: u32 = 1;

pub struct Renderer {
    pub(crate) settings: Settings,
    pub(crate) layout: Arc<Layout>,
    pub(crate) vocabulary: Arc<Vocabulary>,
    pub(crate) shield: Arc<Shield>,
    fingerprint: String,
}

/// How text is laid out for the model.
pub(crate) enum Layout {
    Chat { template: Box<Template>, habits: Habits },
    Encoder(Frame),
}

impl Renderer {
    /// Reads the tokenizer and the chat template in `model_dir`, and checks that they suit `settings`.
    /// A `template` takes the place of the model's own.
    pub fn load(
        model_dir: &Path,
        settings: Settings,
        template: Option<&str>,
    ) -> Result<Self, Error> {
        let files = ModelFiles::read(model_dir, template)?;
        let template = Template::new(&files)?;
        let mut vocabulary =
            Vocabulary::new(&files.tokenizer, files.named_tokens.values()).map_err(|error| {
                Error::File { path: model_dir.join("tokenizer.json"), cause: error.to_string() }
            })?;
        let mut eos_ids = files.eos_ids.clone();
        eos_ids.extend(files.named_tokens.get("eos_token").and_then(|token| vocabulary.id(token)));
        let habits = Habits::probe(&template, &vocabulary, &eos_ids)?;
        vocabulary.treat_as_special(habits.frame.clone());

        let parts = json!([
            RENDERING,
            hex::encode(Sha256::digest(&files.tokenizer)),
            files.template,
            files.tool_template,
            files.named_tokens,
            habits.stop_tokens,
            settings,
        ]);
        let fingerprint = hex::encode(Sha256::digest(parts.to_string()));
        let renderer = Self {
            settings,
            layout: Arc::new(Layout::Chat { template: Box::new(template), habits }),
            shield: Arc::new(vocabulary.shield()?),
            vocabulary: Arc::new(vocabulary),
            fingerprint,
        };
        if settings.tools == ToolStyle::Template {
            check_tool_support(&renderer)?;
        }
        Ok(renderer)
    }

    /// Reads the tokenizer of an encoder, which needs no chat template and takes no conversation.
    pub fn load_encoder(model_dir: &Path, settings: Settings) -> Result<Self, Error> {
        let tokenizer = files::tokenizer(model_dir)?;
        let vocabulary = Vocabulary::new(&tokenizer, std::iter::empty()).map_err(|error| {
            Error::File { path: model_dir.join("tokenizer.json"), cause: error.to_string() }
        })?;
        let frame = Frame::read(model_dir, &vocabulary)?;
        let parts =
            json!([RENDERING, hex::encode(Sha256::digest(&tokenizer)), frame, settings.max_tokens]);
        Ok(Self {
            settings,
            layout: Arc::new(Layout::Encoder(frame)),
            shield: Arc::new(vocabulary.shield()?),
            vocabulary: Arc::new(vocabulary),
            fingerprint: hex::encode(Sha256::digest(parts.to_string())),
        })
    }

    /// The same tokenizer and template under another limit.
    #[must_use]
    pub fn with_max_tokens(&self, max_tokens: usize) -> Self {
        Self {
            settings: Settings { max_tokens, ..self.settings },
            layout: Arc::clone(&self.layout),
            vocabulary: Arc::clone(&self.vocabulary),
            shield: Arc::clone(&self.shield),
            fingerprint: hex::encode(Sha256::digest(format!("{} {max_tokens}", self.fingerprint))),
        }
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

    /// The conversation as the template writes it, with no generation prompt.
    pub fn text(&self, conversation: &Conversation) -> Result<String, Error> {
        Ok(unshield(&Chat::new(self, conversation)?.text()?))
    }

    /// The tokens of plain text; none of them is special.
    pub fn encode_text(&self, text: &str) -> Result<Vec<u32>, Error> {
        Ok(self.vocabulary.encode(&self.shield.text(text)?, &[])?.ids)
    }

    /// The text of `tokens`, special ones included.
    pub fn decode(&self, tokens: &[u32]) -> Result<String, Error> {
        self.vocabulary.decode(tokens)
    }

    /// See [`crate::parse_calls`].
    pub fn parse_calls(&self, reply: &str) -> Result<Vec<Call>, String> {
        crate::parse_calls(self.settings.tools, reply)
    }

    /// The first tokens after which [`Renderer::parse_calls`] fails, whatever follows.
    pub fn false_starts(&self) -> BTreeSet<u32> {
        if self.settings.tools != ToolStyle::Compact {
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
