//! Runs an agent that is a program, until it ends or a budget does.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use datapalate_arena::Tools;
use datapalate_hub::host::key_in;
use datapalate_records::Error;
use datapalate_records::trajectory::{Ending, Event, Speaker};
use datapalate_sandbox::{Child, Exit, Isolation, Sandbox};
use serde::{Deserialize, Serialize};

use super::access::Access;
use super::agent_sandbox::{AgentSandbox, failure};
use super::listener::Listener;
use super::locate::locate;
use super::relay::Relay;
use crate::file::AgentFile;
use crate::keys::Vendor;

const PAUSE: Duration = Duration::from_millis(200);
/// The rest of a longer line is dropped.
const MOST_LINE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    CommandLine,
    Preset,
    File,
}

#[derive(Deserialize, Serialize)]
pub struct Program {
    pub file: AgentFile,
    pub source: Source,
    pub access: Access,
}

/// Whole lines of one stream, so that no secret is split between two events.
pub struct Lines {
    pub stream: &'static str,
    pub text: String,
}

impl Program {
    /// Finds the program, and adds to `access` the files that it needs.
    pub fn located(
        mut file: AgentFile,
        source: Source,
        folder: &Path,
        access: &mut Access,
    ) -> Result<AgentFile, Error> {
        // A preset's arguments are never the user's files, whatever those are called.
        let words = if source == Source::Preset { 1 } else { file.command.len() };
        let needed = locate(&mut file.command[..words], folder)?.into_iter().filter(|mount| {
            !access.mounts.iter().any(|by| by.host == by.inside && mount.host.starts_with(&by.host))
        });
        access.mounts.extend(needed.collect::<Vec<_>>());

        if file.base_url.is_none() && !file.credentials.is_empty() {
            let mut names = file.credentials.iter();
            let name = names.find(|name| key_in(name).is_some()).unwrap_or(&file.credentials[0]);
            let vendor = Vendor::of(name).ok_or_else(|| file.lacks_server())?;
            file.base_url = Some(vendor.base_url.into());
        }
        file.server()?;
        Ok(file)
    }

    /// Starts a relay to the model's server, and gives the sandbox a way to it and a dummy key.
    fn connect(&self, tools: &Tools, sandbox: &mut Sandbox) -> Result<Option<Relay>, Error> {
        let Some(server) = self.file.server()? else { return Ok(None) };
        let named = &self.file.credentials;
        let variable = named.iter().find(|name| **name == server.variable).or(named.first());
        let variable = variable.unwrap_or(&server.variable).clone();
        let relay = Relay::start(server, tools, self.file.price)?;
        sandbox.allowed_hosts.push(relay.address().to_string().parse().map_err(failure)?);
        if let Some(vendor) = Vendor::of(&variable) {
            sandbox.env.insert(vendor.base_url_variable.into(), relay.base_url());
        }
        sandbox.env.insert(variable, relay.dummy().into());
        if sandbox.isolation == Isolation::None {
            for name in ["NO_PROXY", "no_proxy"] {
                let others = std::env::var(name).map(|list| list + ",").unwrap_or_default();
                sandbox.env.insert(name.into(), others + "127.0.0.1");
            }
        }
        Ok(Some(relay))
    }

    pub fn play(&self, tools: &Tools) -> Result<(), Error> {
        let file = &self.file;
        let setting_up = tools.clock().pause();
        tools.start_afresh()?;
        let mut confined = AgentSandbox::new(tools, &self.access, &file.credentials)?;
        let relay = self.connect(tools, &mut confined.sandbox)?;
        let (home, prompt) = (confined.make_home()?, tools.prompt());
        let values = [
            ("{prompt}", prompt.clone()),
            ("{home}", confined.inside(&home)),
            ("{workspace}", confined.inside(&tools.workspace)),
            ("{model}", file.model.clone().unwrap_or_default()),
            ("{base_url}", relay.as_ref().map(Relay::base_url).unwrap_or_default()),
        ];
        let filled = |text: &String| match self.source {
            Source::CommandLine => text.clone(),
            _ => fill(text, &values),
        };
        for (name, content) in &file.files {
            let path = home.join(name);
            fs_err::create_dir_all(path.parent().unwrap_or(&home))?;
            fs_err::write(path, filled(content))?;
        }
        confined
            .sandbox
            .env
            .extend(file.env.iter().map(|(name, value)| (name.clone(), filled(value))));
        let of_model = file.model_arguments.iter().filter(|_| file.model.is_some());
        let command: Vec<String> = file.command.iter().chain(of_model).map(filled).collect();
        let stdin = filled(&file.stdin);
        if command.iter().chain([&stdin]).any(|text| text.contains(&prompt)) {
            let reasoning = String::new();
            tools.record(Event::Message { role: Speaker::User, text: prompt, reasoning })?;
        }

        let mut listener = Listener::new(tools, file, &home, relay.as_ref());
        drop(setting_up);
        let (exit, stopped) = confined.serve(tools, || {
            let child = confined.sandbox.spawn(&command, stdin.as_bytes()).map_err(failure)?;
            watch(tools, child, &mut listener)
        })?;
        for host in &exit.refused {
            let text = format!("the agent was refused {host}; --allow-host lets it through");
            tools.note(&format!("{}: {text}", tools.run()));
            tools.record(Event::Note { text })?;
        }
        match (stopped.or(listener.exhausted()), listener.outage()) {
            (Some(ending), _) => tools.end(ending),
            (_, Some(cause)) if !(exit.success() && tools.has_answer()?) => {
                Err(Error::Job(format!("the agent's model could not be used: {cause}")))
            }
            (_, None) if !exit.success() => {
                let said = Some(listener.last_words).filter(|words| !words.is_empty());
                let said = said.map(|words| format!(", saying: {words}")).unwrap_or_default();
                tools.end(Ending::Failed(format!("its program {exit}{said}")))
            }
            _ => Ok(()),
        }
    }
}

/// In one pass, so that a value is never taken for a placeholder.
fn fill(text: &str, values: &[(&str, String)]) -> String {
    let next =
        values.iter().filter_map(|(name, value)| Some((text.find(name)?, name, value))).min();
    match next {
        Some((at, name, value)) => {
            format!("{}{value}{}", &text[..at], fill(&text[at + name.len()..], values))
        }
        None => text.into(),
    }
}

/// Returns how the program ended, and the budget for which we stopped it.
fn watch(
    tools: &Tools,
    child: Child,
    listener: &mut Listener,
) -> Result<(Exit, Option<Ending>), Error> {
    std::thread::scope(|scope| {
        // Both are dropped before the readers are waited for, which is what ends those.
        let (mut child, (sender, printed)) = (child, sync_channel(16));
        for (stream, pipe) in [("stdout", child.stdout.take()), ("stderr", child.stderr.take())] {
            let sender = sender.clone();
            scope.spawn(move || read_lines(stream, pipe?, &sender));
        }
        drop(sender);
        let (mut stopped, mut looked) = (None, Instant::now());
        let exit = loop {
            let heard = printed.recv_timeout(PAUSE);
            let patience = if heard.is_ok() { Duration::ZERO } else { PAUSE };
            heard.into_iter().try_for_each(|lines| listener.hear(lines))?;
            if let Some(exit) = child.try_wait(patience).map_err(failure)? {
                break exit;
            }
            if looked.elapsed() >= PAUSE {
                listener.look()?;
                (stopped, looked) = (tools.exhausted()?.or(listener.exhausted()), Instant::now());
            }
            if stopped.is_some() || listener.has_lost_server() {
                break child.kill().map_err(failure)?;
            }
        };
        printed.into_iter().try_for_each(|lines| listener.hear(lines))?;
        listener.finish()?;
        Ok((exit, stopped))
    })
}

fn read_lines(stream: &'static str, pipe: impl Read, sender: &SyncSender<Lines>) -> Option<()> {
    let mut reader = BufReader::with_capacity(1 << 16, pipe);
    loop {
        let mut bytes = Vec::new();
        let count = (&mut reader).take(MOST_LINE_BYTES).read_until(b'\n', &mut bytes).ok()?;
        if count as u64 == MOST_LINE_BYTES && !bytes.ends_with(b"\n") {
            reader.skip_until(b'\n').ok()?;
            bytes.push(b'\n');
        }
        // Lines that have already come go with it: one event each would make a flood slow to store.
        let ready = reader.buffer().iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        bytes.extend(&reader.buffer()[..ready]);
        reader.consume(ready);
        let text = Some(String::from_utf8_lossy(&bytes).into_owned()).filter(|_| count > 0)?;
        sender.send(Lines { stream, text }).ok()?;
    }
}
