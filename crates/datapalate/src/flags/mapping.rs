//! The flags that say what a file's columns hold.

use clap::Args;
use clap::builder::RangedU64ValueParser;
use datapalate_data::ColumnMap;
use datapalate_records::Error;

use super::values::refuse;

#[derive(Args, Clone, Default)]
pub struct Mapping {
    /// Name a column that is not recognised, such as prompt=question; may be repeated. In compare, 2:label=gt is for the second file alone
    #[arg(long, value_name = "NAME=COLUMN", value_delimiter = ',')]
    pub map: Vec<String>,
    /// Set a column aside, or with '*' all that are not used; may be repeated
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// The index by which answers name a question's first option [default: 0, if any answer is 0]
    #[arg(long, value_name = "0|1", value_parser = RangedU64ValueParser::<usize>::new().range(0..=1))]
    pub answers_from: Option<usize>,
    /// The names of the labels 0, 1, 2 and so on, for a file that has only the numbers
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub class_names: Vec<String>,
}

impl Mapping {
    pub(crate) fn parse(&self) -> Result<ColumnMap, Error> {
        refuse(&[(self.answers_from > Some(1), "`answers_from` must be 0 or 1")])?;
        let map = ColumnMap::parse(&self.map)?.ignoring(&self.ignore);
        Ok(map.counting_from(self.answers_from).naming_classes(&self.class_names))
    }

    /// The flags for each of `files` files, and the pairs of its map that are that file's alone.
    pub(crate) fn for_each(&self, files: usize) -> Result<Vec<(Self, Vec<&str>)>, Error> {
        let entries = self.map.iter().chain(&self.ignore);
        let is_beyond =
            |entry: &&String| addressed(entry).0.is_some_and(|file| !(1..=files).contains(&file));
        if let Some(entry) = entries.clone().find(is_beyond) {
            return Err(Error::Input(format!(
                "`{entry}` is for a file that is not there; the files are numbered from 1 to {files}"
            )));
        }
        let name = |pair: &str| pair.split('=').next().unwrap_or_default().trim().to_owned();
        let of_file = |file| {
            let (own, mut shared) = (those_for(&self.map, Some(file)), those_for(&self.map, None));
            shared.retain(|pair| own.iter().all(|own| name(own) != name(pair)));
            let ignore = [None, Some(file)].map(|file| those_for(&self.ignore, file)).concat();
            let [map, ignore] = [[shared, own.clone()].concat(), ignore]
                .map(|entries| entries.into_iter().map(String::from).collect());
            (Self { map, ignore, ..self.clone() }, own)
        };
        Ok((1..=files).map(of_file).collect())
    }
}

/// The file that an entry such as `2:label=gt` is for, and the rest of it.
fn addressed(entry: &str) -> (Option<usize>, &str) {
    let parts =
        entry.split_once(':').and_then(|(file, rest)| Some((file.trim().parse().ok()?, rest)));
    parts.map_or((None, entry), |(file, rest)| (Some(file), rest))
}

fn those_for(entries: &[String], file: Option<usize>) -> Vec<&str> {
    let all = entries.iter().map(|entry| addressed(entry));
    all.filter(|(addressee, _)| *addressee == file).map(|(_, rest)| rest).collect()
}
