//! An evaluation item: a task in Harbor's layout, and how it is put to the model.

use std::path::Path;

use datapalate_data::{Body, Conversation, Message, Role};
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::machine::{Machine, Verdict};
use super::needs::Needs;
use crate::{Error, Row};

const MOST_TURNS: usize = 1000;
/// What programs say when they cannot reach a server.
const NETWORK_SIGNS: [&str; 6] = [
    "apt-get",
    "could not resolve",
    "name resolution",
    "network is unreachable",
    "/var/lib/apt",
    "no matching distribution",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exercise {
    pub folder: Folder,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// The first message: the instruction, in the words that the pool puts around one.
    pub prompt: String,
    /// What comes before the screen in each later message.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub heading: String,
    /// If not empty, the model's first word that it is done is answered with this, and must be repeated.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub confirmation: String,
    /// The shell's `PS1`.
    pub shell_prompt: String,
    /// The most replies in one attempt.
    pub turns: usize,
    /// A good first reply, whose log-probability is the soft score.
    pub reply: String,
}

impl Exercise {
    pub fn of(row: &Row) -> Result<Self, String> {
        let Body::Item(item) = &row.body else {
            return Err("it is a trajectory, and not a task with tests".into());
        };
        let exercise = Self::deserialize(item).map_err(|cause| cause.to_string())?;
        if !(1..=MOST_TURNS).contains(&exercise.turns) {
            return Err(format!("`turns` must be from 1 to {MOST_TURNS}"));
        }
        exercise.folder.fault().map_or(Ok(exercise), Err)
    }

    pub fn into_row(self, id: String, category: &str) -> Row {
        let item = serde_json::json!(self).as_object().cloned().unwrap_or_default();
        Row { id: Some(id), category: category.into(), group: None, body: Body::Item(item) }
    }

    /// The conversation before the model's first reply.
    pub fn opening(&self) -> Conversation {
        let system = self.system.iter().map(|text| Message::new(Role::System, text));
        let messages = system.chain([Message::new(Role::User, &self.prompt)]).collect();
        Conversation { tools: Vec::new(), messages }
    }

    pub fn opening_with_reply(&self) -> Conversation {
        let mut conversation = self.opening();
        conversation.messages.push(Message::new(Role::Assistant, &self.reply));
        conversation
    }
}

impl Folder {
    /// Why its scores would mean nothing on this machine, if they would. Doing nothing must earn
    /// 0, and its own solution 1.
    pub fn rehearse(&self) -> Result<Option<String>, Error> {
        let needs = match Needs::of(self) {
            Ok(needs) => needs,
            Err(cause) => return Ok(Some(cause)),
        };
        let fresh = || Machine::new(self, &needs, Path::new(""));
        let idle = fresh()?;
        let built = idle.build()?;
        if built.status != 0 {
            return Ok(Some(explained("its Dockerfile fails", &built.text)));
        }
        let solved = fresh()?;
        let solving = solved.solve()?;
        let earned = |Verdict { reward, .. }: &Verdict| {
            reward.map_or("no reward from 0 to 1".into(), |reward| reward.to_string())
        };
        Ok(match (solved.test()?, idle.test()?) {
            (solved, _) if solved.reward != Some(1.0) => {
                let fault = format!("its own solution earns {}", earned(&solved));
                Some(explained(
                    &fault,
                    if solving.status == 0 { &solved.printed } else { &solving.text },
                ))
            }
            // Tests that break on the untouched files leave no reward, which counts as 0.
            (_, idle) if idle.reward.is_some_and(|reward| reward > 0.0) => {
                Some(format!("doing nothing earns {}", earned(&idle)))
            }
            _ => None,
        })
    }
}

/// The fault, with the line that most likely says why.
fn explained(fault: &str, printed: &str) -> String {
    let lines = || printed.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_offline =
        |line: &&str| NETWORK_SIGNS.iter().any(|sign| line.to_lowercase().contains(sign));
    match (lines().find(is_offline), lines().next_back()) {
        (Some(line), _) => format!("it needs the network: {fault} without it ({line:.200})"),
        (None, Some(line)) => format!("{fault} in the sandbox ({line:.200})"),
        (None, None) => format!("{fault} in the sandbox"),
    }
}
