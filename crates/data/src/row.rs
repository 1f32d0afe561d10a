//! Typed rows: records whose layout has been recognised and read.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::columns::{Columns, Trace};
use crate::file_name::FileName;
use crate::layout::{self, AnswerFiles};
use crate::{Body, ColumnMap, Layout, Problem, Record, Records, source};

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub file: Arc<str>,
    /// The line on which the row starts, from 1. In Parquet, the row's number.
    pub line: usize,
    pub layout: Layout,
    pub id: Option<String>,
    pub category: Option<String>,
    pub body: Body,
    /// The record as it was read. A BFCL question also has its `ground_truth`.
    pub fields: Map<String, Value>,
    /// The columns with something in them that are no part of the row, and were not set aside.
    pub unused: Vec<String>,
}

impl Row {
    /// Reads one record on its own. A BFCL question needs its `ground_truth`, which [`rows`] joins in.
    pub fn from_record(record: Record, map: &ColumnMap) -> Result<Self, Problem> {
        Self::traced(record, map, &RefCell::default())
    }

    pub(crate) fn traced(
        record: Record,
        map: &ColumnMap,
        trace: &RefCell<Trace>,
    ) -> Result<Self, Problem> {
        let Record { file, line, fields } = record;
        let lifted = layout::with_request_lifted(Columns::new(&fields, map, trace));
        let columns = Columns::new(lifted.as_ref().unwrap_or(&fields), map, trace);
        let read = || {
            let (layout, mut body) = layout::read(columns, &file)?;
            if let Body::Chat { conversation, .. } = &mut body
                && (layout == Layout::Gemini
                    || FileName::of(Path::new(&*file)).is_ok_and(|name| name.is_parquet()))
            {
                layout::restore_integers(conversation);
            }
            let (id, category) = (layout.id(columns)?, layout.category(columns)?);
            Ok((layout, id, category, layout::unused(columns, &body)?, body))
        };
        let (layout, id, category, unused, body) =
            read().map_err(|problem: Problem| problem.at(&file, line))?;
        Ok(Self { file, line, layout, id, category, body, fields, unused })
    }
}

/// Streams the typed rows of a file, a folder, a glob or an `hf://datasets/…` address.
pub fn rows(source: &str, map: &ColumnMap) -> Result<Rows, Problem> {
    Ok(Rows {
        source: source.to_owned(),
        records: Records::new(source::files(source)?, map)?,
        map: map.clone(),
        answers: AnswerFiles::default(),
        unseen: None,
        counting: map.first_option().map_or(Counting::Unseen, |_| Counting::Known),
        is_empty: true,
    })
}

/// The rows of a source, in order. It goes on after a bad row where it can. Having none is a problem.
pub struct Rows {
    source: String,
    records: Records,
    map: ColumnMap,
    answers: AnswerFiles,
    /// The mapped columns that no row has had so far; `None` until a row is read with the map.
    unseen: Option<Vec<String>>,
    counting: Counting,
    /// Whether neither a row nor a problem has been given out.
    is_empty: bool,
}

/// Whether the indices of answers start at 0 or at 1.
enum Counting {
    Unseen,
    /// This field has had indices, and none was 0.
    Open(String),
    Known,
}

impl Rows {
    fn read(&mut self, record: Record) -> Result<Row, Problem> {
        let trace = RefCell::default();
        let row = Row::traced(self.answers.join(record)?, &self.map, &trace)?;
        self.note_mapped_columns(&row, &trace);
        match (trace.into_inner().bare_index, &self.counting) {
            (Some((_, 0)), _) => self.counting = Counting::Known,
            (Some((field, _)), Counting::Unseen) => self.counting = Counting::Open(field),
            _ => {}
        }
        Ok(row)
    }

    /// Counted from 1, every answer would be read as the next option, and that shows only at the end.
    fn open_counting(&mut self) -> Option<Problem> {
        let Counting::Open(field) = std::mem::replace(&mut self.counting, Counting::Known) else {
            return None;
        };
        let message = "no answer's index is 0, so the first option may be 0 or 1; say which with \
                       --answers-from 0 or --answers-from 1";
        Some(Problem { field: Some(field), ..Problem::in_file(&self.source, message) })
    }

    fn note_mapped_columns(&mut self, row: &Row, trace: &RefCell<Trace>) {
        let columns = Columns::new(&row.fields, &self.map, trace);
        if columns.uses_map() {
            let all = || self.map.pairs().map(|(_, column)| column.to_owned()).collect();
            self.unseen.get_or_insert_with(all).retain(|column| columns.at_path(column).is_none());
        }
    }

    /// Any one row may lack an optional column, so a wrong name shows only at the end.
    fn unseen_column(&mut self) -> Option<Problem> {
        let column = self.unseen.as_mut()?.pop()?;
        let message = "--map names this column, but no row has a value in it; check its spelling";
        Some(Problem { field: Some(column), ..Problem::in_file(&self.source, message) })
    }
}

impl Iterator for Rows {
    type Item = Result<Row, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        let was_empty = std::mem::take(&mut self.is_empty);
        let Some(record) = self.records.next() else {
            let no_rows = || {
                Problem::in_file(
                    &self.source,
                    "there are no rows in it; check the export that wrote it",
                )
            };
            let problem = was_empty.then(no_rows).or_else(|| self.unseen_column());
            return problem.or_else(|| self.open_counting()).map(Err);
        };
        Some(record.and_then(|record| self.read(record)))
    }
}
