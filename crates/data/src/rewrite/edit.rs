//! Changes what a row says in its own fields, whatever their layout.
//!
//! No layout knows how it is written. So an edit is tried wherever the old value stands, and counts
//! only if the row then reads as it should.

use std::cell::RefCell;

use serde_json::{Map, Value};

use super::json_text::patched;
use crate::{Body, ColumnMap, Record, Row, json};

type Fields = Map<String, Value>;

/// The most ways of making a row's edits that are tried.
const MOST_TRIES: usize = 64;

pub enum Edit<'a> {
    /// Give it this row's label, spelt as that row spells it.
    LabelOf(&'a Row),
    Replace(Value, Value),
    /// Take this text, or the object that holds it, out of its list.
    Remove(String),
}

impl Row {
    /// The fields after these edits, if there are any that `is_wanted` accepts.
    pub fn edited(
        &self,
        edits: &[Edit],
        map: &ColumnMap,
        is_wanted: impl Fn(&Row) -> bool,
    ) -> Option<Fields> {
        let mut tries = vec![self.fields.clone()];
        for edit in edits {
            let ways = tries.iter().flat_map(|fields| self.ways(fields, edit, map));
            tries = ways.take(MOST_TRIES).collect();
        }
        tries.into_iter().find(|fields| {
            Row::from_record(self.record(fields), map).is_ok_and(|row| is_wanted(&row))
        })
    }

    fn record(&self, fields: &Fields) -> Record {
        Record { file: self.file.clone(), line: self.line, fields: fields.clone() }
    }

    fn ways(&self, fields: &Fields, edit: &Edit, map: &ColumnMap) -> Vec<Fields> {
        let step = |value: &Value| match (edit, value) {
            (Edit::Replace(old, new), _) => is_same(value, old).then(|| new.clone()),
            (Edit::Remove(text), Value::Array(items)) if !has_twin(fields, items.len()) => {
                let text = Value::from(text.as_str());
                let holds = |item: &Value| is_same(item.get("text").unwrap_or(item), &text);
                let mut kept = items.clone();
                kept.remove(items.iter().position(holds)?);
                Some(kept.into())
            }
            _ => None,
        };
        let in_column = |(name, value): (&String, &Value)| {
            let with = |value| {
                let mut fields = fields.clone();
                fields.insert(name.clone(), value);
                fields
            };
            Vec::from_iter(one_changed(value, &step).into_iter().map(with))
        };
        match edit {
            Edit::LabelOf(model) => self.relabelled(model, map).unwrap_or_default(),
            _ => fields.iter().flat_map(in_column).collect(),
        }
    }

    /// A label may stand in several columns, such as a number and its name, and all must change.
    fn relabelled(&self, model: &Row, map: &ColumnMap) -> Option<Vec<Fields>> {
        let (Body::Labelled(old), Body::Labelled(new)) = (&self.body, &model.body) else {
            return None;
        };
        let trace = RefCell::default();
        Row::traced(self.record(&self.fields), map, &trace).ok()?;
        let (mut fields, mut theirs, mut ways) =
            (self.fields.clone(), model.fields.clone(), Vec::new());
        for path in trace.into_inner().label_paths {
            let Some((own, other)) = at(&mut fields, &path).zip(at(&mut theirs, &path)) else {
                continue;
            };
            // A list of annotations says who made them, and when.
            match holds_objects(own) {
                true => rename(own, &old.label, &new.label),
                false => own.clone_from(other),
            }
            ways.push(fields.clone());
        }
        ways.reverse();
        Some(ways)
    }
}

fn is_same(found: &Value, wanted: &Value) -> bool {
    match (found.as_str(), wanted.as_str()) {
        (Some(found), Some(wanted)) => found.trim() == wanted.trim(),
        _ => found == wanted,
    }
}

/// Whether a list of numbers runs beside one of this length, as scores do, and would fall out of step.
fn has_twin(fields: &Fields, length: usize) -> bool {
    let is_twin = |items: &Vec<Value>| items.len() == length && items.iter().all(Value::is_number);
    fields
        .values()
        .any(|value| inner_json(value).as_ref().unwrap_or(value).as_array().is_some_and(is_twin))
}

/// The list or object that was saved as this text.
fn inner_json(value: &Value) -> Option<Value> {
    json::parse(value.as_str().filter(|text| text.trim_start().starts_with(['[', '{']))?, 1).ok()
}

/// Each value that comes of `step` changing one place in this one, the later places first.
fn one_changed(value: &Value, step: &dyn Fn(&Value) -> Option<Value>) -> Vec<Value> {
    let mut all = Vec::from_iter(step(value));
    let with = |place: &dyn Fn(&mut Value) -> &mut Value, member: &Value| {
        let changed = one_changed(member, step).into_iter().map(|new| {
            let mut whole = value.clone();
            *place(&mut whole) = new;
            whole
        });
        Vec::from_iter(changed)
    };
    match (value, inner_json(value)) {
        (Value::String(text), Some(inner)) => {
            all.extend(
                one_changed(&inner, step).iter().map(|new| patched(text, &inner, new).into()),
            );
        }
        (Value::Array(items), _) => {
            let items = items.iter().enumerate().rev();
            all.extend(items.flat_map(|(at, item)| with(&|whole| &mut whole[at], item)));
        }
        (Value::Object(members), _) => {
            all.extend(members.iter().flat_map(|(key, old)| with(&|whole| &mut whole[key], old)));
        }
        _ => {}
    }
    all
}

/// A column, or a path into one.
fn at<'a>(fields: &'a mut Fields, path: &str) -> Option<&'a mut Value> {
    let (column, rest) = path.split_once('.').filter(|_| !fields.contains_key(path)).unzip();
    let steps = rest.into_iter().flat_map(|rest| rest.split('.'));
    steps.fold(fields.get_mut(column.unwrap_or(path)), |value, key| value?.get_mut(key))
}

fn holds_objects(value: &Value) -> bool {
    inner_json(value).as_ref().unwrap_or(value)[0].is_object()
}

fn rename(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::String(text) if text.trim() == old => *value = new.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, old, new)),
        Value::Object(members) => (members.iter_mut())
            .filter(|(key, _)| ["result", "value", "choices", "label"].contains(&key.as_str()))
            .for_each(|(_, member)| rename(member, old, new)),
        _ => {}
    }
}
