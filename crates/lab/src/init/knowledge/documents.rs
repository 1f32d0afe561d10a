//! Finds text and Markdown files, and cuts them into passages.

use std::path::{Path, PathBuf};

use datapalate_data::{Passage, plain_text};
use walkdir::{DirEntry, WalkDir};

use crate::Error;

const MARKDOWN: [&str; 3] = ["md", "markdown", "mdx"];
const PLAIN: [&str; 2] = ["txt", "text"];
const ROWS: [&str; 8] = ["jsonl", "json", "ndjson", "csv", "tsv", "parquet", "gz", "zst"];
/// About 300 tokens of English, which a small teacher can still find an answer in.
const PASSAGE_CHARACTERS: usize = 1200;
const TITLE_CHARACTERS: usize = 200;

/// The documents that a file or folder is, and how many other files it has.
pub struct Documents {
    pub files: Vec<PathBuf>,
    pub others: usize,
}

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|own| endings.iter().any(|one| own.eq_ignore_ascii_case(one)))
}

impl Documents {
    /// Nothing if the source is rows, as is a folder with more bytes of rows than of documents.
    /// The files in `probes` do not count.
    pub fn find(source: &str, probes: &[&String]) -> Result<Option<Self>, Error> {
        if !Path::new(source).exists() {
            return Ok(None);
        }
        let probes: Vec<PathBuf> = probes.iter().flat_map(std::fs::canonicalize).collect();
        let is_shown = |own: &DirEntry| {
            own.depth() == 0 || !own.file_name().to_string_lossy().starts_with('.')
        };
        let unreadable = |error: walkdir::Error| Error::Input(format!("{source}: {error}"));
        let (mut found, mut text_bytes, mut row_bytes) =
            (Self { files: Vec::new(), others: 0 }, 0, 0);
        let walk = WalkDir::new(source).follow_links(true).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(is_shown) {
            let entry = entry.map_err(unreadable)?;
            let (path, bytes) = (entry.path(), entry.metadata().map_err(unreadable)?.len());
            if !entry.file_type().is_file() || probes.contains(&fs_err::canonicalize(path)?) {
                continue;
            }
            if ends_in(path, &MARKDOWN) || ends_in(path, &PLAIN) {
                text_bytes += bytes;
                found.files.push(entry.into_path());
            } else {
                row_bytes += if ends_in(path, &ROWS) { bytes } else { 0 };
                found.others += 1;
            }
        }
        Ok(Some(found).filter(|found| !found.files.is_empty() && text_bytes >= row_bytes))
    }
}

/// Each passage starts with its title, since prose often leaves its subject to the heading.
pub fn passages(file: &Path) -> Result<Vec<Passage>, Error> {
    let text = plain_text(file).map_err(datapalate_tasks::Error::from)?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let name = file.file_stem().unwrap_or_default().to_string_lossy().replace(['_', '-'], " ");
    let sections =
        if ends_in(file, &MARKDOWN) { sections(&text, &name) } else { vec![(name, text)] };
    let passages = sections.iter().flat_map(|(title, body)| {
        let title: String = title.chars().take(TITLE_CHARACTERS).collect();
        let passage =
            move |piece| Passage { text: format!("{title}\n{piece}"), title: title.clone() };
        pieces(body).into_iter().map(passage)
    });
    Ok(passages.collect())
}

/// The text under each heading, titled by the document's title and that heading.
fn sections(markdown: &str, file_name: &str) -> Vec<(String, String)> {
    let (front_matter, markdown) = markdown
        .strip_prefix("---\n")
        .and_then(|rest| rest.split_once("\n---\n"))
        .filter(|(front, _)| front.lines().next().is_some_and(|first| first.contains(':')))
        .unwrap_or(("", markdown));
    let stated = front_matter.lines().find_map(|line| line.strip_prefix("title:"));
    let mut document = stated.map_or(file_name, |title| title.trim().trim_matches(['"', '\'']));
    let (mut sections, mut is_code) = (vec![(document.to_owned(), String::new())], false);
    for line in markdown.lines() {
        is_code ^= ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        match line.split_once(' ').filter(|(marks, _)| !is_code && "######".starts_with(marks)) {
            Some(("#", heading)) => {
                document = heading.trim();
                sections.push((document.to_owned(), String::new()));
            }
            Some((marks, heading)) if !marks.is_empty() => {
                let title = format!("{document:.TITLE_CHARACTERS$}: {}", heading.trim());
                sections.push((title, String::new()));
            }
            _ => sections.last_mut().into_iter().for_each(|(_, body)| body.extend([line, "\n"])),
        }
    }
    sections
}

/// Cuts after a paragraph where it can, or else after a sentence, a line or a word.
fn pieces(text: &str) -> Vec<&str> {
    let (mut rest, mut pieces) = (text.trim(), Vec::new());
    while let Some((limit, _)) = rest.char_indices().nth(PASSAGE_CHARACTERS) {
        let after = |mark: &str| Some(rest[..limit].rfind(mark)? + mark.len());
        let breaks = ["\n\n", ".\n", ". ", "。", "\n", " "].into_iter().filter_map(after);
        let end = breaks.into_iter().find(|end| *end > limit / 4).unwrap_or(limit);
        pieces.push(rest[..end].trim_end());
        rest = rest[end..].trim_start();
    }
    pieces.extend(Some(rest).filter(|rest| !rest.is_empty()));
    pieces
}
