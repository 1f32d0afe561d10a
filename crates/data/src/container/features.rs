//! What the `datasets` library records about a file's columns: the names of their classes.

use std::path::Path;

use serde_json::{Map, Value};

use super::expected::Expected;
use crate::labels::unlabelled;
use crate::map::same_name;

/// The key of the features in the metadata of Parquet and Arrow files.
pub(super) const KEY: &str = "huggingface";

pub(super) struct Features {
    columns: Map<String, Value>,
    keeps_nulls: bool,
}

impl Features {
    /// From the file's own metadata, or else from the `dataset_info.json` beside it.
    pub fn of(path: &Path, metadata: Option<&str>, expected: &Expected) -> Self {
        let features = |text: &str, place: &str| {
            serde_json::from_str::<Value>(text).ok()?.pointer(place)?.as_object().cloned()
        };
        let beside = || fs_err::read_to_string(path.with_file_name("dataset_info.json")).ok();
        let mut columns = metadata
            .and_then(|text| features(text, "/info/features"))
            .or_else(|| features(&beside()?, "/features"))
            .unwrap_or_default();
        // An option's index, a relevance and the verdict on a pair are read as numbers.
        let has_pairs = columns.keys().any(|column| expected.stands_for("positive", column));
        let is_number = |column: &str| {
            ["answer_index", "relevance"].iter().any(|name| expected.stands_for(name, column))
                || (has_pairs && same_name(column, "label"))
        };
        columns.retain(|column, _| {
            expected.has_labels || !is_number(column) || expected.stands_for("completion", column)
        });
        Self { columns, keeps_nulls: expected.has_labels }
    }

    /// Gives a row its classes' names, and takes out the nulls that only pad it. A null label
    /// stays, so that no other column is taken for it.
    pub fn finish(&self, mut row: Map<String, Value>) -> Result<Map<String, Value>, String> {
        row.retain(|_, value| self.keeps_nulls || !value.is_null());
        for (column, value) in &mut row {
            if let Some(feature) = self.columns.get(column) {
                name_classes(feature, value).map_err(|fault| format!("`{column:.60}` {fault}"))?;
            }
        }
        Ok(row)
    }
}

fn name_classes(feature: &Value, value: &mut Value) -> Result<(), String> {
    match (feature["_type"].as_str(), value) {
        (_, Value::Array(items)) => {
            items.iter_mut().try_for_each(|item| name_classes(feature, item))
        }
        (Some("ClassLabel"), value) => name_class(&feature["names"], value),
        // The kinds of list. Older versions save a list of structs as a struct of lists.
        (Some(_), value) => feature.get("feature").map_or(Ok(()), |item| name_classes(item, value)),
        (None, value) if feature.is_array() => name_classes(&feature[0], value),
        (None, Value::Object(members)) => {
            members.iter_mut().try_for_each(|(key, member)| name_classes(&feature[key], member))
        }
        (None, _) => Ok(()),
    }
}

fn name_class(names: &Value, value: &mut Value) -> Result<(), String> {
    let whole = value.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i64);
    match (whole, names.as_array()) {
        (Some(-1), _) => *value = unlabelled(),
        (Some(number), Some(names)) => {
            let name = usize::try_from(number).ok().and_then(|index| names.get(index));
            let name = name.ok_or_else(|| {
                format!(
                    "is {number}, but the file names only {} classes, counted from 0; correct the \
                     row, or save the file with all the names",
                    names.len()
                )
            })?;
            // A name that only repeats the number leaves it one, since it may be an option's index.
            if name.as_str() != Some(&number.to_string()) {
                *value = name.clone();
            }
        }
        _ => {}
    }
    Ok(())
}
