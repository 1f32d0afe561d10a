//! Token ids for a plain text that is to be embedded.

use std::path::Path;

use serde::Serialize;

use crate::renderer::Layout;
use crate::vocabulary::{Tokens, Vocabulary};
use crate::{Error, Example, Rendered, Renderer, files};

/// What an encoder wants done to every text.
#[derive(Default, Serialize)]
pub struct Frame {
    before: Vec<u32>,
    after: Vec<u32>,
    lower_case: bool,
}

impl Frame {
    pub fn read(folder: &Path, vocabulary: &Vocabulary) -> Result<Self, Error> {
        let (before, after) = vocabulary.frame()?;
        let config = files::json(&folder.join("sentence_bert_config.json"))?;
        Ok(Self { before, after, lower_case: config["do_lower_case"] == true })
    }
}

impl Renderer {
    /// A plain text as one example, all but whose first token is supervised.
    ///
    /// For an encoder it stands between tokens such as `[CLS]` and `[SEP]`. They count towards the
    /// length limit, and it is the text that gives way.
    pub fn sentence(&self, text: &str) -> Result<Rendered, Error> {
        let Frame { before, after, lower_case } = match &*self.layout {
            Layout::Encoder(frame) => frame,
            Layout::Chat { .. } => &Frame::default(),
        };
        let text = if *lower_case { &text.to_lowercase() } else { text };
        let Tokens { ids: own, unread, .. } = self.vocabulary.encode_start(
            &self.shield.text(text)?,
            &[],
            self.settings.max_tokens,
        )?;
        let room = self.settings.max_tokens.saturating_sub(before.len() + after.len());
        let (kept, cut) = own.split_at(own.len().min(room));
        let tokens = [before.as_slice(), kept, after.as_slice()].concat();
        let supervised = (0..tokens.len()).map(|position| position > 0).collect();
        let examples = vec![Example { tokens, supervised }];
        Ok(Rendered { examples, cut_tokens: cut.len() + unread, ..Rendered::default() })
    }
}
