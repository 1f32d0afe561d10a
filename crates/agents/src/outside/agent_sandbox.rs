//! The sandbox that an agent's programs run in, with the thin client on their PATH.

use std::path::{Path, PathBuf};

use datapalate_arena::Tools;
use datapalate_records::Error;
use datapalate_sandbox::{Isolation, Mount, Sandbox};
use tempfile::TempDir;

use super::access::{Access, variable};
use super::client::SOCKET;
use super::{dispatcher, masks};
use crate::keys;

const CLIENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/client"));

pub struct AgentSandbox {
    pub sandbox: Sandbox,
    /// Open to the user alone. It holds the client, the socket and any HOME.
    folder: TempDir,
}

pub fn failure(error: datapalate_sandbox::Error) -> Error {
    match error {
        datapalate_sandbox::Error::Io(_) => Error::Job(error.to_string()),
        _ => Error::Input(error.to_string()),
    }
}

impl AgentSandbox {
    /// `credentials` are the agent's own names for variables with a key.
    pub fn new(tools: &Tools, access: &Access, credentials: &[String]) -> Result<Self, Error> {
        let folder = datapalate_os::private().tempdir()?;
        let programs = folder.path().join("bin");
        fs_err::create_dir(&programs)?;
        fs_err::write(programs.join("datapalate"), CLIENT)?;
        for path in [&programs, &programs.join("datapalate")] {
            datapalate_os::set_mode(path, 0o755)?;
        }

        let mut sandbox = Sandbox::new(access.isolation, &tools.workspace);
        let fixed = |file: PathBuf| Mount::read_only(&file, sandbox.inside(&file));
        let task_files: Vec<Mount> = tools.read_only().into_iter().map(fixed).collect();
        let client = Mount::read_only(&programs, "/opt/datapalate");
        sandbox.mounts = [access.mounts.clone(), task_files, vec![client]].concat();
        sandbox.path = vec![programs];
        let keys = Vec::from_iter(keys::known(credentials).into_iter().map(|(_, key)| key));
        keys.iter().for_each(|key| tools.guard(key));
        if access.isolation == Isolation::Namespaces {
            let mounts = Vec::from_iter(access.mounts.iter().map(|mount| mount.host.clone()));
            let items = if mounts.is_empty() { Vec::new() } else { tools.telling_texts()? };
            let secrets = masks::secrets_in(&mounts, &keys, &items)?;
            for secret in &secrets {
                let found = format!("{} holds a key or the task's answers", secret.display());
                // The agent needs what it names, and would be blamed for failing without it.
                if mounts.iter().any(|mount| mount.canonicalize().is_ok_and(|path| path == *secret))
                {
                    return Err(Error::Input(format!(
                        "{found}, so it cannot be given to an agent"
                    )));
                }
                tools.note(&format!("{found}, so the agent will not see it"));
            }
            // From the wheel, this program is a Python that the agent may need.
            let ours = Vec::from_iter(
                Some(std::env::current_exe()?).filter(|it| masks::has_generators(it)),
            );
            sandbox.hidden = [tools.hidden(), keys::logins(), secrets, ours].concat();
            if tools.is_generated() {
                sandbox.hidden.extend(masks::generators_in(&sandbox, &mounts)?);
            }
        }
        (sandbox.allowed_hosts, sandbox.limits) = (access.hosts.clone(), access.limits);
        sandbox.env.insert("DATAPALATE_SEED".into(), tools.seed.to_string());
        for name in &access.pass_env {
            let value = variable(name)?;
            tools.guard(&value);
            sandbox.env.insert(name.clone(), value);
        }
        if !access.pass_env.is_empty() {
            tools.scrub_at_any_end(folder.path())?;
        }
        Ok(Self { sandbox, folder })
    }

    /// Gives the programs a HOME on disk, which we can write and read. Returns its place outside.
    pub fn make_home(&mut self) -> Result<PathBuf, Error> {
        let home = self.folder.path().join("home");
        fs_err::create_dir(&home)?;
        self.sandbox.mounts.push(Mount::writable(&home, "/home/agent"));
        self.sandbox.env.insert("HOME".into(), self.inside(&home));
        Ok(home)
    }

    pub fn inside(&self, path: &Path) -> String {
        self.sandbox.inside(path).display().to_string()
    }

    /// Answers the thin client while `meanwhile` runs.
    pub fn serve<T>(
        &self,
        tools: &Tools,
        meanwhile: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let socket = self.folder.path().join("bin").join(SOCKET);
        dispatcher::serve(tools, &socket, None, |_| {
            // When root starts it, the program is another user.
            datapalate_os::set_mode(&socket, 0o666)?;
            meanwhile()
        })
    }
}
