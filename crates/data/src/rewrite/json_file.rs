//! JSON Lines, JSON arrays, and tables that are one JSON object.

use serde_json::Value;

use super::json_text::{members, patched, spliced, values};
use super::{Change, Failure, Fate, Fates, changed_since, same_count};
use crate::container::json_table::Shape;
use crate::{Row, json};

pub fn rewritten(text: &str, table: Option<Shape>, fates: &Fates) -> Result<String, Failure> {
    if let Some(shape) = table {
        return in_table(text, &shape, fates);
    }
    let spans = if text.trim_start().starts_with('[') { members(text) } else { values(text) };
    same_count(spans.len(), fates)?;
    let row = |(written, (row, fate)): (&str, &(&Row, Fate))| {
        let changes = fate.changes(row);
        if changes.is_empty() {
            return Ok((!fate.drops()).then(|| written.to_owned()));
        }
        let old = json::parse(written, 1)?;
        let mut new = old.clone();
        changes.iter().try_for_each(|change| set(cell(&mut new, change), change))?;
        Ok(Some(patched(written, &old, &new)))
    };
    let rows = spans.iter().map(|span| &text[span.clone()]).zip(fates).map(row);
    Ok(spliced(text, &spans, rows.collect::<Result<Vec<_>, Failure>>()?))
}

/// A row is an object, or a list of cells.
fn cell<'a>(row: &'a mut Value, change: &Change) -> Option<&'a mut Value> {
    if row.is_array() { row.get_mut(change.place) } else { row.get_mut(change.name) }
}

fn set(cell: Option<&mut Value>, change: &Change) -> Result<(), Failure> {
    *cell.ok_or_else(changed_since)? = change.value.clone();
    Ok(())
}

fn in_table(text: &str, shape: &Shape, fates: &Fates) -> Result<String, Failure> {
    let old = json::parse(text, 1)?;
    let keys = old.as_object().map(|table| shape.keys(table)).unwrap_or_default();
    let mut changed = old.clone();
    for (at, (row, fate)) in fates.iter().enumerate() {
        let key = keys.get(at).map_or("", String::as_str);
        for change in fate.changes(row) {
            let found = match shape {
                Shape::Wrapped(list) => changed[list].get_mut(at).and_then(|r| cell(r, &change)),
                Shape::Split => changed["data"].get_mut(at).and_then(|row| cell(row, &change)),
                Shape::Keyed => changed.get_mut(key).and_then(|row| cell(row, &change)),
                Shape::KeyedColumns => changed.get_mut(change.name).and_then(|c| c.get_mut(key)),
                Shape::Columns => changed.get_mut(change.name).and_then(|c| c.get_mut(at)),
            };
            set(found, &change)?;
        }
    }

    let dropped = keys.iter().zip(fates).filter(|(_, (_, fate))| fate.drops());
    let dropped = std::collections::HashSet::<_>::from_iter(dropped.map(|(key, _)| key));
    let thin = |all: &mut Value| match all {
        Value::Array(items) => {
            let mut fates = fates.iter();
            items.retain(|_| !fates.next().is_some_and(|(_, fate)| fate.drops()));
        }
        Value::Object(members) => members.retain(|key, _| !dropped.contains(key)),
        _ => {}
    };
    let mut thinned = changed.clone();
    match shape {
        Shape::Keyed => thin(&mut thinned),
        _ => (thinned.as_object_mut().into_iter().flatten())
            .filter(|(name, _)| match shape {
                Shape::Wrapped(list) => *name == list,
                Shape::Split => *name != "columns",
                _ => true,
            })
            .for_each(|(_, all)| thin(all)),
    }
    Ok(patched(&patched(text, &old, &changed), &changed, &thinned))
}
