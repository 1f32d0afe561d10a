//! What the model has in its context. Each change is stored first, so that a resumed run rebuilds it.

use datapalate_arena::Tools;
use datapalate_records::Error;
use datapalate_records::trajectory::Event;
use genai::chat::{ChatMessage, ChatRole, ContentPart, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::json;

const FORGOTTEN: &str = "Earlier turns no longer fit your context, and were dropped. Your files \
                         are as you left them, and quota_remaining says what you have spent.";
/// No result is cut shorter than this to make room.
const SHORTEST_RESULT: usize = 500;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Add(ChatMessage),
    Shorten {},
}

pub struct Transcript<'a> {
    tools: &'a Tools<'a>,
    /// The prompt is first, and stays.
    pub messages: Vec<ChatMessage>,
    /// With those that were dropped.
    pub replies: usize,
    /// Whether the server refuses thinking once anything before it has changed.
    binds_thinking: bool,
}

impl<'a> Transcript<'a> {
    pub fn stored(tools: &'a Tools<'a>, binds_thinking: bool) -> Result<Self, Error> {
        let mut transcript = Self { tools, messages: Vec::new(), replies: 0, binds_thinking };
        for event in tools.events()? {
            if let Event::State { state } = event {
                transcript.apply(serde_json::from_value(state)?);
            }
        }
        Ok(transcript)
    }

    pub fn add(&mut self, message: ChatMessage) -> Result<(), Error> {
        self.change(Change::Add(message))
    }

    /// Returns whether there was anything to leave out.
    pub fn shorten(&mut self) -> Result<bool, Error> {
        let before = self.bytes();
        self.change(Change::Shorten {})?;
        Ok(self.bytes() != before)
    }

    pub fn bytes(&self) -> usize {
        self.messages.iter().map(ChatMessage::size).sum()
    }

    fn change(&mut self, change: Change) -> Result<(), Error> {
        self.tools.record(Event::State { state: json!(change) })?;
        self.apply(change);
        Ok(())
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Add(message) => {
                self.replies += usize::from(message.role == ChatRole::Assistant);
                self.messages.push(message);
            }
            Change::Shorten {} => {
                self.halve();
                if self.binds_thinking {
                    self.messages.iter_mut().for_each(forget_thinking);
                }
            }
        }
    }

    /// Drops the older half of the turns or, of the only one left, half of each result. A turn
    /// goes whole, since providers refuse a result without its call.
    fn halve(&mut self) {
        let starts_turn = |at: &usize| self.messages[*at].role == ChatRole::Assistant;
        let turns: Vec<usize> = (0..self.messages.len()).filter(starts_turn).collect();
        if turns.len() > 1 {
            self.messages.splice(1..turns[turns.len() / 2], [ChatMessage::user(FORGOTTEN)]);
            return;
        }
        for part in self.messages.iter_mut().flat_map(|message| message.content.iter_mut()) {
            if let ContentPart::ToolResponse(result) = part
                && result.content.len() > 2 * SHORTEST_RESULT
            {
                result.content = cut(&result.content, result.content.len() / 2);
            }
        }
    }
}

fn forget_thinking(message: &mut ChatMessage) {
    let kept = message.content.iter().cloned().filter_map(|part| match part {
        ContentPart::ToolCall(call) => Some(ToolCall { thought_signatures: None, ..call }.into()),
        ContentPart::Text(_) | ContentPart::ToolResponse(_) => Some(part),
        _ => None,
    });
    message.content = Vec::from_iter(kept).into();
}

/// The start and the end of a text that is longer than `most` bytes.
pub fn cut(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    let (start, end) =
        (text.floor_char_boundary(most / 2), text.ceil_char_boundary(text.len() - most / 2));
    format!("{}\n[{} bytes left out]\n{}", &text[..start], end - start, &text[end..])
}
