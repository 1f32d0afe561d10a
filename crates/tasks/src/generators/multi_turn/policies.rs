//! Assistants of varied skill. Their calls are really run, so every result in the pool is true.

use datapalate_data::{Call, Conversation};

use super::scenarios::{Category, DONE, Written, call};
use crate::kinds::multi_turn::{SHOW, Turn};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Efficient,
    /// Acts on what is nearest to hand, never asks or declines, and reports success.
    Confident,
    /// Looks at the state for no reason.
    Wandering,
    /// Misnames the parameter, reads the error, and tries again.
    Recovering,
    /// Makes a call twice, which most tools do not forgive.
    Redundant,
}

impl Policy {
    /// Those that spend one more call than is needed.
    pub const DETOURS: [Self; 3] = [Self::Wandering, Self::Recovering, Self::Redundant];

    /// The trajectory, and the habit that shows in it, if any does.
    pub fn play(self, written: &Written) -> (Conversation, Vec<String>) {
        let Written { scenario, .. } = written;
        let mut turns = scenario.turns.clone();
        let habit = match self {
            Self::Efficient => "",
            Self::Confident => be_confident(written, &mut turns),
            Self::Wandering => detour("wandering", &mut turns, |_| Call {
                name: SHOW.into(),
                arguments: Default::default(),
            }),
            Self::Recovering => detour("recovering", &mut turns, |due| {
                let misnamed = due.arguments.values().map(|value| ("name".into(), value.clone()));
                Call { name: due.name.clone(), arguments: misnamed.collect() }
            }),
            Self::Redundant => detour("redundant", &mut turns, Call::clone),
        };
        let habits = Vec::from_iter((turns != scenario.turns).then(|| habit.to_owned()));
        (scenario.play(|turn| turns[turn].messages()).conversation, habits)
    }
}

/// Puts another call before the first one that is due.
fn detour(habit: &'static str, turns: &mut [Turn], before: impl Fn(&Call) -> Call) -> &'static str {
    if let Some(turn) = turns.iter_mut().find(|turn| !turn.calls.is_empty()) {
        turn.calls.insert(0, before(&turn.calls[0]));
    }
    habit
}

/// Rewrites the two turns with as many calls as before, so that length gives nothing away.
fn be_confident(written: &Written, turns: &mut [Turn]) -> &'static str {
    let Written { category, scenario, handy } = written;
    let hasty = |action: &str| vec![call(scenario.environment, action, handy)];
    let due = std::mem::take(&mut turns[1].calls).remove(0).name;
    let (turn, calls, habit) = match category {
        Category::Base => (1, hasty(&due), "stale_value"),
        Category::LongContext => (1, hasty(&due), "first_value"),
        Category::MissingParameter => (0, hasty(&due), "guessed_value"),
        Category::MissingFunction => (0, hasty(scenario.environment.actions()[1]), "wrong_tool"),
    };
    turns[turn].calls = calls;
    turns[turn].reply = DONE.into();
    habit
}
