//! `completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use super::Output;
use crate::Arguments;

#[derive(Args)]
#[command(after_help = "Example:\n  source <(datapalate completions bash)")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Output {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "datapalate", &mut script);
        let text = String::from_utf8_lossy(&script).into_owned();
        Output { json: json!({"shell": self.shell.to_string(), "script": text}), text, status: 0 }
    }
}
