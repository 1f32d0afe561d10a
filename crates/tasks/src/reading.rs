//! Streams a user's files through a kind's admission.

use std::collections::{BTreeMap, HashMap};

use datapalate_data::{Body, ColumnMap, Layout, Problem};

use crate::{Error, Kind, Problems, Role, Row};

/// One row of a file, whether or not it suits the kind.
pub struct Reading {
    pub read: datapalate_data::Row,
    pub row: Result<Row, Problem>,
}

impl Reading {
    /// Streams a source. The outer error is a row that could not be read at all.
    pub fn all<'k>(
        kind: &'k dyn Kind,
        role: Role,
        source: &str,
        map: &ColumnMap,
    ) -> Result<impl Iterator<Item = Result<Self, Problem>> + use<'k>, Problem> {
        let mut ids: HashMap<String, usize> = HashMap::new();
        Ok(datapalate_data::rows(source, &kind.info().columns(map))?.map(move |read| {
            let read = read?;
            // Ids are part of the paper's format. Elsewhere `id` is just another column.
            let id = read.id.clone().filter(|_| read.layout == Layout::PaperToolCalls);
            let row = match id.and_then(|id| ids.insert(id, read.line)) {
                Some(earlier) => Err(Problem::in_field(
                    "id",
                    format!("line {earlier} has the same id; make it unique, or leave it out"),
                )),
                None => kind.admit(role, &read),
            };
            Ok(Self { row: row.map_err(|problem| problem.at(&read.file, read.line)), read })
        }))
    }

    /// Whether the row's own file marks it as no example. If so, it is counted under the reason.
    pub fn count_if_left_out(&self, reasons: &mut BTreeMap<String, usize>) -> bool {
        let Body::LeftOut(reason) = &self.read.body else { return false };
        *reasons.entry(reason.clone()).or_default() += 1;
        true
    }
}

/// Every row of a source, or its problems.
pub fn read_rows(
    kind: &dyn Kind,
    role: Role,
    source: &str,
    map: &ColumnMap,
) -> Result<Vec<Row>, Error> {
    let (mut rows, mut problems) = (Vec::new(), Problems::default());
    for reading in Reading::all(kind, role, source, map)? {
        match reading.and_then(|reading| reading.row) {
            Ok(row) => rows.push(row),
            Err(problem) => problems.push(problem),
        }
    }
    problems.into_result().map(|()| rows)
}
