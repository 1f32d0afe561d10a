//! Finds the column that stands for a name in one record, with or without a map.

use std::cell::RefCell;

use serde_json::{Map, Value};

use crate::field::Field;
use crate::map::{NAMES, closest, same_name};
use crate::{ColumnMap, Problem};

/// The names that start a row. A map with one of them describes a whole layout.
const LEADING_NAMES: [&str; 5] = ["messages", "prompt", "query", "text", "query_id"];

#[derive(Clone, Copy)]
pub(crate) struct Columns<'a> {
    fields: &'a Map<String, Value>,
    map: &'a ColumnMap,
    /// Whether the map's names hold for this row.
    uses_map: bool,
    trace: &'a RefCell<Trace>,
}

/// What reading a record has shown, beside its content.
#[derive(Default)]
pub(crate) struct Trace {
    /// The paths of the values that were read.
    taken: Vec<String>,
    /// Those of them that gave a text its label.
    pub label_paths: Vec<String>,
    /// The path and value of an answer that is known only by its index.
    pub bare_index: Option<(String, usize)>,
}

impl<'a> Columns<'a> {
    /// One map serves all the files of a command, so it is set aside for a row that it plainly does
    /// not describe: one with none of its columns, and nothing that they could be misspellings of.
    pub fn new(
        fields: &'a Map<String, Value>,
        map: &'a ColumnMap,
        trace: &'a RefCell<Trace>,
    ) -> Self {
        let columns = Self { fields, map, uses_map: true, trace };
        let is_foreign = map.pairs().any(|(name, _)| LEADING_NAMES.contains(&name))
            && map.pairs().all(|(_, path)| {
                columns.at_path(path).is_none() && columns.closest(path).is_none()
            });
        Self { uses_map: !is_foreign, ..columns }
    }

    pub fn uses_map(self) -> bool {
        self.uses_map
    }

    pub fn first_option(self) -> Option<usize> {
        self.map.first_option()
    }

    pub fn expects_labels(self) -> bool {
        self.map.expects_labels()
    }

    pub fn class_names(self) -> &'a [String] {
        self.map.class_names()
    }

    /// Whether `--ignore` names this very column or path.
    pub fn ignores(self, column: &str) -> bool {
        self.map.ignores(column)
    }

    pub fn note_bare_index(self, answer: &Field, index: usize) {
        self.trace.borrow_mut().bare_index = Some((answer.path.clone(), index));
    }

    /// Records that all that was read so far is the label.
    pub fn note_label(self) {
        let mut trace = self.trace.borrow_mut();
        trace.label_paths = trace.taken.clone();
    }

    /// Records that the field's column is part of the row. `get` and its kin do so themselves.
    pub fn note_taken(self, field: &Field) {
        self.trace.borrow_mut().taken.push(field.path.clone());
    }

    pub fn fields(self) -> &'a Map<String, Value> {
        self.fields
    }

    /// Refuses what can be read but is likely a mistake, unless the row is a task's own.
    pub fn doubt(self, problem: Problem) -> Result<(), Problem> {
        if self.map.is_trusting() { Ok(()) } else { Err(problem) }
    }

    /// Like `ignores`, for one that is not read, which `*` stands for too.
    pub fn sets_aside(self, key: &str) -> bool {
        self.map.ignores(key) || self.map.ignores_unused()
    }

    /// Like `column`, for one that is read and not only looked at.
    pub fn take(self, name: &str) -> Option<Field<'a>> {
        self.column(name).inspect(|field| self.note_taken(field))
    }

    /// The columns with something in them that were neither read nor set aside.
    pub fn unused(self) -> Vec<Field<'a>> {
        if self.map.ignores_unused() { Vec::new() } else { self.unread() }
    }

    /// Like `unused`, with those that only `*` sets aside.
    pub fn unread(self) -> Vec<Field<'a>> {
        let taken = &self.trace.borrow().taken;
        let is_taken = |name: &str| {
            let first_step = |path: &str| {
                path.split(['.', '[']).next().is_some_and(|first| same_name(first, name))
            };
            taken.iter().any(|path| same_name(path, name) || first_step(path))
        };
        let names = self.names().filter(|name| !is_taken(name));
        names.filter_map(|name| self.column(name)).filter(|field| !field.is_empty()).collect()
    }

    /// Whether the map has switched off, or pointed elsewhere, a name that `column` could stand for.
    pub fn is_superseded(self, column: &str) -> bool {
        NAMES.iter().filter(|(name, _)| self.is_decided(name)).any(|(name, aliases)| {
            aliases.iter().chain([name]).any(|alias| same_name(alias, column))
        })
    }

    pub fn is_mapped(self, name: &str) -> bool {
        self.mapped(name).is_some_and(|column| !column.is_empty())
    }

    /// Whether the map points `name` at a column or switches it off.
    pub fn is_decided(self, name: &str) -> bool {
        self.mapped(name).is_some()
    }

    /// Whether the map has given `column` a meaning, which rules out the one that its name suggests.
    pub fn claims(self, column: &str) -> bool {
        self.uses_map && self.map.pairs().any(|(_, path)| same_name(path, column))
    }

    fn mapped(self, name: &str) -> Option<&'a str> {
        self.map.column(name).filter(|_| self.uses_map)
    }

    /// The column with this very name, in any letter case, unless it is null or ignored.
    pub fn column(self, name: &str) -> Option<Field<'a>> {
        self.cell(name).filter(|field| !field.value.is_null())
    }

    /// Like `column`, where null is a gap that matters.
    pub fn cell(self, name: &str) -> Option<Field<'a>> {
        let exact = self.fields.get_key_value(name);
        let (key, value) =
            exact.or_else(|| self.fields.iter().find(|(key, _)| same_name(key, name)))?;
        (!self.map.ignores(key)).then(|| Field::new(key, value))
    }

    /// A column, or a value inside one, also where that column holds its JSON as text.
    pub fn at_path(self, path: &str) -> Option<Field<'a>> {
        if let Some(field) = self.column(path) {
            return Some(field);
        }
        let dotted = path.replace('[', ".").replace(']', "");
        let (first, rest) = dotted.split_once('.')?;
        let value = rest.split('.').try_fold(self.column(first)?, |field, step| {
            let field = field.decoded().ok()?;
            let inner =
                field.value.get(step).or_else(|| field.value.get(step.parse::<usize>().ok()?))?;
            (!inner.is_null()).then(|| field.holding(inner.clone()))
        })?;
        Some(Field { path: path.to_owned(), ..value })
    }

    /// The columns that could stand for `name`: the mapped one, else its namesake, else its aliases.
    fn candidates(self, name: &str) -> Vec<Field<'a>> {
        if let Some(path) = self.mapped(name) {
            return self.at_path(path).filter(|_| !path.is_empty()).into_iter().collect();
        }
        let unclaimed = |column: &str| self.column(column).filter(|_| !self.claims(column));
        if let Some(field) = unclaimed(name) {
            return vec![field];
        }
        let aliases =
            NAMES.iter().filter(|(known, _)| *known == name).flat_map(|(_, aliases)| *aliases);
        aliases.copied().filter_map(unclaimed).collect()
    }

    pub fn has(self, name: &str) -> bool {
        !self.candidates(name).is_empty()
    }

    pub fn get(self, name: &str) -> Result<Option<Field<'a>>, Problem> {
        let mut candidates = self.candidates(name);
        candidates.iter().for_each(|field| self.note_taken(field));
        candidates.sort_by_key(Field::is_blank);
        let mut candidates = candidates.into_iter();
        let Some(first) = candidates.next() else { return Ok(None) };
        match candidates.find(|other| !other.is_blank() && other.value != first.value) {
            None => Ok(Some(first)),
            Some(other) => Err(first.problem(format!(
                "both `{0}` and `{1}` could be the {name}; choose with --map {name}={0} or \
                 --map {name}={1}",
                first.path, other.path
            ))),
        }
    }

    /// Every column that stands for `name`, where they add up. A copy of one counts once.
    pub fn all(self, name: &str) -> Vec<Field<'a>> {
        let mut candidates = self.candidates(name);
        candidates.iter().for_each(|field| self.note_taken(field));
        candidates.dedup_by(|a, b| a.value == b.value);
        candidates
    }

    /// Like `get`, for what a row may do without: an empty value counts as none.
    pub fn optional(self, name: &str) -> Result<Option<Field<'a>>, Problem> {
        Ok(self.get(name)?.filter(|field| !field.is_blank()))
    }

    pub fn optional_text(self, name: &str) -> Result<Option<String>, Problem> {
        self.optional(name)?.map(|field| field.text()).transpose()
    }

    pub fn require(self, name: &str) -> Result<Field<'a>, Problem> {
        self.get(name)?.ok_or_else(|| self.missing(name))
    }

    pub fn missing(self, name: &str) -> Problem {
        let wanted = self.mapped(name).filter(|column| !column.is_empty()).unwrap_or(name);
        let fix = match self.closest(wanted) {
            Some(column) if !same_name(column, wanted) => {
                format!("did you mean --map {name}={column}?")
            }
            _ => format!("fill it in, or name its column with --map {name}=COLUMN"),
        };
        Problem::in_field(
            wanted,
            format!("missing or null (the row has {}); {fix}", self.listing()),
        )
    }

    fn closest(self, column: &str) -> Option<&'a str> {
        closest(column, self.names())
    }

    pub fn names(self) -> impl Iterator<Item = &'a str> {
        self.fields.keys().map(String::as_str)
    }

    /// The row's first columns, for a message.
    pub fn listing(self) -> String {
        const SHOWN: usize = 12;
        let names: Vec<_> = self.names().take(SHOWN).map(|name| format!("`{name:.40}`")).collect();
        match self.fields.len() {
            0 => "no columns".into(),
            1..=SHOWN => names.join(", "),
            count => format!("{} and {} more", names.join(", "), count - SHOWN),
        }
    }
}
