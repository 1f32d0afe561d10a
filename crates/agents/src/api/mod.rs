use datapalate_lab::optimize::Tools;
use datapalate_lab::{Entrant, Error};
use datapalate_tasks::Spec;

use crate::Options;

/// The launch's definition has the key `api`.
pub fn entrant(name: &str, _: &Options, _: &[&Spec]) -> Result<Entrant, Error> {
    Err(crate::unknown(name, &[]))
}

pub fn play(tools: &Tools) -> Result<(), Error> {
    Err(crate::unknown(&tools.settings().agent, &[]))
}
