//! A user's file: its rows as they were saved, and what is written from them.

mod edits;
mod outputs;

use std::collections::HashMap;
use std::path::Path;

use datapalate_data::{Body, ColumnMap};
use datapalate_lab::Bench;
use datapalate_records::Error;
use datapalate_tasks::check::Check;
use datapalate_tasks::{Dataset, Kind, Reading, Role, Row};
use serde_json::Value;

pub use self::outputs::Outputs;

pub struct File {
    pub source: String,
    pub dataset: Dataset,
    pub check: Check,
    kind: &'static dyn Kind,
    map: ColumnMap,
    /// Every row, with those that the file marks as no examples.
    pub(crate) saved: Vec<datapalate_data::Row>,
    /// The examples, with their groups, and the place of each among the saved rows.
    pub(crate) rows: Vec<Row>,
    pub(crate) places: Vec<usize>,
    /// For each class, a saved row that shows how the file spells it.
    models: HashMap<String, usize>,
}

impl File {
    /// `group` is a column whose values bind rows together.
    pub fn read(
        bench: &Bench,
        source: &str,
        map: &ColumnMap,
        group: Option<&str>,
    ) -> Result<Self, Error> {
        if fs_err::metadata(source).is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Err(Error::Input(format!(
                "{source} can be read only once; save it as a file first"
            )));
        }
        let kind = bench.task.kind;
        let (dataset, check) = bench.checker.load(Some(&bench.task.rows), source, map, None)?;
        let (mut saved, mut rows, mut places, mut models) =
            (vec![], vec![], vec![], HashMap::new());
        for reading in Reading::all(kind, Role::Dataset, source, map)? {
            let Reading { read, row } = reading?;
            if !matches!(read.body, Body::LeftOut(_)) {
                let mut row = row?;
                row.group = group.map_or(row.group, |column| cell(&read, column));
                if let Some(class) = row.class() {
                    models.entry(class.to_owned()).or_insert(saved.len());
                }
                rows.push(row);
                places.push(saved.len());
            }
            saved.push(read);
        }
        if let Some(column) = group.filter(|_| rows.iter().all(|row| row.group.is_none())) {
            return Err(Error::Input(format!(
                "--group {column}: no row of {source} has such a column"
            )));
        }
        let (source, map) = (source.to_owned(), kind.info().columns(map));
        Ok(Self { source, dataset, check, kind, map, saved, rows, places, models })
    }

    /// The name of a saved row's file, if there are several.
    pub(crate) fn shard(&self, at: usize) -> Option<String> {
        let has_several =
            self.saved.first().map(|row| &row.file) != self.saved.last().map(|row| &row.file);
        let name = Path::new(&*self.saved[at].file).file_name().filter(|_| has_several)?;
        Some(name.to_string_lossy().into())
    }

    /// Where each example is, for a sentence.
    pub(crate) fn names(&self) -> Vec<String> {
        let name = |at: &usize| {
            let of = self.shard(*at).map(|name| format!(" of {name}")).unwrap_or_default();
            format!("line {}{of}", self.saved[*at].line)
        };
        self.places.iter().map(name).collect()
    }
}

fn cell(row: &datapalate_data::Row, column: &str) -> Option<String> {
    let (_, value) = row.fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(column))?;
    (!value.is_null() && value != "").then(|| Value::to_string(value))
}
