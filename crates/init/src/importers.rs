//! Hands a request to the importer of its kind.

use std::collections::BTreeSet;

use datapalate_records::Error;
use datapalate_tasks::check::{left_out, unused_columns};
use datapalate_tasks::kinds::knowledge::Knowledge;
use datapalate_tasks::kinds::multi_turn::MultiTurn;
use datapalate_tasks::kinds::retrieval::Retrieval;
use datapalate_tasks::kinds::terminal::Terminal;
use datapalate_tasks::{Kind, Test};

use crate::conversations::{from_like_rows, longest_answer};
use crate::folder::refuse_occupied;
use crate::{NewTask, Request, SetOptions, knowledge, multi_turn, retrieval, terminal};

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
    if kind.test != Test::Search && request.sets != SetOptions::default() {
        return Err(Error::Input(
            "--documents and --ignore-identical-ids are for --kind retrieval".into(),
        ));
    }
    let mut made = match IMPORTERS.iter().find(|(known, _)| known.info().name == kind.name) {
        Some((_, import)) => import(request),
        None => from_like_rows(request, |_, _, questions| Ok(longest_answer(questions))),
    }?;
    let notes = made.sources.iter().flat_map(|read| {
        let notes =
            unused_columns(&read.unused_columns).into_iter().chain(left_out(&read.left_out));
        notes.map(|note| format!("In {}, {note}", read.source))
    });
    made.notes.extend(BTreeSet::from_iter(notes));
    Ok(made)
}
