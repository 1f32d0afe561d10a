//! What the reader of a file looks for, which tells a header from a row, and a table from one row.

use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use crate::map::{NAMES, closest, same_name};
use crate::{ColumnMap, labels};

/// Columns that make a layout, though no map can name them.
const UNMAPPABLE: [&str; 4] = ["item", "probe_mc", "steps", "contents"];

#[derive(Clone, Default)]
pub(super) struct Expected {
    names: Vec<String>,
    /// Each name of the map, with its column.
    mapped: Vec<(String, String)>,
    /// Whether the records are to become rows of a layout. If not, any columns will do.
    pub is_for_rows: bool,
    pub has_labels: bool,
}

impl Expected {
    pub fn columns(names: Vec<String>) -> Self {
        Self { names, ..Self::default() }
    }

    pub fn rows(map: &ColumnMap) -> Self {
        let has_labels = map.expects_labels()
            || map.pairs().any(|(name, _)| matches!(name, "label" | "text_pair"));
        let mut names = map.expected_columns();
        names.extend(map.pairs().map(|(_, path)| first_step(path).to_owned()));
        names.extend(UNMAPPABLE.map(String::from));
        if has_labels {
            names.extend(labels::text_columns().chain(labels::label_columns()).map(String::from));
        }
        let mapped = map.pairs().map(|(name, path)| (name.into(), path.into())).collect();
        Self { names, mapped, is_for_rows: true, has_labels }
    }

    pub fn knows(&self, column: &str) -> bool {
        self.names.iter().any(|name| same_name(name, column.trim()))
    }

    pub fn mapped_columns(&self) -> impl Iterator<Item = &str> {
        self.mapped.iter().map(|(_, path)| path.as_str())
    }

    /// Whether the map names this column, or something inside it.
    pub fn maps(&self, column: &str) -> bool {
        self.mapped_columns().any(|path| same_name(first_step(path), column))
    }

    pub fn maps_inside(&self, column: &str) -> bool {
        self.mapped_columns().any(|path| path != column && first_step(path) == column)
    }

    /// Whether the map names this column, or misspells it.
    pub fn nearly_maps(&self, column: &str) -> bool {
        closest(column.trim(), self.mapped_columns()).is_some()
    }

    /// Whether `column` is what the map calls `name`, or failing that, one of its usual names.
    pub fn stands_for(&self, name: &str, column: &str) -> bool {
        match self.mapped.iter().find(|(mapped, _)| mapped == name) {
            Some((_, path)) => same_name(first_step(path), column),
            None => NAMES.iter().filter(|(known, _)| *known == name).any(|(name, aliases)| {
                aliases.iter().chain([name]).any(|alias| same_name(alias, column))
            }),
        }
    }

    /// Whether the map names columns by their places alone, which says that there is no header.
    pub fn is_numbered(&self) -> bool {
        !self.mapped.is_empty() && self.mapped_columns().all(|path| places(path).is_some())
    }

    /// Names cells `1`, `2` and so on. Those of a mapped range, such as `2-5`, become one list.
    pub fn number(&self, cells: impl IntoIterator<Item = Value>) -> Map<String, Value> {
        let names = (1usize..).map(|place| place.to_string());
        let mut fields: Map<_, _> = names.zip(cells).collect();
        for path in self.mapped_columns().filter(|path| path.contains('-')) {
            let gathered: Option<Value> = places(path).and_then(|places| {
                places.map(|place| fields.shift_remove(&place.to_string())).collect()
            });
            fields.extend(gathered.map(|list| (path.to_owned(), list)));
        }
        fields
    }

    /// What to do about columns without names.
    pub fn numbering_advice(&self) -> String {
        let example = match self.has_labels {
            true => "--map label=1,text=2",
            false => {
                "--map prompt=1,completion=2, --map label=1,text=2 or --map prompt=1,options=2-5,answer=6"
            }
        };
        format!("name the columns by number, counted from 1, as in {example}")
    }
}

fn first_step(path: &str) -> &str {
    path.split(['.', '[']).next().unwrap_or(path)
}

fn places(column: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = column.split_once('-').unwrap_or((column, column));
    let (first, last) = (first.parse().ok()?, last.parse().ok()?);
    (0 < first && first <= last).then_some(first..=last)
}
