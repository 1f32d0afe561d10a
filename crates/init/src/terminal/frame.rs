//! How a task is put to the model.

use std::collections::BTreeMap;

use datapalate_data::{Conversation, Role};
use datapalate_tasks::Row;
use datapalate_tasks::kinds::terminal::{Action, Exercise, Folder, Needs, confirmation, framed};

const TURNS: usize = 30;
const SOLUTION_CHARACTERS: usize = 200;

/// The words around an instruction, so that the model is tested as it was trained.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame<'a> {
    system: Option<&'a str>,
    pub before: &'a str,
    /// Up to the shell's first prompt.
    after: &'a str,
    confirmation: &'a str,
}

impl<'a> Frame<'a> {
    /// The pool's commonest.
    pub fn of(pool: &'a [Row]) -> Self {
        let frame = |conversation: &'a Conversation| {
            let first = conversation.messages.first().filter(|first| first.role == Role::System);
            let [before, _, after] = framed(conversation);
            let screen = after.trim_end().rfind('\n').map_or(0, |at| at + 1);
            Self {
                system: first.map(|first| first.content.as_str()),
                before,
                after: &after[..screen],
                confirmation: "",
            }
        };
        let mut counts: BTreeMap<Self, usize> = BTreeMap::new();
        for conversation in pool.iter().filter_map(Row::conversation) {
            *counts.entry(frame(conversation)).or_default() += 1;
        }
        let commonest =
            counts.into_iter().max_by_key(|(frame, count)| (!frame.before.is_empty(), *count));
        let confirmation = pool.iter().filter_map(Row::conversation).find_map(confirmation);
        Self {
            confirmation: confirmation.unwrap_or_default(),
            ..commonest.map(|(frame, _)| frame).unwrap_or_default()
        }
    }

    pub fn around(&self, folder: Folder) -> Result<Exercise, String> {
        let (Self { system, before, after, confirmation }, instruction) =
            (*self, folder.instruction()?);
        let workdir = Needs::of(&folder)?.build.workdir;
        let (screen, heading, shell_prompt) = match before {
            "" => (String::new(), "", "$ "),
            _ => (
                format!("root@sandbox:{}#\n\n", workdir.display()),
                "New Terminal Output:\n\n",
                r"root@sandbox:\w# ",
            ),
        };
        let is_command = |line: &&str| {
            !line.is_empty() && !["#", "set -"].iter().any(|start| line.starts_with(start))
        };
        let first = folder.text("solution/solve.sh")?.lines().map(str::trim).find(is_command);
        let first = format!("{:.SOLUTION_CHARACTERS$}", first.unwrap_or_default());
        Ok(Exercise {
            folder,
            system: system.map(String::from),
            prompt: format!("{before}{instruction}{after}{screen}"),
            heading: heading.into(),
            confirmation: confirmation.into(),
            shell_prompt: shell_prompt.into(),
            turns: TURNS,
            reply: Action::typing("", "", &first, false).text(),
        })
    }
}
