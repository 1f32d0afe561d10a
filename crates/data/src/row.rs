//! Typed rows: records whose layout has been recognised and read.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::columns::Columns;
use crate::container::FileName;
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
}

impl Row {
    /// Reads one record on its own. A BFCL question needs its `ground_truth`, which [`rows`] joins in.
    pub fn from_record(record: Record, map: &ColumnMap) -> Result<Self, Problem> {
        let Record { file, line, fields } = record;
        let columns = Columns::new(&fields, map);
        let read = || {
            let (layout, mut body) = layout::read(columns, &file)?;
            if let Body::Chat { conversation, .. } = &mut body
                && FileName::of(Path::new(&*file)).is_ok_and(|name| name.is_parquet())
            {
                layout::restore_integers(conversation);
            }
            Ok((layout, body, layout.id(columns)?, layout.category(columns)?))
        };
        let (layout, body, id, category) =
            read().map_err(|problem: Problem| problem.at(&file, line))?;
        Ok(Self { file, line, layout, id, category, body, fields })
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
    /// Whether neither a row nor a problem has been given out.
    is_empty: bool,
}

impl Rows {
    fn note_mapped_columns(&mut self, row: &Row) {
        let columns = Columns::new(&row.fields, &self.map);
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
            return was_empty.then(no_rows).or_else(|| self.unseen_column()).map(Err);
        };
        let row = record.and_then(|record| Row::from_record(self.answers.join(record)?, &self.map));
        Some(row.inspect(|row| self.note_mapped_columns(row)))
    }
}
