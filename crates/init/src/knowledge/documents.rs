//! Finds text and Markdown files, and cuts them into passages.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use datapalate_data::{Passage, plain_text};
use datapalate_records::Error;
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use walkdir::{DirEntry, WalkDir};

const MARKDOWN: [&str; 3] = ["md", "markdown", "mdx"];
const PLAIN: [&str; 2] = ["txt", "text"];
const ROWS: [&str; 8] = ["jsonl", "json", "ndjson", "csv", "tsv", "parquet", "gz", "zst"];
/// About 300 tokens of English, which a small teacher can still find an answer in.
const PASSAGE_CHARACTERS: usize = 1200;
const HEADING_CHARACTERS: usize = 100;

/// The documents that a file or folder is, and how many other files it has.
pub struct Documents {
    pub files: Vec<PathBuf>,
    pub others: usize,
}

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    path.extension()
        .is_some_and(|extension| endings.iter().any(|one| extension.eq_ignore_ascii_case(one)))
}

impl Documents {
    /// Nothing if the source is rows, as is a folder with more bytes of rows than of documents.
    /// The files in `probes` do not count.
    pub fn find(source: &str, probes: &[&String]) -> Result<Option<Self>, Error> {
        if !Path::new(source).exists() {
            return Ok(None);
        }
        let probes: Vec<PathBuf> = probes.iter().flat_map(std::fs::canonicalize).collect();
        let is_shown = |entry: &DirEntry| {
            entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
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
    let is_markdown = ends_in(file, &MARKDOWN);
    let text = if is_markdown { without_hidden_parts(&text) } else { text };
    let sections = if is_markdown { sections(&text, name) } else { vec![(name, text.as_str())] };
    let passages = sections.iter().flat_map(|(title, body)| {
        let passage =
            move |piece| Passage { text: format!("{title}\n{piece}"), title: title.clone() };
        pieces(body).into_iter().map(passage)
    });
    Ok(passages.collect())
}

/// Without images and comments, which a reader does not read.
fn without_hidden_parts(markdown: &str) -> String {
    let (mut kept, mut start) = (String::new(), 0);
    for (event, place) in Parser::new(markdown).into_offset_iter() {
        let is_comment = markdown[place.clone()].trim_end().ends_with("-->")
            && markdown[place.clone()].starts_with("<!--");
        let is_hidden = match event {
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => is_comment,
            other => matches!(other, Event::Start(Tag::Image { .. })),
        };
        if is_hidden && place.start >= start {
            kept += &markdown[start..place.start];
            start = place.end;
        }
    }
    kept + &markdown[start..]
}

/// The text under each heading, titled by the headings above it. Until the first of level 1, the
/// front matter's title stands for that, or else the file's name.
fn sections(markdown: &str, file_name: String) -> Vec<(String, &str)> {
    let title = |headings: &BTreeMap<HeadingLevel, String>| {
        let cut =
            headings.values().map(|heading| format!("{:.HEADING_CHARACTERS$}", heading.trim()));
        Vec::from_iter(cut.filter(|heading| !heading.is_empty())).join(": ")
    };
    let (stated, markdown) = front_matter(markdown);
    let mut headings = BTreeMap::from([(HeadingLevel::H1, stated.map_or(file_name, String::from))]);
    let (mut events, mut sections, mut start) =
        (Parser::new(markdown).into_offset_iter(), Vec::new(), 0);
    while let Some((event, place)) = events.next() {
        let Event::Start(Tag::Heading { level, .. }) = event else { continue };
        sections.push((title(&headings), &markdown[start..place.start]));
        let within = events.by_ref().map_while(|(event, _)| match event {
            Event::End(TagEnd::Heading(_)) => None,
            Event::Text(text) | Event::Code(text) => Some(text.into_string()),
            Event::SoftBreak => Some(" ".into()),
            _ => Some(String::new()),
        });
        headings.retain(|above, _| *above < level);
        headings.insert(level, within.collect());
        start = place.end;
    }
    sections.push((title(&headings), &markdown[start..]));
    sections
}

/// The title in a document's YAML or TOML front matter, and the document without that.
fn front_matter(markdown: &str) -> (Option<&str>, &str) {
    let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
        | Options::ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS;
    let Some((Event::Start(Tag::MetadataBlock(_)), place)) =
        Parser::new_ext(markdown, options).into_offset_iter().next()
    else {
        return (None, markdown);
    };
    let title = markdown[place.clone()]
        .lines()
        .find_map(|line| line.strip_prefix("title")?.trim_start().strip_prefix([':', '=']));
    (title.map(|title| title.trim().trim_matches(['"', '\''])), &markdown[place.end..])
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
