//! Folders with a corpus, queries and relevance judgements, the last in BEIR's form or TREC's.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use datapalate_data::{Body, ColumnMap, Problem, Qrel};
use datapalate_records::Error;
use datapalate_tasks::kinds::retrieval::titled;

use super::collection::{Collection, Options, Query, each_row, name_of};

type Judgements = BTreeMap<String, BTreeMap<String, i32>>;

/// Nothing, unless the source is such a folder, or a file of judgements in one.
pub fn read(source: &str, options: &Options) -> Result<Option<Collection>, Error> {
    let Ok(path) = std::fs::canonicalize(source) else { return Ok(None) };
    let folder = if path.is_dir() {
        Some(path.as_path()).filter(|folder| has_corpus(folder))
    } else if holds_judgements(source, options.map) {
        let folder = path.ancestors().skip(1).take(2).find(|folder| has_corpus(folder));
        let fault = "these judgements need a `corpus` and a `queries` file, such as corpus.jsonl \
                     and queries.jsonl, in their folder or the one above";
        Some(folder.ok_or_else(|| Problem::in_file(source, fault))?)
    } else {
        None
    };
    let Some(folder) = folder else { return Ok(None) };

    let mut collection =
        Collection { name: name_of(folder), has_corpus: true, ..Collection::default() };
    let qrels = if path.is_dir() { split_for(folder, options.is_pool)? } else { path.clone() };
    if path.is_dir() {
        let role = if options.is_pool { "pool's rows" } else { "queries" };
        let (name, file) = (&collection.name, qrels.strip_prefix(folder).unwrap_or(&qrels));
        collection.notes.push(format!(
            "The {role} of `{name}` are those of {}; name another file of judgements to use it",
            file.display()
        ));
    }
    let judged = read_judgements(&qrels, options.map, &mut collection)?;
    read_corpus(&only(folder, "corpus")?, options.map, &mut collection)?;
    read_queries(&only(folder, "queries")?, judged, options, &mut collection)?;

    let relevant = collection.queries.iter().flat_map(|query| &query.qrels);
    let (found, lost): (Vec<_>, Vec<_>) = (relevant.filter(|(_, grade)| **grade > 0))
        .partition(|(id, _)| collection.documents.contains_key(*id));
    if found.is_empty() {
        let fault = "no document that it calls relevant is in the corpus; check that both use \
                     the same ids";
        return Err(Problem::in_file(&qrels.display().to_string(), fault).into());
    }
    if let Some((id, _)) = lost.first() {
        collection.notes.push(format!(
            "{} relevant documents of `{}`, such as `{id}`, are empty or not in its corpus, so no \
             model can find them",
            lost.len(),
            collection.name
        ));
    }
    Ok(Some(collection))
}

fn holds_judgements(source: &str, map: &ColumnMap) -> bool {
    let first = datapalate_data::rows(source, map).ok().and_then(|mut rows| rows.next()?.ok());
    first.is_some_and(|row| matches!(row.body, Body::Qrel(_)))
}

fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut shown: Vec<_> = all.filter(|path| !lower_name(path).starts_with('.')).collect();
    shown.sort();
    shown
}

/// The files with this name before their endings, or the folder of shards with it.
fn named(folder: &Path, stem: &str) -> Vec<PathBuf> {
    let mut found = entries(folder);
    found.retain(|path| lower_name(path).split('.').next() == Some(stem));
    found
}

fn has_corpus(folder: &Path) -> bool {
    !named(folder, "corpus").is_empty()
}

fn only(folder: &Path, stem: &str) -> Result<PathBuf, Problem> {
    let fault = match <[PathBuf; 1]>::try_from(named(folder, stem)) {
        Ok([path]) => return Ok(path),
        Err(none) if none.is_empty() => format!("it has no {stem}.jsonl; add one"),
        Err(several) => format!("it has {}; keep one", listing(&several)),
    };
    Err(Problem::in_file(&folder.display().to_string(), fault))
}

fn listing(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| lower_name(path)).collect::<Vec<_>>().join(", ")
}

/// The folder's judgements for training, or those for testing.
fn split_for(folder: &Path, is_pool: bool) -> Result<PathBuf, Problem> {
    let is_qrels = |path: &PathBuf| ["qrel", ".trec"].iter().any(|s| lower_name(path).contains(s));
    let inside = |path: PathBuf| if path.is_dir() { entries(&path) } else { vec![path] };
    let all: Vec<PathBuf> = entries(folder).into_iter().filter(is_qrels).flat_map(inside).collect();
    let of_split = |split: &&str| {
        let is_it = |path: &&PathBuf| {
            lower_name(path).split(|c: char| !c.is_alphabetic()).any(|w| w == *split)
        };
        Some(all.iter().filter(is_it).cloned().collect::<Vec<_>>())
            .filter(|matching| !matching.is_empty())
    };
    let splits: &[&str] = if is_pool { &["train"] } else { &["test", "dev"] };
    let fault =
        match <[PathBuf; 1]>::try_from(splits.iter().find_map(of_split).unwrap_or(all.clone())) {
            Ok([path]) => return Ok(path),
            Err(none) if none.is_empty() => "it has no judgements; add qrels/test.tsv".into(),
            Err(several) => {
                format!(
                    "its judgements could be any of {}; name that file instead",
                    listing(&several)
                )
            }
        };
    Err(Problem::in_file(&folder.display().to_string(), fault))
}

fn unexpected(expected: &str, body: &Body) -> Problem {
    Problem::new(format!("expected {expected}, found {}; check its columns", body.describe()))
}

fn read_judgements(
    path: &Path,
    map: &ColumnMap,
    collection: &mut Collection,
) -> Result<Judgements, Error> {
    let mut judged = Judgements::new();
    each_row(&path.to_string_lossy(), map, |row| {
        let Body::Qrel(Qrel { query_id, document_id, relevance }) = row.body else {
            return Err(unexpected("a relevance judgement", &row.body));
        };
        collection.count(row.layout);
        match judged.entry(query_id).or_default().insert(document_id, relevance) {
            Some(earlier) if earlier != relevance => Err(Problem::new(format!(
                "an earlier line gives this query and document the grade {earlier}; keep one"
            ))),
            _ => Ok(()),
        }
    })?;
    Ok(judged)
}

/// A row's id, which no earlier one has, and its text.
fn entry(
    row: &datapalate_data::Row,
    ids: &mut HashSet<String>,
) -> Result<(String, String), Problem> {
    let text = match &row.body {
        Body::Document(passage) | Body::Text(passage) => titled(passage),
        Body::Query(text) => text.trim().to_owned(),
        other => return Err(unexpected("an id and a text", other)),
    };
    let id = row.id.as_deref().map(str::trim).ok_or_else(|| {
        Problem::in_field("_id", "missing; fill it in, or name its column with --map id=COLUMN")
    })?;
    if !ids.insert(id.to_owned()) {
        return Err(Problem::in_field("_id", format!("an earlier row has `{id}` too; remove one")));
    }
    Ok((id.to_owned(), text))
}

fn read_corpus(path: &Path, map: &ColumnMap, collection: &mut Collection) -> Result<(), Error> {
    let mut ids = HashSet::new();
    each_row(&path.to_string_lossy(), map, |row| {
        collection.count_row(&row);
        let document = entry(&row, &mut ids)?;
        collection.documents.extend(Some(document).filter(|(_, text)| !text.is_empty()));
        Ok(())
    })?;
    let empty = ids.len() - collection.documents.len();
    let note = format!("{empty} documents of `{}` have no text, and are not used", collection.name);
    collection.notes.extend((empty > 0).then_some(note));
    Ok(())
}

/// Keeps the queries that are judged: the file holds those of every split.
fn read_queries(
    path: &Path,
    mut judged: Judgements,
    options: &Options,
    collection: &mut Collection,
) -> Result<(), Error> {
    let (file, mut ids) = (path.to_string_lossy(), HashSet::new());
    each_row(&file, options.map, |row| {
        collection.count_row(&row);
        let (id, text) = entry(&row, &mut ids)?;
        if let Some(qrels) = judged.remove(&id) {
            let group = options.group_of(&row.fields);
            collection.queries.push(Query { id, text, qrels, group, category: row.category });
        }
        Ok(())
    })?;
    let Some(id) = judged.keys().next() else { return Ok(()) };
    let fault = format!(
        "it lacks {} of the judged queries, such as `{id}`; add them, or remove their judgements",
        judged.len()
    );
    Err(Problem::in_file(&file, fault).into())
}
