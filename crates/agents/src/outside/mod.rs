use datapalate_lab::optimize::Tools;
use datapalate_lab::{Entrant, Error};

#[derive(Clone, Debug, Default)]
pub struct Options {}

/// Nothing if `name` names no program, preset or agent file.
pub fn entrant(_: &str, _: &Options) -> Result<Option<Entrant>, Error> {
    Ok(None)
}

pub fn play(tools: &Tools) -> Result<(), Error> {
    Err(crate::unknown(&tools.settings().agent, &[]))
}
