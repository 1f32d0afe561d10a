//! Containers: from files to untyped records, one at a time.

mod arrow_rows;
mod cells;
mod columnar;
mod delimited;
mod expected;
pub(crate) mod fasttext;
mod features;
mod guard;
mod header;
mod json_rows;
pub(crate) mod json_table;
mod parquet_rows;
mod table;
pub(crate) mod text;
mod trec;
pub(crate) mod workbook;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};

use self::expected::Expected;
use crate::file_name::{FileName, Format, SAVE_AS, split_sheet};
use crate::{ColumnMap, MAX_ROW_BYTES, Problem, source};

/// One row of a file, before its layout is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub file: Arc<str>,
    /// The line on which the row starts, from 1. In Parquet, Arrow and a table that is one JSON
    /// object, the row's number.
    pub line: usize,
    pub fields: Map<String, Value>,
}

/// Streams the records of a file, a folder, a glob or an `hf://datasets/…` address.
///
/// A JSON object is one record here, whatever it holds.
pub fn records(source: &str) -> Result<Records, Problem> {
    let expected = Expected::columns(ColumnMap::default().expected_columns());
    Records::expecting(source::files(source)?, expected)
}

/// The same, for a table whose header has these columns in place of a row's usual ones.
pub fn records_with(source: &str, columns: &[&str]) -> Result<Records, Problem> {
    let expected = Expected::columns(columns.iter().map(|name| (*name).into()).collect());
    Records::expecting(source::files(source)?, expected)
}

/// The whole of a text file, such as a document in Markdown. It may be as large as a row.
pub fn plain_text(path: &Path) -> Result<String, Problem> {
    let refuse = |fault: String| Problem::in_file(&path.to_string_lossy(), fault);
    let mut bytes = Vec::new();
    text::open(path, None)
        .and_then(|text| text.take(MAX_ROW_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(error.to_string()))?;
    if bytes.len() > MAX_ROW_BYTES {
        let most = MAX_ROW_BYTES >> 20;
        return Err(refuse(format!("a text file may have {most} MiB; split it into smaller ones")));
    }
    text::utf8(&bytes).map(String::from).map_err(refuse)
}

/// The records of a source, in order. It goes on after a bad row, or failing that, with the next file.
pub struct Records {
    waiting: std::vec::IntoIter<PathBuf>,
    expected: Expected,
    /// Whether a row of the current file has had a `label`, where labels are expected.
    has_label: bool,
    current: Option<(Arc<str>, Box<dyn Container>)>,
}

impl Records {
    /// `map` helps to tell a table's header from titles and rows, and a table from one row.
    pub(crate) fn new(files: Vec<PathBuf>, map: &ColumnMap) -> Result<Self, Problem> {
        Self::expecting(files, Expected::rows(map))
    }

    fn expecting(files: Vec<PathBuf>, expected: Expected) -> Result<Self, Problem> {
        let mut records =
            Self { waiting: files.into_iter(), expected, has_label: false, current: None };
        records.open_next()?;
        Ok(records)
    }

    fn open_next(&mut self) -> Result<(), Problem> {
        if let Some(path) = self.waiting.next() {
            let file: Arc<str> = path.to_string_lossy().into();
            let container = open(&path, &self.expected).map_err(|fault| fault.in_file(&file))?;
            (self.current, self.has_label) = (Some((file, container)), false);
        }
        Ok(())
    }
}

impl Iterator for Records {
    type Item = Result<Record, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let Some((file, container)) = &mut self.current else {
                if let Err(problem) = self.open_next() {
                    return Some(Err(problem));
                }
                self.current.as_ref()?;
                continue;
            };
            match container.next_row() {
                Ok(Some((line, mut fields))) => {
                    // A row that leaves its label out is not to be labelled by another column.
                    if self.has_label {
                        fields.entry("label").or_insert(Value::Null);
                    }
                    self.has_label |= self.expected.has_labels && fields.contains_key("label");
                    return Some(Ok(Record { file: file.clone(), line, fields }));
                }
                Ok(None) => self.current = None,
                Err(fault) => {
                    let problem = fault.in_file(file);
                    if fault.ends_file {
                        self.current = None;
                    }
                    return Some(Err(problem));
                }
            }
        }
    }
}

/// A row's line and fields, or `None` at the end of the file.
type NextRow = Result<Option<(usize, Map<String, Value>)>, Fault>;

trait Container: Send {
    fn next_row(&mut self) -> NextRow;

    /// It is known once a row has been read.
    fn style(&self) -> Style;
}

/// How a file was written.
pub(crate) enum Style {
    /// A delimited table or, without a separator, a row on each line.
    Lines(Option<Separator>),
    /// With its shape, if all the rows are in one object.
    Json(Option<json_table::Shape>),
    Parquet,
    Arrow,
    Sheet,
}

#[derive(Clone, Copy)]
pub(crate) struct Separator {
    pub sign: char,
    pub has_quoting: bool,
}

pub(crate) fn style(file: &str, map: &ColumnMap) -> Result<Style, Problem> {
    let found = open(Path::new(file), &Expected::rows(map))
        .and_then(|mut container| container.next_row().map(|_| container.style()));
    found.map_err(|fault| fault.in_file(file))
}

/// A problem as a container sees it, which does not know its file's name.
struct Fault {
    line: Option<usize>,
    message: String,
    /// Whether the place of the next row is lost too.
    ends_file: bool,
}

impl Fault {
    fn in_row(line: usize, message: impl ToString) -> Self {
        Self { line: Some(line), message: message.to_string(), ends_file: false }
    }

    fn ending_at(line: usize, message: impl ToString) -> Self {
        Self { ends_file: true, ..Self::in_row(line, message) }
    }

    fn whole_file(message: impl ToString) -> Self {
        Self { line: None, message: message.to_string(), ends_file: true }
    }

    fn in_file(&self, file: &str) -> Problem {
        Problem { line: self.line, ..Problem::in_file(file, &self.message) }
    }
}

fn open(path: &Path, expected: &Expected) -> Result<Box<dyn Container>, Fault> {
    let name = FileName::of(path).map_err(Fault::whole_file)?;
    let text = || text::open(path, name.compression).map_err(Fault::whole_file);
    Ok(match name.format {
        Format::Json => Box::new(json_rows::JsonRows::new(text()?, expected)),
        Format::JsonLines => Box::new(json_rows::JsonRows::new(text()?, expected).without_table()),
        Format::Trec => Box::new(trec::Trec::new(text()?)),
        Format::Table | Format::Plain | Format::Unstated => open_text(text()?, &name, expected)?,
        // In a name such as `rows.parquet.gzip`, the ending is that of the compression inside.
        Format::Parquet => Box::new(parquet_rows::ParquetRows::open(path, expected)?),
        Format::Arrow => Box::new(arrow_rows::ArrowRows::open(path, expected)?),
        Format::Workbook => {
            let (path, sheet) = split_sheet(path);
            Box::new(workbook::open(&path, sheet.as_deref(), expected)?)
        }
    })
}

/// Where the name leaves the format open, the first line and the map settle it.
fn open_text(
    text: text::Text,
    name: &FileName,
    expected: &Expected,
) -> Result<Box<dyn Container>, Fault> {
    let (sample, text) = text::sample(text)?;
    let start = String::from_utf8_lossy(&sample);
    let line = start.trim_start().lines().next().unwrap_or_default();
    let is_fasttext = line.split_whitespace().any(|word| word.starts_with(fasttext::PREFIX));
    let is_json = line.starts_with(['{', '[']) || !(is_fasttext || line.contains('\t'));
    Ok(match name.format {
        Format::Unstated if is_json => Box::new(json_rows::JsonRows::new(text, expected)),
        _ if expected.is_numbered() => Box::new(delimited::open(text, &sample, expected, "")?),
        Format::Table if line.starts_with(fasttext::PREFIX) => {
            return Err(Fault::whole_file(
                "these are fastText's `__label__` lines, and no table; end the file's name in .txt",
            ));
        }
        Format::Table => Box::new(delimited::open(text, &sample, expected, &name.stem)?),
        _ if is_fasttext => Box::new(fasttext::FastText::new(text)),
        _ => {
            return Err(Fault::whole_file(format!(
                "the file's ending does not say how to read it; {SAVE_AS}, or if it is a table with \
                 no header, {}",
                expected.numbering_advice()
            )));
        }
    })
}
