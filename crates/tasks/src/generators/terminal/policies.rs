//! Agents of varied skill, and what the terminal showed them.
//!
//! Each was run once on each skill in the real sandbox, and its screens were recorded. A row has
//! those screens with its own names put in, so that drawing a pool needs no sandbox and no time.

use std::collections::BTreeMap;

use datapalate_data::{Conversation, Message, Role};
use serde::{Deserialize, Serialize};

use super::skills::{Case, TURNS, UNSURE};
use crate::Error;
use crate::kinds::terminal::Action;

/// The names that were used when recording.
pub const STAND_INS: [&str; 2] = ["AAA", "BBB"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    Direct,
    /// Looks around first.
    Exploring,
    /// Tries a command that does not exist, and then the right one.
    Recovering,
    /// Does something that looks right, and claims success.
    FalseClaim,
    ExploringFalseClaim,
    /// Looks around until its turns are gone.
    Looping,
    /// Leaves a field out of its action, and then makes a false claim.
    Malformed,
}

/// With their shares of the pool. Those that succeed are as often long as those that fail.
pub const POLICIES: [(Policy, f64); 7] = [
    (Policy::Direct, 0.14),
    (Policy::Exploring, 0.03),
    (Policy::Recovering, 0.03),
    (Policy::FalseClaim, 0.62),
    (Policy::ExploringFalseClaim, 0.06),
    (Policy::Looping, 0.06),
    (Policy::Malformed, 0.06),
];

/// For each skill and policy, the message after each reply.
pub type Recordings = BTreeMap<String, BTreeMap<Policy, Vec<String>>>;

pub fn recordings() -> Result<Recordings, Error> {
    serde_json::from_str(include_str!("../../../builtin/terminal/recordings.json"))
        .map_err(|error| Error::Input(format!("the recordings of `terminal`: {error}")))
}

impl Policy {
    /// What sets it apart from the expert's trajectories.
    pub fn habits(self) -> Vec<String> {
        let name = serde_json::json!(self).as_str().map(String::from);
        Vec::from_iter(name.filter(|_| self != Self::Direct))
    }

    pub fn replies(self, case: &Case) -> Vec<String> {
        let skill = case.skill;
        let first = |plan, line: &str| Action::typing(UNSURE, plan, &case.fill(line), false).text();
        let look = first("Look", skill.look.as_deref().unwrap_or("ls"));
        let (opening, lines) = match self {
            Self::Direct => (None, &skill.right),
            Self::Exploring => (Some(look), &skill.right),
            Self::Recovering => (Some(first(&skill.plan, &skill.blunder)), &skill.right),
            Self::FalseClaim => (None, &skill.wrong),
            Self::ExploringFalseClaim => (Some(look), &skill.wrong),
            Self::Looping => return vec![look; TURNS],
            Self::Malformed => {
                let whole = case.actions(&skill.right)[0].text();
                (Some(whole.replace("\"commands\"", "\"run\"")), &skill.wrong)
            }
        };
        opening.into_iter().chain(case.actions(lines).iter().map(Action::text)).collect()
    }

    pub fn trajectory(self, case: &Case, recordings: &Recordings) -> Option<Conversation> {
        let mut conversation = case.exercise().opening();
        let screens = recordings.get(&case.skill.name)?.get(&self)?;
        for (reply, screen) in self.replies(case).into_iter().zip(screens) {
            let screen =
                case.fill(&screen.replace(STAND_INS[0], "{a}").replace(STAND_INS[1], "{b}"));
            let turn = [Message::new(Role::Assistant, reply), Message::new(Role::User, screen)];
            conversation.messages.extend(turn);
        }
        Some(conversation)
    }
}
