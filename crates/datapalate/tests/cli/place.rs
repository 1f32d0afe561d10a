//! A scratch folder with its own store, cache and model, and the rows that tests share.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use datapalate_lab::{Lab, Progress, Silent};
use datapalate_store::Store;
use serde_json::{Value, json};

pub struct Place(tempfile::TempDir);

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Place {
    pub fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        crate::tiny_model::write(&place.path("model"));
        place
    }

    /// With `task`, a chat task about animals that the tiny model can learn.
    pub fn with_animals(flags: &str) -> Self {
        let place = Self::new();
        place.write_rows("eval.jsonl", animals(0..60));
        place.json(&format!(
            "init task --kind chat --eval eval.jsonl --model model --full --lr 0.02 {flags}"
        ));
        place
    }

    /// The same, with a pool of 400 rows.
    pub fn with_animal_pool(flags: &str) -> Self {
        let place = Self::new();
        place.write_rows("eval.jsonl", animals(0..60));
        place.write_rows("pool.jsonl", animals(100..500));
        place.json(&format!(
            "init task --kind chat --pool pool.jsonl --eval eval.jsonl --model model --full {flags}"
        ));
        place
    }

    /// With `task`, the built-in task on the tiny model and a smaller budget.
    pub fn with_tool_repair() -> Self {
        let place = Self::new();
        let built_in = datapalate_tasks::BUILT_IN.iter().find(|(name, _)| *name == "tool-repair");
        let built_in = built_in.unwrap().1.lines();
        let is_pin =
            |line: &&str| line.starts_with("revision") || line.starts_with("weights_sha256");
        place.write(
            "task/task.toml",
            built_in.filter(|line| !is_pin(line)).collect::<Vec<_>>().join("\n"),
        );
        place.edit("task/task.toml", "HuggingFaceTB/SmolLM2-135M-Instruct", "../model");
        place.edit("task/task.toml", "top-12", "top-1");
        place.edit("task/task.toml", "max_tokens = 256", "max_tokens = 512");
        place.edit("task/task.toml", "max_new_tokens = 72", "max_new_tokens = 4");
        place.edit("task/task.toml", "rows_per_dataset = 200", "rows_per_dataset = 20");
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Returns its path.
    pub fn write_script(&self, name: &str, body: &str) -> String {
        self.write(name, format!("#!/bin/sh\n{body}\n"));
        std::fs::set_permissions(self.path(name), std::fs::Permissions::from_mode(0o755)).unwrap();
        self.path(name).display().to_string()
    }

    pub fn write_rows(&self, name: &str, rows: impl IntoIterator<Item = Value>) {
        self.write(name, jsonl(rows));
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn read_rows(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn edit(&self, name: &str, old: &str, new: &str) {
        assert!(self.read(name).contains(old), "{name} lacks {old}");
        self.write(name, self.read(name).replace(old, new));
    }

    pub fn command(&self, line: &str) -> Command {
        self.command_under(&[], line)
    }

    /// `wrapper` is a program, with its arguments, that runs ours.
    pub fn command_under(&self, wrapper: &[&str], line: &str) -> Command {
        let words = [wrapper, &[env!("CARGO_BIN_EXE_datapalate")]].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).args(shlex::split(line).unwrap()).current_dir(&self.0);
        command
            .env("DATAPALATE_STORE", self.path("store"))
            .env("DATAPALATE_CACHE", self.path("cache"))
            .env_remove("DATAPALATE_CACHE_GB")
            .env("XDG_CONFIG_HOME", self.path("config"));
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    /// The text of a command that must succeed.
    pub fn text(&self, line: &str) -> String {
        self.run(line).ending_with(0).stdout
    }

    /// The JSON of a command that must succeed.
    pub fn json(&self, line: &str) -> Value {
        self.json_ending_with(0, line)
    }

    pub fn json_ending_with(&self, status: i32, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json")).ending_with(status).stdout)
            .unwrap()
    }

    /// Checks that a command is refused as bad input, in these words.
    #[track_caller]
    pub fn refuses(&self, line: &str, words: &str) {
        let Ran { stdout, stderr, .. } = self.run(line).ending_with(2);
        assert!(stdout.contains(words) || stderr.contains(words), "{line}: {stdout}{stderr}");
    }

    /// The events of one type in a run's trajectory.
    pub fn events(&self, run: &str, sort: &str) -> Value {
        let shown = self.json(&format!("runs show {run} --trajectory"));
        list(&shown["runs"][0]["trajectory"])
            .iter()
            .filter(|event| event["type"] == sort)
            .cloned()
            .collect()
    }

    /// The standard output of a run's agent.
    pub fn printed(&self, run: &str) -> String {
        let events = self.events(run, "output");
        let printed = list(&events).iter().filter(|event| event["stream"] == "stdout");
        printed.map(|event| event["text"].as_str().unwrap()).collect()
    }

    pub fn store_holds(&self, text: &str) -> bool {
        let mut grep = Command::new("grep");
        grep.args(["-rqF", text]).arg(self.path("store")).status().unwrap().code() != Some(1)
    }

    pub fn lab(&self) -> Lab {
        let store = Store::open(&self.path("store")).unwrap().into();
        Lab { store, cache: None, progress: Progress::new(Silent), program: None }
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("store/store.sqlite")).unwrap()
    }

    pub fn trainings(&self) -> i64 {
        self.count("trials WHERE checkpoint IS NOT NULL")
    }

    pub fn count(&self, table: &str) -> i64 {
        self.database()
            .query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))
            .unwrap()
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let (output, text) = (command.output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        Self {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn ending_with(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }
}

pub fn in_repository(name: &str) -> String {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap();
    root.join(name).display().to_string()
}

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name}"))
}

pub fn python() -> String {
    variable("DATAPALATE_TEST_PYTHON")
}

/// A file of these tests' own.
pub fn beside(name: &str) -> String {
    in_repository(&format!("crates/datapalate/tests/cli/{name}"))
}

#[track_caller]
pub fn until(what: &str, holds: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 180, "never saw that {what}");
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
}

pub fn jsonl(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

pub fn animals(numbers: std::ops::Range<usize>) -> Vec<Value> {
    let row = |number: usize| {
        let (animal, sound) = [("cat", "meow"), ("dog", "woof")][number % 2];
        json!({"prompt": format!("{number} {animal}"), "completion": sound})
    };
    numbers.map(row).collect()
}

pub fn answering(completion: &str, rows: Vec<Value>) -> Vec<Value> {
    rows.into_iter().map(|row| json!({"prompt": row["prompt"], "completion": completion})).collect()
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

/// One field of each entry of a list.
pub fn each(entries: &Value, field: &str) -> Value {
    list(entries).iter().map(|entry| entry[field].clone()).collect()
}
