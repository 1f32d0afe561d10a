//! Finds which evaluation rows share a source.

use std::collections::{BTreeMap, HashMap};

use datapalate_tasks::{Kind, Test};
use serde_json::{Map, Value};

use crate::intake::Candidate;

/// Columns that often name the source of several rows, the likeliest first.
const SOURCE_COLUMNS: [&str; 11] = [
    "meta.group",
    "group",
    "group_id",
    "source_id",
    "conversation_id",
    "task_id",
    "document_id",
    "doc_id",
    "title",
    "context",
    "source",
];
/// Fewer sources than this are more like categories, and too few to draw an interval from.
const FEWEST_SOURCES: usize = 10;

pub enum Grouping<'a> {
    /// A column that the user named.
    Named(&'a str),
    Found(&'static str),
    Kind(&'a dyn Kind),
}

impl<'a> Grouping<'a> {
    /// The named column if the rows have it, and else the first that looks like a source.
    pub fn find(
        kind: &'a dyn Kind,
        rows: &[Candidate],
        column: Option<&'a str>,
        notes: &mut Vec<String>,
    ) -> Option<Self> {
        let is_there = |grouping: &Self| rows.iter().any(|row| !grouping.sources(row).is_empty());
        let is_telling = |grouping: &Self| {
            let mut sizes: HashMap<String, usize> = HashMap::new();
            for source in rows.iter().filter_map(|row| grouping.sources(row).into_iter().min()) {
                *sizes.entry(source).or_default() += 1;
            }
            let largest = sizes.values().copied().max().unwrap_or(0);
            let is_usable = sizes.len() >= FEWEST_SOURCES && 5 * largest <= rows.len();
            if let (Self::Found(column), 2.., false) =
                (grouping, largest.min(sizes.len()), is_usable)
            {
                notes.push(format!(
                    "The column `{column}` has too few or too uneven values to be taken for the rows' \
                     source; if it is, add --group {column}"
                ));
            }
            is_usable && largest > 1
        };
        let mut candidates = SOURCE_COLUMNS.into_iter().map(Self::Found).chain([Self::Kind(kind)]);
        column.map(Self::Named).filter(is_there).or_else(|| candidates.find(is_telling))
    }

    pub fn sources(&self, candidate: &Candidate) -> Vec<String> {
        match self {
            Self::Kind(kind) => kind.sources(&candidate.row),
            Self::Named(path) | Self::Found(path) => {
                Vec::from_iter(cell(&candidate.read.fields, path))
            }
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Named(column) | Self::Found(column) => format!("the column `{column}`"),
            Self::Kind(kind) if kind.info().test == Test::Classes => "the pair's first text".into(),
            Self::Kind(_) => "the function called".into(),
        }
    }
}

/// The value under a column's name or a dotted path, as text.
pub fn cell(fields: &Map<String, Value>, path: &str) -> Option<String> {
    let named = |name: &str| {
        fields
            .iter()
            .find(|(key, _)| {
                key.replace([' ', '-'], "_").eq_ignore_ascii_case(&name.replace([' ', '-'], "_"))
            })
            .map(|(_, value)| value)
    };
    let nested = || {
        let (first, rest) = path.split_once('.')?;
        named(first)?.pointer(&format!("/{}", rest.replace('.', "/")))
    };
    match named(path).or_else(nested)? {
        Value::Null => None,
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    }
}

/// Joins rows that share a request or a source, directly or through others. In the rows' order.
pub fn gather(rows: Vec<Candidate>, grouping: Option<&Grouping>) -> Vec<Vec<Candidate>> {
    fn root(parents: &mut [usize], mut row: usize) -> usize {
        while parents[row] != row {
            parents[row] = parents[parents[row]];
            row = parents[row];
        }
        row
    }
    let mut parents: Vec<usize> = (0..rows.len()).collect();
    let mut first: HashMap<(bool, String), usize> = HashMap::new();
    for (place, row) in rows.iter().enumerate() {
        // Joining by every source of a row would chain most rows into one group.
        let source = grouping.and_then(|grouping| grouping.sources(row).into_iter().min());
        for key in
            source.map(|source| (true, source)).into_iter().chain([(false, row.request.clone())])
        {
            let [a, b] =
                [place, *first.entry(key).or_insert(place)].map(|row| root(&mut parents, row));
            parents[a.max(b)] = a.min(b);
        }
    }
    let mut groups: BTreeMap<usize, Vec<Candidate>> = BTreeMap::new();
    for (place, row) in rows.into_iter().enumerate() {
        groups.entry(root(&mut parents, place)).or_default().push(row);
    }
    groups.into_values().collect()
}
