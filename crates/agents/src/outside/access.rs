//! What an agent is given beyond its workspace: files, variables and hosts.

use std::path::Path;

use datapalate_records::{Error, Launch};
use datapalate_sandbox::{Host, Isolation, Limits, Mount};
use serde::{Deserialize, Serialize};

use super::agent_sandbox::failure;
use super::locate::absolute;
use crate::Options;
use crate::file::AgentFile;

#[derive(Clone, Deserialize, Serialize)]
pub struct Access {
    pub isolation: Isolation,
    pub mounts: Vec<Mount>,
    /// Names alone. The values are read each time that the agent starts.
    pub pass_env: Vec<String>,
    pub hosts: Vec<Host>,
    pub limits: Limits,
}

impl Access {
    /// Refuses if the sandbox cannot be had. The file's paths start from `folder`.
    pub fn new(file: &AgentFile, folder: &Path, options: &Options) -> Result<Self, Error> {
        let isolation = if options.no_sandbox { Isolation::None } else { Isolation::Namespaces };
        if isolation == Isolation::Namespaces {
            datapalate_sandbox::probe().map_err(failure)?;
        }
        let in_file = file.mounts.iter().map(|text| mount(text, folder));
        let mounts = in_file.chain(options.mounts.iter().map(|text| mount(text, Path::new("."))));
        let hosts = file.allow_hosts.iter().chain(&options.allowed_hosts);
        let pass_env: Vec<String> =
            file.pass_env.iter().chain(&options.pass_env).cloned().collect();
        pass_env.iter().try_for_each(|name| variable(name).map(drop))?;
        Ok(Self {
            isolation,
            mounts: mounts.collect::<Result<_, _>>()?,
            pass_env,
            hosts: hosts.map(|host| host.parse()).collect::<Result<_, _>>().map_err(failure)?,
            limits: options.limits,
        })
    }

    /// As results show it.
    pub fn launch(&self) -> Launch {
        let shown = |Mount { host, inside, writable }: &Mount| {
            let inside =
                if inside == host { String::new() } else { format!(":{}", inside.display()) };
            format!("{}{inside}{}", host.display(), if *writable { ":rw" } else { "" })
        };
        Launch {
            isolation: match self.isolation {
                Isolation::Namespaces => datapalate_records::Isolation::Namespaces,
                Isolation::None => datapalate_records::Isolation::None,
            },
            mounts: self.mounts.iter().map(shown).collect(),
            pass_env: self.pass_env.clone(),
            allowed_hosts: self.hosts.iter().map(Host::to_string).collect(),
            ..Launch::default()
        }
    }
}

fn mount(text: &str, folder: &Path) -> Result<Mount, Error> {
    let (paths, writable) = match text.strip_suffix(":rw") {
        Some(paths) => (paths, true),
        None => (text.strip_suffix(":ro").unwrap_or(text), false),
    };
    let (host, inside) = paths.rsplit_once(":/").map_or((paths, None), |(a, b)| (a, Some(b)));
    let host = absolute(&folder.join(host));
    if paths.is_empty() || !host.exists() || host.to_str().is_none() {
        return Err(Error::Input(format!(
            "the mount `{text}` names no file or folder; write it as PATH, PATH:/inside or PATH:rw"
        )));
    }
    let inside = inside.map_or_else(|| host.clone(), |inside| Path::new("/").join(inside));
    Ok(Mount { host, inside, writable })
}

pub fn variable(name: &str) -> Result<String, Error> {
    if let Some((name, _)) = name.split_once('=') {
        return Err(Error::Input(format!(
            "give only the name of `{name}`, and set it in your environment: names are recorded"
        )));
    }
    std::env::var(name).map_err(|_| {
        Error::Input(format!("the agent is to get the variable `{name}`, which is not set; set it"))
    })
}
