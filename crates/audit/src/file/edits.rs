//! From a mended row back to the fields that it was saved in.

use datapalate_data::Body;
use datapalate_data::rewrite::Edit;
use datapalate_tasks::{Role, Row};
use serde_json::{Map, Value};

use super::File;

impl File {
    /// The fields in which the example at this place would read as `mended`, if its layout has any.
    pub(crate) fn fields_of(&self, at: usize, mended: &Row) -> Option<Map<String, Value>> {
        let reads_so = |read: &datapalate_data::Row| {
            self.kind.admit(Role::Dataset, read).is_ok_and(|row| row.body == mended.body)
        };
        let edits = self.edits(&self.rows[at].body, &mended.body)?;
        self.saved[self.places[at]].edited(&edits, &self.map, reads_so)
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
