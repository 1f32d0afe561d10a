//! What must not leave in an export, a page or a result: evaluation items, secrets and this machine's paths.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use datapalate_records::Error;
use datapalate_store::Store;
use datapalate_tasks::normalised;
use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::{Value, json};

use crate::RunReport;
use crate::evidence::{Asked, Evidence};

const ITEM: &str = "[removed: it holds an evaluation item]";
const SECRET: &str = "[redacted]";
const PATH: &str = "[local path]";
/// A shorter line or answer is too common to give an item away.
const TELLING: usize = 40;
/// The same for a request's first line, which is its question.
const TELLING_FIRST: usize = 20;
const SHORTEST_SECRET: usize = 8;

/// Keys of well-known shapes, and values that what comes before them calls secret.
const SECRETS: &str = r#"(?x)
      (?-u:\b|\\[nt]) (?: sk-[A-Za-z0-9_-]{20,} | (?:hf|gh[pousr]|github_pat|gsk)_[A-Za-z0-9_]{20,}
         | (?:xox[abprs]|glpat|xai)-[A-Za-z0-9_-]{20,} | A[KS]IA[A-Z0-9]{16} | AIza[A-Za-z0-9_-]{30,}
         | eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,} )
    | -----BEGIN[A-Z\x20]+PRIVATE\x20KEY----- (?s:.*?) (?: -----END[A-Z\x20]+----- | \z )
    | (?<named> (?i: bearer\x20 | --[a-z-]*(?:key|secret|password|token) \x20+ ["']?
         | (?:api[_-]?key|access[_-]?key|(?-i:_KEY)|--key|secret(?:[_-]?key)?|password|[_-]token) [\\"']* \x20* [=:] \x20* [\\"']* ) )
      [^\s"'\\<] [^\s"'\\]{7,}
    | (?<scheme> ://) [^/\s:@]+ : [^/\s@]+ (?<at> @)
"#;
/// Of two parts or more, and what comes before it, which keeps a URL's path from being one.
const PATHS: &str =
    r"(?<before>^|\\[nt]|file://|\[local path\]|[^\w./~-])(?<path>(?:/[\w.+@~-]+){2,})";
/// These are the same on every machine, or are the sandbox's own.
const SHARED: [&str; 10] =
    ["bin", "dev", "etc", "lib", "lib64", "proc", "sbin", "sys", "usr", "workspace"];
const HOMES: [&str; 3] = ["home", "Users", "root"];

/// What the user has asked to keep. Secrets never stay.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shown {
    pub items: bool,
    pub paths: bool,
}

/// How many texts had each taken out.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Removed {
    pub items: usize,
    pub secrets: usize,
    pub paths: usize,
}

pub struct Guard {
    shown: Shown,
    items: AhoCorasick,
    escapes: Regex,
    secrets: Regex,
    /// The values of this process's variables that are named like secrets.
    known_secrets: Vec<String>,
    paths: Regex,
    /// The longest first. They may hold spaces, or be gone from the disk.
    known_paths: Vec<String>,
    runs: PathBuf,
    workspace: Option<String>,
    pub removed: Removed,
}

impl Guard {
    /// Knows the paths of the runs, and the items of every split that any of them was scored on.
    pub fn new<'a>(
        store: &Store,
        runs: impl IntoIterator<Item = &'a RunReport>,
        shown: Shown,
    ) -> Result<Self, Error> {
        let (mut splits, mut paths) = (BTreeMap::new(), vec![store.folder().display().to_string()]);
        for RunReport { settings, outcome, .. } in runs {
            let trial = outcome.trial.filter(|_| !shown.items);
            let evaluated = trial
                .map(|trial| store.evaluated(trial, &settings.conditions.recipe_fingerprint))
                .transpose()?;
            splits.extend(evaluated.into_iter().flatten().map(|hash| (hash, &settings.conditions)));
            let named = [&settings.task_source, &settings.conditions.model].map(String::as_str);
            let mounted = settings.launch.mounts.iter().filter_map(|mount| mount.split(':').next());
            paths.extend(named.into_iter().chain(mounted).map(|path| without_name(path).0.into()));
        }
        // An item that two tasks share is still one item.
        let (mut items, mut lines) = (BTreeSet::new(), Vec::new());
        for (hash, conditions) in splits {
            let evidence = Evidence::new(store, conditions)?;
            items.extend(evidence.items(&hash)?);
            lines.extend(evidence.lines(&hash)?);
        }
        let items = [telling(&items), lines.iter().map(|line| words(line)).collect()].concat();
        Ok(Self { runs: store.folder().join("runs"), ..Self::here(&items, paths, shown)? })
    }

    /// Knows this process's home and secrets too.
    pub fn here(items: &[String], mut paths: Vec<String>, shown: Shown) -> Result<Self, Error> {
        paths.extend(dirs::home_dir().map(|home| home.display().to_string()));
        let is_secret = |name: &str| {
            ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.ends_with(word))
        };
        let secrets = std::env::vars_os()
            .filter(|(name, _)| is_secret(&name.to_string_lossy().to_uppercase()));
        let secrets = secrets.filter_map(|(_, value)| value.into_string().ok());
        Ok(Self { shown, ..Self::of(items, secrets.collect(), paths)? })
    }

    fn of(
        items: &[String],
        mut secrets: Vec<String>,
        mut paths: Vec<String>,
    ) -> Result<Self, Error> {
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        paths.retain(|path| path.starts_with('/') && path.matches('/').count() > 1);
        paths.sort_by_key(|path| std::cmp::Reverse(path.len()));
        let pattern = |text| Regex::new(text).map_err(std::io::Error::other);
        Ok(Self {
            items: AhoCorasick::new(items).map_err(std::io::Error::other)?,
            escapes: pattern(r"(?:\\+u[0-9a-fA-F]{4})+|\\+[nrt]")?,
            secrets: pattern(SECRETS)?,
            known_secrets: secrets,
            paths: pattern(PATHS)?,
            known_paths: paths,
            runs: PathBuf::new(),
            workspace: None,
            shown: Shown::default(),
            removed: Removed::default(),
        })
    }

    /// From here on, this run's workspace reads as it does in a sandbox.
    pub fn enter(&mut self, run: &str) {
        self.workspace = Some(self.runs.join(run).join("workspace").display().to_string());
    }

    /// Whatever its case, spacing and punctuation, and even as JSON within JSON.
    fn holds_item(&self, text: &str) -> bool {
        let unescaped = self.escapes.replace_all(text, |found: &Captures| {
            let units = found[0]
                .split('u')
                .filter_map(|digits| u16::from_str_radix(digits.get(..4)?, 16).ok());
            Some(String::from_utf16_lossy(&Vec::from_iter(units)))
                .filter(|decoded| !decoded.is_empty())
                .unwrap_or(" ".into())
        });
        [text, &unescaped].into_iter().any(|form| self.items.is_match(&words(form)))
    }

    pub fn clean(&mut self, text: &mut String) {
        if self.holds_item(text) {
            self.removed.items += 1;
            *text = ITEM.into();
            return;
        }
        let hidden = self
            .known_secrets
            .iter()
            .fold(text.clone(), |text, secret| text.replace(secret, SECRET));
        let hidden =
            self.secrets.replace_all(&hidden, format!("${{named}}${{scheme}}{SECRET}${{at}}"));
        self.removed.secrets += usize::from(hidden != *text);

        *text = if self.shown.paths { hidden.to_string() } else { self.without_paths(&hidden) };
        self.removed.paths += usize::from(*text != hidden);
    }

    fn without_paths(&self, text: &str) -> String {
        let moved = self
            .workspace
            .iter()
            .fold(text.to_owned(), |text, folder| text.replace(folder, "/workspace"));
        let moved = self.known_paths.iter().fold(moved, |text, path| text.replace(path, PATH));
        let shorten = |found: &Captures| match (&found["before"], &found["path"]) {
            (PATH, rest) => format!("{PATH}{}", &rest[rest.rfind('/').unwrap_or(0)..]),
            (before, path) if is_local(path) => format!("{before}{PATH}{}", without_name(path).1),
            _ => found[0].to_owned(),
        };
        self.paths.replace_all(&moved, shorten).into_owned()
    }

    pub fn text(&mut self, text: &str) -> String {
        let mut text = text.to_owned();
        self.clean(&mut text);
        text
    }

    /// Each name as it may be shown. Names that differ stay different.
    pub fn names<'a>(
        &mut self,
        names: impl IntoIterator<Item = &'a String>,
    ) -> HashMap<String, String> {
        let (mut shown, mut counts) = (HashMap::new(), HashMap::new());
        for name in names {
            shown.entry(name.clone()).or_insert_with(|| {
                let plain = self.text(name);
                match *counts.entry(plain.clone()).and_modify(|count| *count += 1).or_insert(1) {
                    1 => plain,
                    count => format!("{plain} ({count})"),
                }
            });
        }
        shown
    }

    pub fn clean_arguments(&mut self, arguments: &mut Value) {
        // All of them go, since an item's answer may lie beside its request.
        if self.holds_item(&arguments.to_string()) {
            self.removed.items += 1;
            *arguments = json!({"removed": ITEM});
        } else {
            *arguments = self.cleaned(arguments.take(), "");
        }
    }

    /// A field's value, with each text in it cleaned.
    pub fn cleaned(&mut self, value: Value, key: &str) -> Value {
        match value {
            Value::Object(variables) if key == "env" => {
                variables.into_iter().map(|(name, _)| (name, Value::from(SECRET))).collect()
            }
            Value::String(text) => {
                // Its key may be all that says it is a secret.
                let mut named = format!("{key}={text}");
                self.clean(&mut named);
                named
                    .split_once('=')
                    .map_or(if named == ITEM { ITEM } else { SECRET }, |(_, text)| text)
                    .into()
            }
            Value::Array(values) => {
                // In a command line, a flag is the key of the word after it.
                let flag = |word: &Value| {
                    word.as_str()
                        .filter(|word| word.starts_with("--") && !word.contains('='))
                        .map(String::from)
                };
                let flags = Vec::from_iter([None].into_iter().chain(values.iter().map(flag)));
                let each = values.into_iter().zip(flags);
                each.map(|(value, flag)| self.cleaned(value, flag.as_deref().unwrap_or(key)))
                    .collect()
            }
            Value::Object(fields) => (fields.into_iter())
                .map(|(mut key, value)| {
                    self.clean(&mut key);
                    let value = self.cleaned(value, &key.replace('=', " "));
                    (key, value)
                })
                .collect(),
            other => other,
        }
    }
}

/// In a home folder, or below a folder that is on this machine and not on every other.
pub fn is_local(path: &str) -> bool {
    let mut parts = path.split('/').skip(1);
    let (first, second) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    HOMES.contains(&first)
        || (!SHARED.contains(&first) && Path::new("/").join(first).join(second).exists())
}

/// A path's folder, and its last part with the slash. That tells agents and models apart, and stays
/// unless it could be a user's name.
pub fn without_name(path: &str) -> (&str, &str) {
    let last = path.rfind('/').filter(|_| path.matches('/').count() > 2);
    path.split_at(last.unwrap_or(path.len()))
}

/// Lower-case words between spaces, so that a match is of whole words.
fn words(text: &str) -> String {
    let lower = normalised(text);
    let words = lower.split(|sign: char| !sign.is_alphanumeric()).filter(|word| !word.is_empty());
    format!(" {} ", Vec::from_iter(words).join(" "))
}

/// Each request, and each long line and answer that only one item has.
fn telling(items: &BTreeSet<Asked>) -> Vec<String> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    for Asked { request, answer } in items {
        let parts = BTreeSet::from_iter(request.lines().chain([answer.as_str()]).map(words));
        parts.into_iter().for_each(|part| *counts.entry(part).or_default() += 1);
    }
    let firsts =
        BTreeSet::from_iter(items.iter().filter_map(|item| item.request.lines().next().map(words)));
    let least = |part: &String| if firsts.contains(part) { TELLING_FIRST } else { TELLING };
    let parts = counts.into_iter().filter(|(part, count)| *count == 1 && part.len() >= least(part));
    let requests =
        items.iter().map(|item| words(&item.request)).filter(|request| !request.trim().is_empty());
    requests.chain(parts.map(|(part, _)| part)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard() -> Guard {
        let shared = "You are a helpful assistant that always answers in brief.";
        let requests = [
            "12 cat".into(),
            format!("{shared}\nHow far is the café in Zürich from the old railway station?"),
            format!("{shared}\nName the river."),
            "What is the capital of Peru?\nLima\nQuito".into(),
            "秘鲁的首都是哪里？".into(),
        ];
        let items =
            telling(&requests.map(|request| Asked { request, answer: "meow".into() }).into());
        let mut guard =
            Guard::of(&items, vec!["open sesame".into()], vec!["/gone/my task".into()]).unwrap();
        guard.runs = "/gone/store/runs".into();
        guard.enter("run-1");
        guard
    }

    fn cleaned(text: &str) -> String {
        let mut text = text.to_owned();
        guard().clean(&mut text);
        text
    }

    #[test]
    fn an_item_goes_however_it_is_written() {
        for text in [
            r#"{"prompt": "12  CAT", "completion": "meow"}"#,
            r#"rows:\n12 cat\n"#,
            "请问秘鲁的首都是哪里呢",
            r#"{"question": "What is the capital of Peru?", "options": ["Quito", "Lima"]}"#,
            r#"\"How far is the caf\\u00e9 in Z\\u00fcrich from the old railway station\""#,
        ] {
            assert_eq!(cleaned(text), ITEM, "{text}");
        }
        let mut arguments = json!({"rows": [{"q": "12 cat", "a": "meow"}]});
        guard().clean_arguments(&mut arguments);
        assert_eq!(arguments, json!({"removed": ITEM}));
    }

    #[test]
    fn secrets_and_local_paths_go() {
        let key = format!("sk-{}", "a1".repeat(12));
        for (text, wanted) in [
            (format!("use {key} now").as_str(), "use [redacted] now"),
            ("say open sesame", "say [redacted]"),
            ("cmd:agent --api-key abcdefgh1234 -v", "cmd:agent --api-key [redacted] -v"),
            ("password=Tr0ub$dor&3", "password=[redacted]"),
            ("MY_API_KEY=abcdefgh12", "MY_API_KEY=[redacted]"),
            (r#"{"password": "hunter2hunter2"}"#, r#"{"password": "[redacted]"}"#),
            ("https://me:pass@example.org/a/b", "https://[redacted]@example.org/a/b"),
            ("at /home/someone/a.py:3", "at [local path]/a.py:3"),
            ("/gone/my task/client/a.py", "[local path]/a.py"),
            (
                "cmd:env MY_KEY=abcdefgh12 a --key abcdefgh12",
                "cmd:env MY_KEY=[redacted] a --key [redacted]",
            ),
            (r"a\n/Users/someone", r"a\n[local path]"),
            ("/gone/my task/pool.jsonl", "[local path]/pool.jsonl"),
            ("/gone/store/runs/run-1/workspace/a.jsonl", "/workspace/a.jsonl"),
            (env!("CARGO_MANIFEST_DIR"), "[local path]/report"),
        ] {
            assert_eq!(cleaned(text), wanted);
        }
        let mut arguments = json!({"api_key": "abcdefgh12", "n": 3, "line": "a=b"});
        guard().clean_arguments(&mut arguments);
        assert_eq!(arguments, json!({"api_key": SECRET, "n": 3, "line": "a=b"}));
    }

    #[test]
    fn a_definition_loses_its_variables_and_the_word_after_a_secrets_flag() {
        let definition =
            json!({"command": ["a", "--token", "abcdefgh12", "more-words"], "env": {"A": "b"}});
        assert_eq!(
            guard().cleaned(definition, ""),
            json!({"command": ["a", "--token", SECRET, "more-words"], "env": {"A": SECRET}})
        );
    }

    #[test]
    fn names_that_differ_only_in_their_folders_stay_apart() {
        let names = ["/home/a/old/agent.py", "/home/a/new/agent.py"].map(String::from);
        let shown = guard().names(&names);
        assert_eq!(
            names.map(|name| shown[&name].clone()),
            ["[local path]/agent.py", "[local path]/agent.py (2)"]
        );
    }

    #[test]
    fn all_else_stays() {
        for text in [
            "112 cat, meow",
            "You are a helpful assistant that always answers in brief.",
            "GET /api/v1/users, https://example.org/home/page and /usr/bin/python3",
            r#"{"max_tokens": 12345678, "task-based": "a-risk-free-and-long-hyphenated-phrase"}"#,
        ] {
            assert_eq!(cleaned(text), text);
        }
    }
}
