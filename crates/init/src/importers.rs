//! Hands a request to the importer of its kind.

use std::collections::BTreeSet;

use datapalate_records::Error;
use datapalate_tasks::Kind;
use datapalate_tasks::check::unused_columns;
use datapalate_tasks::kinds::knowledge::Knowledge;
use datapalate_tasks::kinds::multi_turn::MultiTurn;
use datapalate_tasks::kinds::retrieval::Retrieval;
use datapalate_tasks::kinds::terminal::Terminal;

use crate::conversations::{from_like_rows, longest_answer};
use crate::folder::refuse_occupied;
use crate::{NewTask, Request, SetOptions, Source, knowledge, multi_turn, retrieval, terminal};

type Importer = fn(Request) -> Result<NewTask, Error>;

/// Any other kind's rows and items are read as conversations.
static IMPORTERS: [(&dyn Kind, Importer); 4] = [
    (&Retrieval, retrieval::init),
    (&Knowledge, knowledge::init),
    (&MultiTurn, multi_turn::init),
    (&Terminal, terminal::init),
];

pub fn init(request: Request) -> Result<NewTask, Error> {
    refuse_occupied(&request.folder)?;
    let kind = request.spec.kind()?.info();
    if !kind.is_encoder() && request.sets != SetOptions::default() {
        return Err(Error::Input(
            "--documents and --ignore-identical-ids are for --kind retrieval".into(),
        ));
    }
    let mut made = match IMPORTERS.iter().find(|(known, _)| known.info().name == kind.name) {
        Some((_, import)) => import(request),
        None => from_like_rows(request, |_, _, questions| Ok(longest_answer(questions))),
    }?;
    let unused = |read: &Source| {
        Some(format!("In {}, {}", read.source, unused_columns(&read.unused_columns)?))
    };
    made.notes.extend(BTreeSet::from_iter(made.sources.iter().filter_map(unused)));
    Ok(made)
}
