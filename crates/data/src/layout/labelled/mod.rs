//! A text, or a pair of texts, with the name of its class.

mod class;
mod exports;
mod lookup;
mod texts;

use self::class::{Label, class_of, whole_number};
use self::lookup::{agreed, find, is_present};
use crate::columns::Columns;
use crate::field::Field;
use crate::labels::{LABEL_NAMES, LABELS};
use crate::{Body, Labelled, Layout, Problem};

pub(super) fn read(columns: Columns) -> Result<(Layout, Body), Problem> {
    let label = match exports::label(columns)? {
        Some(label) => label,
        None => label(columns)?,
    };
    columns.note_label();
    // What is left out needs no sound text, but its columns are not to be listed as unused.
    let texts = texts::read(columns);
    let body = match label {
        Label::Lacking(reason) => Body::LeftOut(reason.into()),
        Label::Class(label) => {
            let (text, text_pair) = texts?;
            texts::refuse_unread(columns, &text, text_pair.as_deref())?;
            Body::Labelled(Labelled { text, text_pair, label })
        }
    };
    Ok((Layout::Labelled, body))
}

fn label(columns: Columns) -> Result<Label, Problem> {
    let class = |field: &Field| class_of(field, columns.class_names());
    // Where the map or a column says `label`, no other column fills in for a row that lacks one.
    let field = if columns.is_decided("label") || is_present(columns, "label") {
        columns.require("label")?
    } else {
        let found = |names: &[&str]| Vec::from_iter(names.iter().filter_map(|n| find(columns, n)));
        let tiers = [found(&["label"]), found(&LABELS), found(&LABEL_NAMES)];
        let candidates = tiers.into_iter().find(|tier| !tier.is_empty()).unwrap_or_default();
        agreed(columns, "label", candidates, |field| class(field).ok())?
    };
    match (class(&field)?, name_beside(columns, &field)) {
        (Label::Class(number), Some(name)) if whole_number(&number).is_some() => {
            columns.note_taken(&name);
            let says_none = name.is_blank() || name.text()?.to_lowercase().starts_with("unlabel");
            if number == "-1" && says_none { Ok(Label::MINUS_ONE) } else { class_of(&name, &[]) }
        }
        (label, _) => Ok(label),
    }
}

/// The column that names the number in `label`, unless the names were given.
fn name_beside<'a>(columns: Columns<'a>, label: &Field) -> Option<Field<'a>> {
    if !label.path.eq_ignore_ascii_case("label") || !columns.class_names().is_empty() {
        return None;
    }
    let name = LABEL_NAMES.into_iter().find(|name| is_present(columns, name))?;
    Some(find(columns, name).unwrap_or_else(|| Field::new(name, &serde_json::Value::Null)))
}
