use std::fmt;

use datapalate_data::Problem;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user asked for something that cannot be done.
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    Rows(Problems),
    #[error(transparent)]
    Hub(#[from] datapalate_hub::Error),
    #[error(transparent)]
    Render(#[from] datapalate_render::Error),
    #[error(transparent)]
    Engine(#[from] datapalate_engine::Error),
    #[error("the scoring command `{command}` {fault}")]
    Scorer { command: String, fault: String },
    #[error("the terminal task cannot be run here: {0}")]
    Terminal(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    pub fn is_input(&self) -> bool {
        match self {
            Self::Input(_) | Self::Rows(_) | Self::Render(_) => true,
            Self::Hub(error) => error.is_input(),
            Self::Engine(error) => error.is_input(),
            Self::Scorer { .. } | Self::Terminal(_) | Self::Io(_) => false,
        }
    }
}

impl From<datapalate_sandbox::Error> for Error {
    fn from(error: datapalate_sandbox::Error) -> Self {
        Self::Terminal(match error {
            // A model's commands are never run without isolation, so that is not offered.
            datapalate_sandbox::Error::Unavailable { cause, remedy } => {
                format!("{cause}. {remedy}")
            }
            other => other.to_string(),
        })
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Rows(Problems { first: vec![problem], count: 1 })
    }
}

/// The first few problems of a file, and how many there are in all.
#[derive(Clone, Debug, Default)]
pub struct Problems {
    pub first: Vec<Problem>,
    pub count: usize,
}

impl Problems {
    const SHOWN: usize = 10;

    pub fn push(&mut self, problem: Problem) {
        self.count += 1;
        if self.first.len() < Self::SHOWN {
            self.first.push(problem);
        }
    }

    pub fn extend(&mut self, others: Self) {
        self.count += others.count - others.first.len();
        others.first.into_iter().for_each(|problem| self.push(problem));
    }

    /// Adds one that is shown however many there are.
    pub fn lead_with(&mut self, problem: Problem) {
        self.count += 1;
        self.first.insert(0, problem);
        self.first.truncate(Self::SHOWN);
    }

    pub fn into_result(self) -> Result<(), Error> {
        if self.count == 0 { Ok(()) } else { Err(Error::Rows(self)) }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (1, [only]) = (self.count, self.first.as_slice()) {
            return only.fmt(f);
        }
        write!(f, "{} problems", self.count)?;
        if self.count > self.first.len() {
            write!(f, "; the first {}", self.first.len())?;
        }
        self.first.iter().try_for_each(|problem| write!(f, "\n  {problem}"))
    }
}
