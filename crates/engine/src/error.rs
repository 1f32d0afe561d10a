use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the native engine does not support {0}. It runs Llama, SmolLM2, Qwen2 and Qwen3 \
         decoders: choose one of those, such as HuggingFaceTB/SmolLM2-135M-Instruct, or use \
         --engine torch"
    )]
    Unsupported(String),
    #[error("{}: {cause}. Download or save it again", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("{0}")]
    Invalid(String),
    #[error("training diverged at step {0}: the loss is not finite. Lower the learning rate")]
    Diverged(usize),
    #[error("the model's output is not finite. Lower the learning rate, or check its weights")]
    NotFinite,
    /// Of an engine in another process, with its cause and remedy.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    pub(crate) fn damaged(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }

    /// Whether the fault lies in what the user asked for, and not in the machine or the training.
    pub fn is_input(&self) -> bool {
        matches!(self, Self::Unsupported(_) | Self::Invalid(_))
    }
}
