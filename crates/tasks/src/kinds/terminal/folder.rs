//! A task in Harbor's layout, held in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// Far above the tasks that can run without an image.
const MOST_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Folder {
    /// By their paths within it.
    pub files: BTreeMap<String, Content>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub executable: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    Binary { hex: String },
}

impl Content {
    pub fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.clone().into_bytes(),
            Self::Binary { hex } => hex::decode(hex).unwrap_or_default(),
        }
    }
}

impl Folder {
    pub fn read(root: &Path) -> io::Result<Self> {
        let (mut folder, mut total) = (Self::default(), 0);
        for entry in WalkDir::new(root) {
            let entry = entry?;
            let (metadata, path) = (entry.metadata()?, entry.path());
            let name = path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
            if metadata.is_dir() || entry.depth() == 0 {
                continue;
            }
            total += metadata.len();
            if !metadata.is_file() {
                return Err(io::Error::other(format!("{name} is not a plain file; replace it")));
            }
            if total > MOST_BYTES {
                return Err(io::Error::other(format!("it has over {} MiB", MOST_BYTES >> 20)));
            }
            if datapalate_os::mode(&metadata) & 0o100 != 0 {
                folder.executable.insert(name.clone());
            }
            let binary = |error: std::string::FromUtf8Error| Content::Binary {
                hex: hex::encode(error.into_bytes()),
            };
            let content = String::from_utf8(fs_err::read(path)?).map_or_else(binary, Content::Text);
            folder.files.insert(name, content);
        }
        Ok(folder)
    }

    /// The first file that could not be written as it is, or only outside the folder.
    pub fn fault(&self) -> Option<String> {
        let is_sound = |name: &str, content: &Content| {
            let mut parts = Path::new(name).components();
            parts.all(|part| matches!(part, Component::Normal(_)))
                && !matches!(content, Content::Binary { hex } if hex::decode(hex).is_err())
        };
        let (name, _) = self.files.iter().find(|(name, content)| !is_sound(name, content))?;
        Some(format!("`{name:.80}` leads out of the folder, or its `hex` is broken; mend it"))
    }

    pub fn text(&self, name: &str) -> Result<&str, String> {
        match self.files.get(name) {
            Some(Content::Text(text)) => Ok(text.trim_start_matches('\u{feff}')),
            Some(Content::Binary { .. }) => Err(format!("its {name} is not UTF-8 text")),
            None => Err(format!("it has no {name}")),
        }
    }

    /// Without the marks at its top that tell crawlers to keep it out of training data.
    pub fn instruction(&self) -> Result<String, String> {
        let is_mark = |line: &&str| {
            let line = line.trim().to_lowercase();
            let is_comment = line.starts_with('#') || line.starts_with("<!--");
            line.is_empty() || (is_comment && line.contains("canary"))
        };
        let lines = self.text("instruction.md")?.lines().skip_while(is_mark);
        match Vec::from_iter(lines).join("\n").trim_end() {
            "" => Err("its instruction.md is empty".into()),
            instruction => Ok(instruction.into()),
        }
    }

    /// Writes one of its subfolders into `root`.
    pub fn unpack(&self, subfolder: &str, root: &Path) -> io::Result<()> {
        fs_err::create_dir_all(root.join(subfolder))?;
        let is_within = |(name, _): &(&String, _)| Path::new(name).starts_with(subfolder);
        for (name, content) in self.files.iter().filter(is_within) {
            let path = root.join(name);
            fs_err::create_dir_all(path.parent().unwrap_or(root))?;
            fs_err::write(&path, content.bytes())?;
            let is_run = ["tests/test.sh", "solution/solve.sh"].contains(&name.as_str());
            let mode = if is_run || self.executable.contains(name) { 0o755 } else { 0o644 };
            datapalate_os::set_mode(&path, mode)?;
        }
        Ok(())
    }
}
