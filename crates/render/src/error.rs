//! What can go wrong, each with its way out.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}; download or save the model again", path.display())]
    File { path: PathBuf, cause: String },
    #[error("the model in {} has no chat template; choose an instruction-tuned model, or put a chat_template.jinja in its folder", .0.display())]
    NoTemplate(PathBuf),
    #[error(
        "the model's chat template cannot be used: {0}; choose another model, or put \
         another chat_template.jinja in its folder"
    )]
    UnusableTemplate(String),
    #[error("the model's chat template {0}; set the tool style to `compact` or `json`")]
    NoToolSupport(String),
    #[error(
        "the model's chat template refuses this conversation: {0}; change the row or leave it out"
    )]
    Refused(String),
    #[error(
        "the model's chat template leaves out {0}; change the row, or use another tool style or model"
    )]
    Lost(String),
    #[error(
        "the model is loaded as an encoder, which reads plain texts and not conversations; choose \
         an instruction-tuned model for this kind of task"
    )]
    Encoder,
    /// The conversation does not have the shape that the call needs.
    #[error("{0}")]
    Conversation(String),
    #[error("the tokenizer failed: {0}; check the model's tokenizer.json")]
    Tokenizer(String),
}

impl From<tokenizers::Error> for Error {
    fn from(error: tokenizers::Error) -> Self {
        Self::Tokenizer(error.to_string())
    }
}
