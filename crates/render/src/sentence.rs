//! Token ids for a plain text that is to be embedded.

use crate::renderer::{Frame, Layout};
use crate::vocabulary::Tokens;
use crate::{Error, Example, Rendered, Renderer};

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
        let Tokens { ids: text_ids, unread, .. } = self.vocabulary.encode_start(
            &self.shield.text(text)?,
            &[],
            self.settings.max_tokens,
        )?;
        let room = self.settings.max_tokens.saturating_sub(before.len() + after.len());
        let (kept, cut) = text_ids.split_at(text_ids.len().min(room));
        let tokens = [before.as_slice(), kept, after.as_slice()].concat();
        let supervised = (0..tokens.len()).map(|position| position > 0).collect();
        let examples = vec![Example { tokens, supervised }];
        Ok(Rendered { examples, cut_tokens: cut.len() + unread, ..Rendered::default() })
    }
}
