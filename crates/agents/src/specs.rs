//! Turns what the user called an agent into all that is needed to start it, now or after an interruption.

use std::path::{Path, PathBuf};

use datapalate_records::{AgentSpec, Error, Isolation, Launch};
use datapalate_tasks::{Protocol, Spec, sha256};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::Api;
use crate::built_in::is_built_in;
use crate::file::AgentFile;
use crate::keys::{self, Vendor};
use crate::outside::{Access, Program, Source, program_sha256};
use crate::{Options, selectors};

/// What a launch's `definition` holds.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Definition {
    Program(Box<Program>),
    Api(Box<Api>),
    /// The user's own client.
    Attached {
        /// Tells apart clients of one name.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        version: Option<String>,
    },
}

impl Definition {
    /// Its command line, what it is given, and its own names for variables with a key.
    fn parts(&self) -> Option<(&[String], &Access, &[String])> {
        match self {
            Self::Program(program) => {
                Some((&program.file.command, &program.access, &program.file.credentials))
            }
            Self::Api(api) => Some((&[], &api.access, &api.credentials)),
            Self::Attached { .. } => None,
        }
    }

    pub fn program_sha256(&self) -> Option<String> {
        if let Self::Attached { version } = self {
            return version.as_ref().map(sha256);
        }
        self.parts().and_then(|(command, access, _)| program_sha256(command, access))
    }

    pub fn withhold_keys(&self) -> Result<(), Error> {
        let Some((_, access, credentials)) = self.parts() else { return Ok(()) };
        keys::withhold(&access.pass_env, &json!(self).to_string(), credentials)
    }
}

/// Checks each agent against the tasks and this machine, and starts none.
pub fn agent_specs(
    names: &[String],
    options: &Options,
    tasks: &[&Spec],
) -> Result<Vec<AgentSpec>, Error> {
    if options.budgets.trials.is_some() && tasks.iter().all(|spec| spec.protocol == Protocol::Rank)
    {
        return Err(Error::Input(
            "the `rank` protocol has no trials; leave --max-trials out".into(),
        ));
    }
    let (mut all, mut priced_alike) = (Vec::new(), 0);
    for name in names {
        if is_built_in(name) {
            all.push(built_in(name, tasks)?);
            continue;
        }
        if let Some(called) = name.strip_prefix("mcp:").or((name == "mcp").then_some(name)) {
            all.push(attached(called, options)?);
            continue;
        }
        let (mut file, source, folder) = described(name)?.ok_or_else(|| unknown(name, tasks))?;
        if file.needs_model && file.model.is_none() {
            return Err(Error::Input(format!(
                "`{name}` would choose among several models, whose results must not be pooled; \
                 name one, as {name}:MODEL"
            )));
        }
        let takes_server = match source {
            Source::CommandLine => file.api.is_some(),
            Source::Preset => true,
            Source::File => file.base_url.is_none(),
        };
        if takes_server && options.base_url.is_some() {
            // Nothing says which server a key of another name belongs to.
            if file.credentials.iter().any(|name| Vendor::of(name).is_none()) {
                return Err(file.lacks_server());
            }
            file.base_url = options.base_url.clone();
        }
        refuse_unbinding(&file, options)?;
        priced_alike += usize::from(file.is_metered() && file.price.is_none());
        file.price = file.price.or(options.price);
        let has_cap = tasks.iter().any(|spec| spec.budget.dollars.is_some());
        if has_cap && file.is_metered() && file.price.is_none() {
            return Err(Error::Input(format!(
                "a limit on money needs the price of `{}`; give --price INPUT,OUTPUT, in dollars \
                 for a million tokens",
                file.name
            )));
        }
        all.push(outside(file, source, &folder, options)?);
    }
    if options.price.is_some() && priced_alike > 1 {
        return Err(Error::Input(
            "--price is one model's; to compare several, give each an agent file with its `price`"
                .into(),
        ));
    }
    Ok(all)
}

/// A limit that is accepted is taken to hold. A built-in agent has no model, and so keeps to any.
fn refuse_unbinding(file: &AgentFile, options: &Options) -> Result<(), Error> {
    let budgets = &options.budgets;
    let unbinding = [
        ("--max-cost", budgets.dollars.is_some() && !file.is_metered()),
        ("--max-agent-tokens", budgets.agent_tokens.is_some() && !file.is_metered()),
        ("--max-messages", budgets.messages.is_some() && !file.counts_messages()),
    ];
    match unbinding.iter().find(|(_, is_unbinding)| *is_unbinding) {
        None => Ok(()),
        Some((flag, _)) => Err(Error::Input(format!(
            "{flag} cannot bind `{}`, since we do not see its model's calls. Leave the flag out, or \
             give the agent a file with a `base_url`",
            file.name
        ))),
    }
}

/// `called` is `NAME` or `NAME@VERSION`.
fn attached(called: &str, options: &Options) -> Result<AgentSpec, Error> {
    let (name, version) =
        called.rsplit_once('@').map_or((called, None), |(name, at)| (name, Some(at.into())));
    if name.trim().is_empty() || is_built_in(name) {
        return Err(Error::Input(format!(
            "`{name}` is empty or a built-in agent; choose another name"
        )));
    }
    refuse_unbinding(&AgentFile { name: name.into(), ..Default::default() }, options)?;
    let definition = Definition::Attached { version };
    let (program_sha256, definition) = (definition.program_sha256(), json!(definition));
    let launch =
        Launch { isolation: Isolation::None, program_sha256, definition, ..Launch::default() };
    Ok(AgentSpec { name: name.into(), launch })
}

fn built_in(name: &str, tasks: &[&Spec]) -> Result<AgentSpec, Error> {
    match tasks.iter().find(|spec| selectors(spec).all(|selector| selector.name != name)) {
        Some(spec) => Err(Error::Input(format!(
            "the agent `{name}` cannot play `{}`; its built-in agents are {}",
            spec.name,
            names(spec)
        ))),
        None => Ok(AgentSpec { name: name.into(), launch: Launch::default() }),
    }
}

/// The agent as a file would describe it, and the folder that its paths start from.
fn described(name: &str) -> Result<Option<(AgentFile, Source, PathBuf)>, Error> {
    let (here, named) = (PathBuf::from("."), AgentFile { name: name.into(), ..Default::default() });
    let (start, rest) = name.split_once(':').unwrap_or((name, ""));
    Ok(Some(match (start, AgentFile::preset(start).transpose()?) {
        ("cmd", _) => {
            let unclosed = || Error::Input(format!("`{name}` has a quote that is not closed"));
            let command = shlex::split(rest).ok_or_else(unclosed)?;
            (AgentFile { command, ..named }, Source::CommandLine, here)
        }
        ("api", _) => (AgentFile { api: Some(rest.into()), ..named }, Source::CommandLine, here),
        (_, Some(preset)) => {
            let model = Some(rest.to_owned()).filter(|model| !model.is_empty());
            (AgentFile { name: name.into(), model, ..preset }, Source::Preset, here)
        }
        _ if name.to_lowercase().ends_with(".toml") => {
            let path = Path::new(name);
            let file = AgentFile::read(path)?;
            if is_built_in(&file.name) {
                return Err(Error::Input(format!(
                    "{name}: `{}` is a built-in agent; choose another name",
                    file.name
                )));
            }
            (file, Source::File, here.join(path.parent().unwrap_or(path)))
        }
        _ => return Ok(None),
    }))
}

fn outside(
    file: AgentFile,
    source: Source,
    folder: &Path,
    options: &Options,
) -> Result<AgentSpec, Error> {
    let (name, mut access) = (file.name.clone(), Access::new(&file, folder, options)?);
    let (launch, definition) = match file.api {
        Some(_) => (access.launch(), Definition::Api(Box::new(Api::new(file, access)?))),
        None => {
            let file = Program::located(file, source, folder, &mut access)?;
            (access.launch(), Definition::Program(Box::new(Program { file, source, access })))
        }
    };
    definition.withhold_keys()?;
    let (program_sha256, definition) = (definition.program_sha256(), json!(definition));
    Ok(AgentSpec { name, launch: Launch { program_sha256, definition, ..launch } })
}

fn names(spec: &Spec) -> String {
    Vec::from_iter(selectors(spec).map(|selector| selector.name)).join(", ")
}

fn unknown(name: &str, tasks: &[&Spec]) -> Error {
    Error::Input(format!(
        "there is no agent `{name}`; the agents are {}, cmd:PROGRAM, api:PROVIDER/MODEL, claude-code, \
         codex, gemini:MODEL, mcp, or an agent file",
        tasks.first().map(|spec| names(spec)).unwrap_or_default()
    ))
}
