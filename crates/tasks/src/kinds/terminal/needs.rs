//! What a task's folder asks of the machine that it runs on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;

use super::dockerfile::{Build, quoted, refuse_image};
use super::folder::{Content, Folder};

/// At the root, these are the host's or the harness's own.
const TAKEN: [&str; 14] = [
    "bin",
    "dev",
    "environment",
    "etc",
    "lib",
    "lib64",
    "logs",
    "proc",
    "sbin",
    "solution",
    "sys",
    "tests",
    "usr",
    "workspace",
];
const IN_EVERY_IMAGE: [&str; 7] = ["home", "mnt", "opt", "root", "srv", "tmp", "var"];
const MOST_FOLDERS: usize = 32;
/// Harbor's default for the tests and the build.
const USUAL_SECONDS: f64 = 600.0;

/// The keys of `task.toml` that matter here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    agent: Phase,
    verifier: Phase,
    solution: Phase,
    environment: Environment,
    steps: Vec<toml::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Phase {
    timeout_sec: Option<f64>,
    env: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Environment {
    build_timeout_sec: Option<f64>,
    docker_image: Option<String>,
    gpus: u32,
    mcp_servers: Vec<toml::Value>,
    memory_mb: Option<u32>,
    workdir: Option<String>,
    env: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Needs {
    pub build: Build,
    /// The folders at the root that its files name, such as `app`. Only these can be written.
    pub folders: BTreeSet<String>,
    pub memory_bytes: u64,
    pub build_time: Duration,
    /// How long an attempt may wait for its commands, in all.
    pub agent_time: Duration,
    pub test_time: Duration,
    pub solution_env: BTreeMap<String, String>,
    pub test_env: BTreeMap<String, String>,
}

impl Needs {
    /// An error says why the sandbox cannot stand in for the task's container.
    pub fn of(folder: &Folder) -> Result<Self, String> {
        let Config { agent, verifier, solution, environment, steps } =
            toml::from_str(folder.text("task.toml")?)
                .map_err(|error| format!("its task.toml cannot be read: {}", error.message()))?;
        let is_compose = |name: &String| name.starts_with("environment/docker-compose.");
        let beyond = [
            (folder.files.keys().any(is_compose), "it needs containers, from its compose file"),
            (
                folder.files.contains_key("environment/.dockerignore"),
                "it needs Docker, for its .dockerignore",
            ),
            (environment.gpus > 0, "it needs a GPU"),
            (!environment.mcp_servers.is_empty(), "it needs MCP servers"),
            (!steps.is_empty(), "it has several steps, and only tasks of one can be run"),
        ];
        if let Some((_, cause)) = beyond.into_iter().find(|(holds, _)| *holds) {
            return Err(cause.into());
        }
        folder.text("tests/test.sh").and(folder.text("solution/solve.sh"))?;

        // A ready-made image is usually the Dockerfile's, built.
        let mut build = match (folder.text("environment/Dockerfile"), &environment.docker_image) {
            (Ok(dockerfile), _) => Build::of(dockerfile)?,
            (Err(_), Some(image)) => refuse_image(image).map(|()| Build::default())?,
            (Err(cause), None) => return Err(cause),
        };
        for (name, value) in &environment.env {
            build.export(&format!("{}={}", quoted(name), quoted(value)));
        }
        environment.workdir.iter().for_each(|folder| build.enter(folder));
        let folders = named_folders(folder);
        if folders.contains("root") {
            build.export("HOME=/root");
        }
        let time = |seconds: Option<f64>| {
            Duration::try_from_secs_f64(seconds.unwrap_or(USUAL_SECONDS).min(86_400.0))
                .map_err(|_| "its task.toml has a negative time-out".to_owned())
        };
        Ok(Self {
            build,
            folders,
            memory_bytes: u64::from(environment.memory_mb.unwrap_or(2048)) << 20,
            build_time: time(environment.build_timeout_sec)?,
            agent_time: time(agent.timeout_sec)?,
            test_time: time(verifier.timeout_sec)?,
            solution_env: solution.env,
            test_env: verifier.env,
        })
    }
}

impl Folder {
    /// The folders at the root that the model is told of, and that an image would lack. Here they
    /// exist from the start, so a plain `mkdir` of one fails.
    pub fn premade_folders(&self) -> Vec<String> {
        let [told, built] = ["instruction.md", "environment/Dockerfile"]
            .map(|name| self.text(name).unwrap_or_default());
        let is_premade = |name: &String| {
            let path = format!("/{name}");
            told.contains(&path)
                && !built.contains(&path)
                && !IN_EVERY_IMAGE.contains(&name.as_str())
        };
        named_folders(self).into_iter().filter(is_premade).collect()
    }
}

/// The first parts of the absolute paths in its text. If there are too many, its data files give way.
fn named_folders(folder: &Folder) -> BTreeSet<String> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || ['_', '-'].contains(&c);
    let mut counts: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for (file, content) in &folder.files {
        let is_script = !file.contains('/')
            || ["Dockerfile", ".sh", ".py"].iter().any(|end| file.ends_with(end));
        let Content::Text(text) = content else { continue };
        for word in text.split(|c: char| !is_in_name(c) && !"/.~$".contains(c)) {
            let name = match word.split_once('/') {
                Some(("", path)) => path.split(|c| !is_in_name(c)).next().unwrap_or_default(),
                Some(("~" | "$HOME", _)) => "root",
                _ => continue,
            };
            let (in_scripts, in_data) = counts.entry(name).or_default();
            *(if is_script { in_scripts } else { in_data }) += 1;
        }
    }
    let mut names = Vec::from_iter(counts);
    names.retain(|(name, _)| (1..64).contains(&name.len()) && !TAKEN.contains(name));
    names.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    names.into_iter().take(MOST_FOLDERS).map(|(name, _)| name.to_owned()).collect()
}
