//! An agent file: what to start, what it needs, and how to read what it prints.

use std::collections::BTreeMap;
use std::path::Path;

use datapalate_records::Error;
use serde::{Deserialize, Serialize};

use crate::Price;
use crate::keys::Server;
use crate::output_rule::Rule;

pub const PRESETS: [(&str, &str); 3] = [
    ("claude-code", include_str!("../presets/claude-code.toml")),
    ("codex", include_str!("../presets/codex.toml")),
    ("gemini", include_str!("../presets/gemini.toml")),
];
const MOST_BYTES: u64 = 1 << 20;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentFile {
    /// On the leaderboard.
    pub name: String,
    /// `PROVIDER/MODEL`, for our own loop. Otherwise, `command`.
    pub api: Option<String>,
    pub command: Vec<String>,
    pub model: Option<String>,
    /// Follows the command if there is a model.
    pub model_arguments: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_model: bool,
    pub stdin: String,
    /// Variables that may hold the key of `base_url`. A program finds a dummy in one of them.
    pub credentials: Vec<String>,
    pub base_url: Option<String>,
    pub price: Option<Price>,
    pub mounts: Vec<String>,
    pub pass_env: Vec<String>,
    pub allow_hosts: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Written into its HOME.
    pub files: BTreeMap<String, String>,
    pub events: Vec<Rule>,
    /// A folder of its HOME with JSON Lines logs, which are read for usage alone.
    pub usage_logs: Option<String>,
}

impl AgentFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let refuse = |cause: String| Error::Input(format!("{}: {cause}", path.display()));
        let unreadable = |error| refuse(format!("this agent file cannot be read: {error}"));
        if std::fs::metadata(path).map_err(unreadable)?.len() > MOST_BYTES {
            return Err(refuse("an agent file has at most 1 MiB".into()));
        }
        Self::parse(&std::fs::read_to_string(path).map_err(unreadable)?).map_err(refuse)
    }

    pub fn preset(name: &str) -> Option<Result<Self, Error>> {
        let (_, text) = PRESETS.iter().find(|(preset, _)| *preset == name)?;
        Some(Self::parse(text).map_err(Error::Input))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let file: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        let stays_home = |path: &String| {
            Path::new(path).components().all(|part| matches!(part, std::path::Component::Normal(_)))
        };
        if file.name.trim().is_empty() {
            Err("give the agent a `name`".into())
        } else if file.api.is_some() != file.command.is_empty() {
            Err("give either `command`, a list of words, or `api`, as PROVIDER/MODEL".into())
        } else if !file.files.keys().chain(&file.usage_logs).all(stays_home) {
            Err("the paths in `files` and `usage_logs` are within HOME, with no `..`".into())
        } else {
            file.price.map_or(Ok(()), Price::check).map(|()| file)
        }
    }

    pub(crate) fn server(&self) -> Result<Option<Server>, Error> {
        self.base_url.as_ref().map(|address| Server::new(address, &self.credentials)).transpose()
    }

    pub(crate) fn lacks_server(&self) -> Error {
        Error::Input(format!(
            "`{}` has `credentials`, so its file needs the `base_url` that they belong to",
            self.name
        ))
    }

    /// Whether we learn how many replies its model gives.
    pub fn counts_messages(&self) -> bool {
        let mut usage = self.events.iter().filter_map(|rule| rule.usage.as_ref());
        self.asks_through_us() || usage.any(|paths| paths.reply.is_some())
    }

    /// Whether we learn how many tokens its model takes.
    pub fn is_metered(&self) -> bool {
        let mut usage = self.events.iter().filter_map(|rule| rule.usage.as_ref());
        self.asks_through_us()
            || usage.any(|fields| !fields.input.is_empty() || !fields.output.is_empty())
    }

    fn asks_through_us(&self) -> bool {
        self.api.is_some() || self.base_url.is_some() || !self.credentials.is_empty()
    }
}
