//! The cleaned file, and the rows that were removed or changed, all in the input's own format.

use std::path::{Path, PathBuf};

use datapalate_data::rewrite::{Fate, ending_of, rewritten};
use datapalate_lab::Bench;
use datapalate_records::Error;
use datapalate_tasks::{Dataset, Row};
use serde_json::{Map, Value};

use super::File;
use crate::Action;

/// What the `datasets` library needs beside the rows, in order to open their folder.
const BESIDE: [&str; 2] = ["dataset_info.json", "state.json"];

pub struct Outputs {
    /// Within the folder that they go to: the cleaned, the removed and the changed rows.
    pub names: [PathBuf; 3],
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// As the cleaned file reads back.
    pub dataset: Dataset,
}

type Files = Vec<(PathBuf, Vec<u8>)>;

impl File {
    /// Fails now, if it would after all the work.
    pub fn refuse_unwritable(&self, bench: &Bench) -> Result<(), Error> {
        self.outputs(bench, &vec![Action::Keep; self.rows.len()]).map(drop)
    }

    /// Every change is one that [`File::fields_of`] can make.
    pub(crate) fn outputs(&self, bench: &Bench, actions: &[Action]) -> Result<Outputs, Error> {
        let mut fates: Vec<(&Action, Option<Map<String, Value>>)> =
            vec![(&Action::Keep, None); self.saved.len()];
        for (at, action) in actions.iter().enumerate() {
            fates[self.places[at]] =
                (action, action.mended().and_then(|row| self.fields_of(at, row)));
        }
        let only = |wanted: fn(&Action) -> bool| {
            fates
                .iter()
                .map(move |(action, _)| if wanted(action) { Fate::Keep } else { Fate::Drop })
        };
        let cleaned = fates.iter().map(|(action, fields)| match action {
            Action::Remove => Fate::Drop,
            _ => fields.as_ref().map_or(Fate::Keep, Fate::Change),
        });
        let (cleaned, mut files) = self.written("cleaned", cleaned)?;
        let wanted = actions.iter().zip(&self.rows).filter_map(|(action, row)| action.applied(row));
        let dataset = self.read_back(bench, &cleaned, &files, wanted.collect())?;
        let (removed, of_removed) =
            self.written("removed", only(|action| *action == Action::Remove))?;
        let (changed, of_changed) =
            self.written("changed", only(|action| action.mended().is_some()))?;
        files.extend(of_removed.into_iter().chain(of_changed));
        Ok(Outputs { names: [cleaned, removed, changed], files, dataset })
    }

    /// One file under this name, or a folder if the input was one or had several files.
    fn written<'a>(
        &'a self,
        name: &str,
        fates: impl Iterator<Item = Fate<'a>>,
    ) -> Result<(PathBuf, Files), Error> {
        let fates = Vec::from_iter(self.saved.iter().zip(fates));
        let shards = Vec::from_iter(fates.chunk_by(|a, b| a.0.file == b.0.file));
        let root = &self.root;
        let is_saved_folder =
            root.join(BESIDE[0]).is_file() && self.saved[0].file.ends_with(".arrow");
        if let ([shard], false) = (shards.as_slice(), is_saved_folder) {
            let name = PathBuf::from(format!("{name}{}", ending_of(&shard[0].0.file)));
            return Ok((
                name.clone(),
                vec![(name, rewritten(&shard[0].0.file, shard, &self.map)?)],
            ));
        }
        let (folder, mut files) = (PathBuf::from(name), Vec::new());
        for shard in shards {
            let file = &shard[0].0.file;
            files.push((folder.join(self.within(file)), rewritten(file, shard, &self.map)?));
        }
        for name in BESIDE.into_iter().filter(|name| root.join(name).is_file()) {
            files.push((folder.join(name), fs_err::read(root.join(name))?));
        }
        Ok((folder, files))
    }

    /// Nothing is handed over that does not read as the rows that were meant.
    fn read_back(
        &self,
        bench: &Bench,
        name: &Path,
        files: &Files,
        wanted: Vec<&Row>,
    ) -> Result<Dataset, Error> {
        let scratch = bench.lab.store.scratch()?;
        for (path, content) in files {
            fs_err::create_dir_all(scratch.path().join(path).with_file_name(""))?;
            fs_err::write(scratch.path().join(path), content)?;
        }
        let found =
            bench.checker.load(None, &scratch.path().join(name).to_string_lossy(), &self.map, None);
        let is_as_wanted = |found: &Dataset| {
            found.rows.iter().map(|it| &it.body).eq(wanted.iter().map(|it| &it.body))
        };
        found.ok().map(|(dataset, _)| dataset).filter(is_as_wanted).ok_or_else(|| {
            Error::Input(format!(
                "a copy of {} in its own format would not read as the same rows, as when its answers \
                 lie in another file; save all of it as one .jsonl file, and audit that",
                self.source
            ))
        })
    }
}
