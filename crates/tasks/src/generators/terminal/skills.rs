//! Skills, and the tasks that they become once their names are chosen.

use serde::Deserialize;

use crate::Error;
use crate::kinds::terminal::{Action, Content, Exercise, Folder};

const SYSTEM: &str = "Drive a shell.";
/// The analysis before a last step, and before any other.
const READY: &str = "Ready";
pub const UNSURE: &str = "Unsure";
/// Enough for a look or a mistake before the longest solution.
pub const TURNS: usize = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Skills {
    pub names: Vec<String>,
    pub skills: Vec<Skill>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Skill {
    pub name: String,
    pub asks: Vec<String>,
    setup: String,
    check: String,
    pub plan: String,
    /// Plain `ls` will do where it lists one file, so that names do not change its order.
    pub look: Option<String>,
    pub right: Vec<String>,
    pub wrong: Vec<String>,
    pub blunder: String,
}

pub fn load() -> Result<Skills, Error> {
    toml::from_str(include_str!("../../../builtin/terminal/skills.toml"))
        .map_err(|error| Error::Input(format!("the skills of `terminal`: {error}")))
}

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub skill: &'a Skill,
    pub ask: &'a str,
    pub names: [&'a str; 2],
}

impl Case<'_> {
    pub fn fill(&self, text: &str) -> String {
        text.replace("{a}", self.names[0]).replace("{b}", self.names[1])
    }

    /// One action for each line, of which the last says that the task is complete.
    pub fn actions(&self, lines: &[String]) -> Vec<Action> {
        let action = |(line, number): (&String, usize)| {
            let is_last = number == lines.len();
            Action::typing(
                if is_last { READY } else { UNSURE },
                &self.skill.plan,
                &self.fill(line),
                is_last,
            )
        };
        lines.iter().zip(1..).map(action).collect()
    }

    pub fn exercise(&self) -> Exercise {
        let Skill { name, setup, check, right, .. } = self.skill;
        let config = format!(
            "schema_version = \"1.4\"\n\n[metadata]\ncategory = \"{name}\"\n\n\
             [agent]\ntimeout_sec = 20\n\n[verifier]\ntimeout_sec = 20\n\n\
             [environment]\nmemory_mb = 256\nnetwork_mode = \"no-network\"\n"
        );
        let test = format!(
            "#!/bin/bash\ncd /workspace\nif {check}; then echo 1; else echo 0; fi \
             > /logs/verifier/reward.txt\n"
        );
        let files = [
            ("instruction.md", format!("{}\n", self.ask)),
            ("task.toml", config),
            (
                "environment/Dockerfile",
                format!("FROM debian:13\nWORKDIR /workspace\nRUN {setup}\n"),
            ),
            ("solution/solve.sh", format!("#!/bin/bash\n{}\n", right.join("\n"))),
            ("tests/test.sh", test),
        ];
        let files = files.map(|(name, text)| (name.into(), Content::Text(self.fill(&text)))).into();
        Exercise {
            folder: Folder { files, ..Folder::default() },
            system: Some(SYSTEM.into()),
            prompt: self.fill(self.ask),
            heading: String::new(),
            confirmation: String::new(),
            shell_prompt: "$ ".into(),
            turns: TURNS,
            reply: self.actions(right)[0].text(),
        }
    }
}
