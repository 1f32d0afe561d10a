//! One source's documents and judged queries, whichever way they were saved.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use datapalate_data::{Body, ColumnMap, Problem, Retrieval as Triplet};
use datapalate_records::Error;
use datapalate_tasks::kinds::retrieval::{Retrieval, positives};
use datapalate_tasks::{Kind, Problems, Role};
use serde_json::{Map, Value};

use super::{beir, copies, published};
use crate::grouping::cell;

#[derive(Default)]
pub struct Collection {
    /// Names the evaluation set, or the pool's source.
    pub name: String,
    /// Texts by id.
    pub documents: BTreeMap<String, String>,
    pub queries: Vec<Query>,
    /// Whether the documents stand on their own, as opposed to coming with the queries.
    pub has_corpus: bool,
    pub layouts: BTreeMap<String, usize>,
    pub unused_columns: BTreeSet<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Query {
    pub id: String,
    pub text: String,
    pub qrels: BTreeMap<String, i32>,
    /// What it has in common with others that must stay in one split with it.
    pub group: Option<String>,
    pub category: Option<String>,
}

pub struct Options<'a> {
    pub is_pool: bool,
    pub map: &'a ColumnMap,
    /// The column that names a query's group.
    pub group: Option<&'a str>,
}

impl Options<'_> {
    pub fn group_of(&self, fields: &Map<String, Value>) -> Option<String> {
        cell(fields, self.group?)
    }
}

impl Collection {
    pub fn read(source: &str, options: &Options) -> Result<Self, Error> {
        if let Some(mut collection) = beir::read(source, options)? {
            copies::merge(&mut collection);
            return Ok(collection);
        }
        let mut pairs = Pairs::default();
        if !published::read(source, options, &mut pairs)? {
            pairs.read(source, options)?;
        }
        Ok(Self { name: name_of(Path::new(source)), ..pairs.collection })
    }

    pub fn count(&mut self, layout: impl ToString) {
        *self.layouts.entry(layout.to_string()).or_default() += 1;
    }

    pub fn count_row(&mut self, row: &datapalate_data::Row) {
        self.count(row.layout);
        self.unused_columns.extend(row.unused.iter().cloned());
    }

    /// The texts of the documents whose grade for the query passes, the highest grades first.
    pub fn graded(&self, query: &Query, passes: impl Fn(i32) -> bool) -> Vec<&String> {
        let mut judged: Vec<_> = query.qrels.iter().filter(|(_, grade)| passes(**grade)).collect();
        judged.sort_by_key(|(_, grade)| std::cmp::Reverse(**grade));
        judged.into_iter().filter_map(|(id, _)| self.documents.get(id)).collect()
    }
}

/// A file's or folder's name, without its endings.
pub fn name_of(path: &Path) -> String {
    let path = std::fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = if path.is_dir() { &name } else { name.split('.').next().unwrap_or_default() };
    let stem = stem.trim_matches(|c: char| !c.is_alphanumeric());
    if stem.is_empty() { "set".into() } else { stem.into() }
}

/// Gathers pairs into a collection. Equal texts are one document, or one query.
#[derive(Default)]
pub struct Pairs {
    pub collection: Collection,
    documents: HashMap<String, String>,
    queries: HashMap<String, usize>,
}

impl Pairs {
    /// Its id. Ids sort in the order in which the texts came.
    pub fn document(&mut self, text: &str) -> String {
        let (text, fresh) = (text.trim(), format!("d{:07}", self.documents.len() + 1));
        let id = self.documents.entry(text.to_owned()).or_insert(fresh);
        self.collection.documents.entry(id.clone()).or_insert_with(|| text.to_owned());
        id.clone()
    }

    pub fn add(&mut self, pair: &Triplet, group: Option<String>, category: Option<String>) {
        let relevant = positives(pair).map(|text| (text, 1));
        let graded = relevant.chain(pair.negatives.iter().map(|text| (text, 0)));
        let judged: Vec<_> = graded.map(|(text, grade)| (self.document(text), grade)).collect();

        let (text, queries) = (pair.query.trim(), &mut self.collection.queries);
        let place = *self.queries.entry(text.to_owned()).or_insert(queries.len());
        if place == queries.len() {
            let (id, text) = (format!("q{}", place + 1), text.to_owned());
            queries.push(Query { id, text, qrels: BTreeMap::new(), group, category });
        }
        for (id, grade) in judged {
            // A negative that is also a positive of the query is a positive.
            let known = queries[place].qrels.entry(id).or_insert(grade);
            *known = grade.max(*known);
        }
    }

    fn read(&mut self, source: &str, options: &Options) -> Result<(), Error> {
        each_row(source, options.map, |row| {
            if let Body::Retrieval(pair) = Retrieval.admit(Role::Dataset, &row)?.body {
                self.collection.count_row(&row);
                self.add(&pair, options.group_of(&row.fields), row.category);
            }
            Ok(())
        })
    }
}

/// Hands every row of a source to `take`, and fails if any could not be read or taken.
pub fn each_row(
    source: &str,
    map: &ColumnMap,
    mut take: impl FnMut(datapalate_data::Row) -> Result<(), Problem>,
) -> Result<(), Error> {
    let mut problems = Problems::default();
    for row in datapalate_data::rows(source, map)? {
        let taken = row.and_then(|row| {
            let (file, line) = (row.file.clone(), row.line);
            take(row).map_err(|problem| problem.at(&file, line))
        });
        taken.unwrap_or_else(|problem| problems.push(problem));
    }
    Ok(problems.into_result()?)
}
