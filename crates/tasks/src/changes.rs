//! How one dataset's rows became another's.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Kind, Row};

/// Ids alone tie no rows together, since an agent may number its rows anew.
#[derive(Clone, Debug, Default)]
pub struct Changes<'a> {
    /// The same but for their ids.
    pub kept: usize,
    /// Before and after. They have the same request, or else the same id and answer.
    pub edited: Vec<(&'a Row, &'a Row)>,
    pub dropped: Vec<&'a Row>,
    pub added: Vec<&'a Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub kept: usize,
    pub dropped: usize,
    pub edited: usize,
    pub added: usize,
}

impl<'a> Changes<'a> {
    pub fn between(kind: &dyn Kind, before: &'a [Row], after: &'a [Row]) -> Self {
        let mut changes = Self {
            dropped: before.iter().collect(),
            added: after.iter().collect(),
            ..Self::default()
        };
        changes.kept = changes.pair(|row| Some(Value::from(kind.fields(row)).to_string())).len();
        changes.edited = changes.pair(|row| Some(kind.request(row)));
        let reworded =
            changes.pair(|row| Some(format!("{:?} {}", row.id.as_ref()?, kind.answer(row))));
        changes.edited.extend(reworded);
        changes
    }

    pub fn counts(&self) -> Counts {
        Counts {
            kept: self.kept,
            dropped: self.dropped.len(),
            edited: self.edited.len(),
            added: self.added.len(),
        }
    }

    /// Takes the rows with equal keys, one for one, out of those dropped and added.
    fn pair(&mut self, key: impl Fn(&Row) -> Option<String>) -> Vec<(&'a Row, &'a Row)> {
        let mut waiting: HashMap<String, Vec<usize>> = HashMap::new();
        for (place, row) in self.added.iter().enumerate().rev() {
            key(row).into_iter().for_each(|key| waiting.entry(key).or_default().push(place));
        }
        let mut added: Vec<Option<&Row>> = self.added.drain(..).map(Some).collect();
        let mut pairs = Vec::new();
        self.dropped.retain(|old| {
            let new = key(old).and_then(|key| added[waiting.get_mut(&key)?.pop()?].take());
            pairs.extend(new.map(|new| (*old, new)));
            new.is_none()
        });
        self.added.extend(added.into_iter().flatten());
        pairs
    }
}
