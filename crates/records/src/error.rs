//! The one error of all that stands on records.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user, or an agent, asked for something that cannot be done.
    #[error("{0}")]
    Input(String),
    #[error("the agent failed: {0}")]
    Agent(String),
    #[error("the helper model's server failed: {0}")]
    Helper(String),
    /// A job failed, and not for what it was given.
    #[error("{0}")]
    Job(String),
    #[error(transparent)]
    Tasks(#[from] datapalate_tasks::Error),
    #[error(transparent)]
    Hub(#[from] datapalate_hub::Error),
    #[error(transparent)]
    Render(#[from] datapalate_render::Error),
    #[error(transparent)]
    Engine(#[from] datapalate_engine::Error),
    #[error(transparent)]
    Store(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Stats(#[from] datapalate_stats::Error),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<datapalate_data::Problem> for Error {
    fn from(problem: datapalate_data::Problem) -> Self {
        Self::Tasks(problem.into())
    }
}

impl Error {
    /// Whether other input would mend it, as opposed to another machine or another try.
    pub fn is_input(&self) -> bool {
        match self {
            Self::Input(_) | Self::Render(_) | Self::Stats(_) => true,
            Self::Tasks(error) => error.is_input(),
            Self::Hub(error) => error.is_input(),
            Self::Engine(error) => error.is_input(),
            Self::Agent(_)
            | Self::Helper(_)
            | Self::Job(_)
            | Self::Store(_)
            | Self::Record(_)
            | Self::Io(_) => false,
        }
    }
}
