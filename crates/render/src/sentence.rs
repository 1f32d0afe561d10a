//! Token ids for a plain text that is to be embedded or classified.

use crate::renderer::{Frame, Layout};
use crate::vocabulary::Tokens;
use crate::{Error, Example, Rendered, Renderer};

static UNFRAMED: Frame = Frame {
    before: Vec::new(),
    after: Vec::new(),
    lower_case: false,
    of_pair: [Vec::new(), Vec::new(), Vec::new()],
};

impl Renderer {
    /// [`Self::sentence`], of what is searched for.
    pub fn query(&self, text: &str) -> Result<Rendered, Error> {
        self.sentence(&format!("{}{text}", self.prefixes.query))
    }

    /// [`Self::sentence`], of what is searched.
    pub fn document(&self, text: &str) -> Result<Rendered, Error> {
        self.sentence(&format!("{}{text}", self.prefixes.document))
    }

    /// A plain text as one example, all but whose first token is supervised.
    ///
    /// For an encoder it stands between tokens such as `[CLS]` and `[SEP]`. They count towards the
    /// length limit, and it is the text that gives way.
    pub fn sentence(&self, text: &str) -> Result<Rendered, Error> {
        let (Frame { before, after, .. }, text) = (self.frame(), self.plain(text)?);
        let room = self.settings.max_tokens.saturating_sub(before.len() + after.len());
        let kept = &text.ids[..text.ids.len().min(room)];
        Ok(example([before, kept, after].concat(), length(&text) - kept.len()))
    }

    /// The same for two texts. The longer gives way first, as in transformers.
    pub fn sentence_pair(&self, first: &str, second: &str) -> Result<Rendered, Error> {
        let ([before, between, after], a, b) =
            (&self.frame().of_pair, self.plain(first)?, self.plain(second)?);
        let room =
            self.settings.max_tokens.saturating_sub(before.len() + between.len() + after.len());
        let half = (room + usize::from(length(&a) > length(&b))) / 2;
        let of_a = &a.ids[..a.ids.len().min(half.max(room.saturating_sub(length(&b))))];
        let of_b = &b.ids[..b.ids.len().min(room - of_a.len())];
        let cut = length(&a) + length(&b) - of_a.len() - of_b.len();
        Ok(example([before, of_a, between, of_b, after].concat(), cut))
    }

    fn frame(&self) -> &Frame {
        match &*self.layout {
            Layout::Encoder(frame) => frame,
            Layout::Chat { .. } => &UNFRAMED,
        }
    }

    fn plain(&self, text: &str) -> Result<Tokens, Error> {
        let text = if self.frame().lower_case { &text.to_lowercase() } else { text };
        self.vocabulary.encode_start(&self.shield.text(text)?, &[], self.settings.max_tokens)
    }
}

fn length(text: &Tokens) -> usize {
    text.ids.len() + text.unread
}

fn example(tokens: Vec<u32>, cut_tokens: usize) -> Rendered {
    let supervised = (0..tokens.len()).map(|position| position > 0).collect();
    Rendered { examples: vec![Example { tokens, supervised }], cut_tokens, ..Rendered::default() }
}
