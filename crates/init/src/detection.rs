//! Tells a task's kind from its files, where they show it.

use std::collections::BTreeSet;
use std::path::Path;

use datapalate_data::{Body, ColumnMap, Layout, Problem, Role, Row};
use datapalate_records::Error;
use datapalate_tasks::Kind;
use datapalate_tasks::kinds::chat::Chat;
use datapalate_tasks::kinds::classification::Classification;
use datapalate_tasks::kinds::knowledge::Knowledge;
use datapalate_tasks::kinds::multi_turn::MultiTurn;
use datapalate_tasks::kinds::retrieval::Retrieval;
use datapalate_tasks::kinds::terminal::Terminal;
use datapalate_tasks::kinds::tool_calls::ToolCalls;

/// Of each file.
const ROWS_READ: usize = 500;

type Kinds = BTreeSet<&'static str>;

/// The kind's name, if the evaluation files and the pool leave only one.
pub fn detected_kind(
    eval: &[String],
    pool: &[String],
    map: &ColumnMap,
) -> Result<&'static str, Error> {
    let has_passages = pool.iter().any(|source| {
        let are_all = |rows: Vec<Row>| {
            rows.iter().all(|row| matches!(row.body, Body::Text(_) | Body::Knowledge(_)))
        };
        first_rows(source, map).is_ok_and(are_all)
    });
    let mut kinds = Kinds::new();
    for source in eval {
        kinds.extend(kinds_of(source, map)?);
    }
    match Vec::from_iter(kinds).as_slice() {
        [only] if *only == Chat.info().name && has_passages => Ok(Knowledge.info().name),
        [only] => Ok(only),
        several => Err(Error::Input(format!(
            "the evaluation rows could make more than one kind of task; choose with --kind {}",
            several.join(" or --kind ")
        ))),
    }
}

fn kinds_of(source: &str, map: &ColumnMap) -> Result<Kinds, Problem> {
    let only = |kind: &dyn Kind| Ok(Kinds::from([kind.info().name]));
    let holds = |folder: &Path, name: &str| folder.join(name).exists();
    let (path, inside) =
        (Path::new(source), std::fs::read_dir(source).into_iter().flatten().flatten());
    if [path.to_owned()]
        .into_iter()
        .chain(inside.map(|entry| entry.path()))
        .any(|folder| holds(&folder, "instruction.md"))
    {
        return only(&Terminal);
    }
    if holds(path, "qrels") {
        return only(&Retrieval);
    }
    let rows = first_rows(source, map);
    let kinds =
        Kinds::from_iter(rows.iter().flatten().flat_map(kinds_of_row).map(|kind| kind.info().name));
    if kinds == Kinds::from([Chat.info().name, ToolCalls.info().name]) {
        // Rows without tools are those that should get no call.
        return only(&ToolCalls);
    }
    if !kinds.is_empty() {
        return Ok(kinds);
    }
    match (first_rows(source, &Classification.info().columns(map)), rows) {
        (Ok(_), _) => only(&Classification),
        // A text is there, so what is missing or wrong is its label.
        (Err(problem), Ok(_)) | (_, Err(problem)) => {
            let message = format!(
                "{}. If the rows are right as they are, name their kind with --kind",
                problem.message
            );
            Err(Problem { message, ..problem })
        }
    }
}

/// None for plain text, which may have a label in a column that only a classifier reads.
fn kinds_of_row(row: &Row) -> Vec<&'static dyn Kind> {
    match &row.body {
        Body::Chat { .. } if row.layout == Layout::Atif => vec![&Chat, &MultiTurn, &Terminal],
        Body::Chat { conversation, .. } => {
            let messages = || conversation.messages.iter();
            if messages().any(|message| message.role == Role::Tool) {
                vec![&Chat, &MultiTurn]
            } else if conversation.tools.is_empty()
                && messages().all(|message| message.calls.is_empty())
            {
                vec![&Chat]
            } else {
                vec![&ToolCalls]
            }
        }
        Body::Choice(_) => vec![&Chat],
        Body::Labelled(_) | Body::LeftOut(_) => vec![&Classification],
        Body::Retrieval(_) | Body::Qrel(_) | Body::Query(_) => vec![&Retrieval],
        Body::Knowledge(_) => vec![&Knowledge],
        Body::Item(_) => vec![&MultiTurn, &Retrieval, &Terminal],
        Body::Text(_) | Body::Document(_) => Vec::new(),
    }
}

/// Those that can be read or, if none can, the first problem. The importer reports the others.
fn first_rows(source: &str, map: &ColumnMap) -> Result<Vec<Row>, Problem> {
    let (mut rows, mut first) = (Vec::new(), None);
    for row in datapalate_data::rows(source, map)?.take(ROWS_READ) {
        match row {
            Ok(row) => rows.push(row),
            Err(problem) => first = first.or(Some(problem)),
        }
    }
    first.filter(|_| rows.is_empty()).map_or(Ok(rows), Err)
}
