//! Writes a user's file again, in its own format, with some rows dropped and some changed.
//!
//! In text files, all else keeps its bytes.

mod columnar;
mod edit;
mod json_file;
mod json_text;
mod lines;
mod workbook;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

pub use self::edit::Edit;
use crate::container::{Style, style, text};
use crate::file_name::{Compression, FileName, Format, split_sheet};
use crate::{ColumnMap, Problem, Row};

pub enum Fate<'a> {
    Keep,
    Drop,
    /// The row's new fields, under the same names.
    Change(&'a Map<String, Value>),
}

/// A value that is to be replaced.
struct Change<'a> {
    /// Its column's place, from 0.
    place: usize,
    name: &'a str,
    value: &'a Value,
}

impl Fate<'_> {
    fn drops(&self) -> bool {
        matches!(self, Self::Drop)
    }

    fn changes(&self, row: &Row) -> Vec<Change<'_>> {
        let Self::Change(fields) = self else { return Vec::new() };
        // Columns that go by their numbers move when some are gathered into a list.
        let is_numbered = fields.keys().any(|name| name.contains('-'))
            && fields.keys().all(|name| name.split('-').all(|end| end.parse::<usize>().is_ok()));
        let all = fields.iter().zip(0..).map(|((name, value), place)| {
            let number = name.parse::<usize>().ok().filter(|_| is_numbered);
            Change { place: number.map_or(place, |number| number.saturating_sub(1)), name, value }
        });
        all.filter(|change| row.fields.get(change.name) != Some(change.value)).collect()
    }
}

type Fates<'a> = [(&'a Row, Fate<'a>)];
type Failure = Box<dyn std::error::Error>;

/// The new content of `file`. `fates` has all its rows, in order, as `map` read them.
pub fn rewritten(file: &str, fates: &Fates, map: &ColumnMap) -> Result<Vec<u8>, Problem> {
    let (path, style) = (Path::new(file), style(file, map)?);
    let content = match style {
        Style::Parquet => columnar::parquet(path, fates),
        Style::Arrow => columnar::arrow(path, fates),
        Style::Sheet => workbook::rewritten(path, fates),
        Style::Json(shape) => in_text(path, |text| json_file::rewritten(text, shape, fates)),
        Style::Lines(cells) => in_text(path, |text| lines::rewritten(text, cells, fates)),
    };
    let advice = "save it as .jsonl or .csv, and try again";
    content.map_err(|cause| {
        Problem::in_file(file, format!("the file cannot be written again ({cause}); {advice}"))
    })
}

/// Where the rewritten `file` goes, in place of its own name. Every workbook is written as .xlsx.
pub fn name_of(file: &str) -> PathBuf {
    let (path, _) = split_sheet(Path::new(file));
    let is_workbook = FileName::of(&path).is_ok_and(|name| name.format == Format::Workbook);
    if is_workbook { path.with_extension("xlsx") } else { path }
}

/// The part of that name which gives the format, such as `.csv.gz`.
pub fn ending_of(file: &str) -> String {
    let path = name_of(file);
    let is_packed = FileName::of(&path).is_ok_and(|name| name.compression.is_some());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let dots = name.rmatch_indices('.').take(1 + usize::from(is_packed));
    dots.last().map_or(".jsonl", |(at, _)| &name[at..]).to_owned()
}

/// Keeps the file's compression, encoding and byte-order mark.
fn in_text(
    path: &Path,
    rewrite: impl FnOnce(&str) -> Result<String, Failure>,
) -> Result<Vec<u8>, Failure> {
    let (compression, mut old, mut start) =
        (FileName::of(path)?.compression, String::new(), Vec::new());
    text::open(path, compression)?.read_to_string(&mut old)?;
    text::unpacked(path, compression)?.take(3).read_to_end(&mut start)?;
    let new = rewrite(&old)?;
    let units = || std::iter::once(0xFEFF).chain(new.encode_utf16());
    let bytes = match start[..] {
        [0xFF, 0xFE, ..] => units().flat_map(u16::to_le_bytes).collect(),
        [0xFE, 0xFF, ..] => units().flat_map(u16::to_be_bytes).collect(),
        [0xEF, 0xBB, 0xBF] => [&start, new.as_bytes()].concat(),
        _ => new.into_bytes(),
    };
    Ok(match compression {
        None => bytes,
        Some(Compression::Zstd) => zstd::encode_all(bytes.as_slice(), 0)?,
        Some(Compression::Gzip) => {
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            packer.write_all(&bytes)?;
            packer.finish()?
        }
    })
}

/// A value as a table's cell holds it.
fn cell_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn same_count(found: usize, fates: &Fates) -> Result<(), Failure> {
    (found == fates.len()).then_some(()).ok_or_else(changed_since)
}

fn changed_since() -> Failure {
    "it is not as it was read".into()
}
