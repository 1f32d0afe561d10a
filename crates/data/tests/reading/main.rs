//! Reads files as users save them, through the public interface.

mod chats;
mod columnar;
mod containers;
mod json_tables;
mod labelled;
mod logs;
mod masks;
mod nothing_lost;
mod other_rows;
mod properties;
mod real_data;
mod rewriting;
mod tables;
mod tool_calls;
mod workbooks;

use std::path::Path;

use datapalate_data::{Body, ColumnMap, Conversation, Problem, Row, rows};
use serde_json::Value;

/// Each is a pair for `--map`, or `--ignore COLUMN`.
fn map(pairs: &[&str]) -> ColumnMap {
    let (mut named, mut ignored) = (Vec::new(), Vec::new());
    for pair in pairs {
        match pair.strip_prefix("--ignore ") {
            Some(column) => ignored.push(column.to_owned()),
            None => named.push(pair.to_string()),
        }
    }
    ColumnMap::parse(&named).unwrap().ignoring(&ignored)
}

fn folder(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, bytes).unwrap();
    }
    folder
}

fn read_path(path: &Path, pairs: &[&str]) -> Vec<Result<Row, Problem>> {
    match rows(path.to_str().unwrap(), &map(pairs)) {
        Ok(rows) => rows.collect(),
        Err(problem) => vec![Err(problem)],
    }
}

fn read_file(name: &str, bytes: impl AsRef<[u8]>, pairs: &[&str]) -> Vec<Result<Row, Problem>> {
    read_path(&folder(&[(name, bytes.as_ref())]).path().join(name), pairs)
}

#[track_caller]
fn bodies(rows: Vec<Result<Row, Problem>>) -> Vec<Body> {
    rows.into_iter().map(|row| row.unwrap().body).collect()
}

/// The one row that `record` gives, or the first problem with it.
fn read_row(record: &Value, pairs: &[&str]) -> Result<Row, Problem> {
    let rows: Result<Vec<_>, _> =
        read_file("rows.jsonl", record.to_string(), pairs).into_iter().collect();
    rows.map(|mut rows| rows.remove(0))
}

#[track_caller]
fn chat(record: &Value, pairs: &[&str]) -> Conversation {
    match read_row(record, pairs).unwrap().body {
        Body::Chat { conversation, .. } => conversation,
        other => panic!("{record} is {}", other.describe()),
    }
}

#[track_caller]
fn assert_refused(record: Value, field: &str, cause: &str) {
    let problem = read_row(&record, &[]).unwrap_err();
    assert_eq!((problem.line, problem.field.as_deref()), (Some(1), Some(field)), "{problem}");
    assert!(problem.message.contains(cause), "{problem}");
}
