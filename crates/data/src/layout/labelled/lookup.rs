//! Finds columns by the names that they have only in labelled text.

use crate::Problem;
use crate::columns::Columns;
use crate::field::Field;
use crate::labels::NEST;
use crate::map::same_name;

/// The column with this name, or that key inside `data`, unless the map gives it another meaning.
pub(super) fn find<'a>(columns: Columns<'a>, name: &str) -> Option<Field<'a>> {
    let nested = || columns.column(NEST).and_then(|_| columns.at_path(&format!("{NEST}.{name}")));
    let field = columns.column(name).or_else(nested)?;
    (!columns.claims(&field.path) && !columns.ignores(&field.path)).then_some(field)
}

/// Whether the row has this column free for use, even if it is null.
pub(super) fn is_present(columns: Columns, name: &str) -> bool {
    columns.names().any(|column| same_name(column, name))
        && !columns.ignores(name)
        && !columns.claims(name)
}

/// The one value that the candidates for `name` have. A blank one differs too, or else some rows
/// would be read from one column and some from another.
pub(super) fn agreed<'a, T: PartialEq>(
    columns: Columns,
    name: &str,
    candidates: Vec<Field<'a>>,
    meaning: impl Fn(&Field) -> T,
) -> Result<Field<'a>, Problem> {
    candidates.iter().for_each(|field| columns.note_taken(field));
    let mut candidates = candidates.into_iter();
    let first = candidates.next().ok_or_else(|| columns.missing(name))?;
    match candidates.find(|other| meaning(other) != meaning(&first)) {
        None => Ok(first),
        Some(other) => Err(first.problem(format!(
            "both `{0}` and `{1}` could be the {name}; choose with --map {name}={0} or \
             --map {name}={1}",
            first.path, other.path
        ))),
    }
}
