//! A user's file: its rows as they were saved, and what is written from them.

mod edits;
mod outputs;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use datapalate_data::rewrite::name_of;
use datapalate_data::{Body, ColumnMap};
use datapalate_lab::Bench;
use datapalate_records::Error;
use datapalate_tasks::check::Check;
use datapalate_tasks::{Dataset, Kind, Reading, Role, Row};
use serde_json::Value;

pub use self::outputs::Outputs;

/// With fewer, a fold would lack too much of the file.
const FEWEST_GROUPS: usize = 10;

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
    /// The columns that have one value for each class, and so say the same as the label.
    pub(crate) label_columns: Vec<String>,
    /// The folder that holds all its files.
    root: PathBuf,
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
        let groups = HashSet::<_>::from_iter(rows.iter().flat_map(|row| &row.group)).len();
        if let Some(column) = group.filter(|_| groups < FEWEST_GROUPS) {
            return Err(Error::Input(format!(
                "--group {column}: {source} has {groups} values in such a column, and it takes \
                 {FEWEST_GROUPS}; name a finer one, or none"
            )));
        } else if groups < FEWEST_GROUPS {
            rows.iter_mut().for_each(|row| row.group = None);
        }
        let examples = Vec::from_iter(places.iter().map(|at| &saved[*at]).zip(&rows));
        let (label_columns, root) = (edits::label_columns(&examples), root_of(&saved));
        let (source, map) = (source.to_owned(), kind.info().columns(map));
        Ok(Self {
            source,
            dataset,
            check,
            kind,
            map,
            saved,
            rows,
            places,
            models,
            label_columns,
            root,
        })
    }

    /// The name of a saved row's file, if there are several.
    pub(crate) fn shard(&self, at: usize) -> Option<String> {
        let has_several =
            self.saved.first().map(|row| &row.file) != self.saved.last().map(|row| &row.file);
        has_several.then(|| self.within(&self.saved[at].file).display().to_string())
    }

    fn within(&self, file: &str) -> PathBuf {
        let path = name_of(file);
        let steps = path.strip_prefix(&self.root).unwrap_or(&path).components();
        steps.filter(|step| matches!(step, std::path::Component::Normal(_))).collect()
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

fn root_of(saved: &[datapalate_data::Row]) -> PathBuf {
    let shards = saved.chunk_by(|a, b| a.file == b.file);
    let paths = Vec::from_iter(shards.map(|shard| name_of(&shard[0].file)));
    let is_shared = |folder: &&Path| paths.iter().all(|path| path.starts_with(folder));
    let folders = paths.iter().take(1).flat_map(|first| first.ancestors().skip(1));
    folders.into_iter().find(is_shared).unwrap_or(Path::new("")).into()
}

fn cell(row: &datapalate_data::Row, column: &str) -> Option<String> {
    let (_, value) = row.fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(column))?;
    (!value.is_null() && value != "").then(|| Value::to_string(value))
}
