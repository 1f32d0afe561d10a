//! The two things that a model can be evaluated on.

use datapalate_data::{Body, Conversation};

use super::replay::Replay;
use super::rollout::Game;
use super::{Episode, Scenario};
use crate::{Error, Row};

pub enum Item<'a> {
    /// Played in an environment.
    Scenario(Scenario),
    /// A good trajectory through an environment that is not here to be run.
    Recording(&'a Conversation),
}

impl<'a> Item<'a> {
    pub fn of(row: &'a Row) -> Result<Self, Error> {
        match &row.body {
            Body::Chat { conversation, .. } => Ok(Self::Recording(conversation)),
            Body::Item(item) => Scenario::read(item).map(Self::Scenario).map_err(Error::Input),
            _ => Err(Error::Input("it is neither a scenario nor a trajectory".into())),
        }
    }

    pub fn solution(&self) -> Conversation {
        match self {
            Self::Scenario(scenario) => scenario.solution(),
            Self::Recording(recording) => (*recording).clone(),
        }
    }

    pub fn start(&self) -> Box<dyn Game + '_> {
        match self {
            Self::Scenario(scenario) => Box::new(Episode::new(scenario)),
            Self::Recording(recording) => Box::new(Replay::new(recording)),
        }
    }
}
