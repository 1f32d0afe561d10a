//! From a mended row back to the fields that it was saved in.

use std::collections::HashMap;

use datapalate_data::Body;
use datapalate_data::rewrite::Edit;
use datapalate_tasks::classes::key;
use datapalate_tasks::{Role, Row};
use serde_json::{Map, Value};

use super::File;

/// Of examples as they were saved and as they were read.
pub(super) fn label_columns(examples: &[(&datapalate_data::Row, &Row)]) -> Vec<String> {
    let is_one_to_one = |column: &&String| {
        let (mut values, mut classes) = (HashMap::new(), HashMap::new());
        examples.iter().all(|(saved, row)| {
            saved.fields.get(*column).zip(row.class().map(key)).is_some_and(|(value, class)| {
                *values.entry(class.clone()).or_insert(value) == value
                    && *classes.entry(value).or_insert(class.clone()) == class
            })
        })
    };
    let columns = examples.iter().take(1).flat_map(|(saved, _)| saved.fields.keys());
    columns.filter(is_one_to_one).cloned().collect()
}

impl File {
    /// The fields in which the example at this place would read as `mended`, if its layout has any.
    pub(crate) fn fields_of(&self, at: usize, mended: &Row) -> Option<Map<String, Value>> {
        let reads_so = |read: &datapalate_data::Row| {
            self.kind.admit(Role::Dataset, read).is_ok_and(|row| row.body == mended.body)
        };
        let edits = self.edits(&self.rows[at].body, &mended.body)?;
        let mut fields = self.saved[self.places[at]].edited(&edits, &self.map, reads_so)?;
        if let Some(model) = mended.class().and_then(|class| self.models.get(class)) {
            let twins =
                self.saved[*model].fields.iter().filter(|it| self.label_columns.contains(it.0));
            fields.extend(twins.map(|(name, value)| (name.clone(), value.clone())));
        }
        Some(fields)
    }

    fn edits(&self, old: &Body, new: &Body) -> Option<Vec<Edit<'_>>> {
        let mut edits = Vec::new();
        let mut replace =
            |old: Value, new: Value| edits.extend((old != new).then_some(Edit::Replace(old, new)));
        match (old, new) {
            (_, Body::Labelled(new)) => {
                edits.push(Edit::LabelOf(&self.saved[*self.models.get(&new.label)?]))
            }
            (Body::Retrieval(old), Body::Retrieval(new)) => {
                let gone = old.negatives.iter().filter(|text| !new.negatives.contains(text));
                edits.extend(gone.cloned().map(Edit::Remove));
            }
            (Body::Chat { conversation: old, .. }, Body::Chat { conversation: new, .. }) => {
                for (old, new) in old.messages.iter().zip(&new.messages) {
                    replace(old.content.clone().into(), new.content.clone().into());
                    for (old, new) in old.calls.iter().zip(&new.calls) {
                        replace(old.arguments.clone().into(), new.arguments.clone().into());
                    }
                }
            }
            _ => return None,
        }
        Some(edits)
    }
}
