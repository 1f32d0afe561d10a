//! The names that layouts look for, and `--map`, which points them at other columns.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Problem;

/// Each name that can be mapped, and the columns that stand for it without a map.
pub(crate) const NAMES: [(&str, &[&str]); 30] = [
    ("messages", &["conversations", "conversation", "traj"]),
    ("prompt", &["instruction", "question", "query", "problem"]),
    ("input", &[]),
    ("context", &[]),
    ("completion", &["output", "response", "answer", "answers", "target", "solution", "ideal"]),
    ("alternatives", &[]),
    ("system", &["system_prompt", "system_message", "system_instruction", "systeminstruction"]),
    ("history", &[]),
    ("reasoning", &["reasoning_content"]),
    ("tools", &["functions"]),
    ("calls", &["gold_calls", "tool_calls"]),
    ("accepted", &["gold_bfcl"]),
    ("options", &["choices", "possible_choices", "endings"]),
    ("distractors", &["incorrect_answers", "wrong_answers"]),
    ("answer", &["gold", "label", "target", "correct_answer"]),
    ("answer_index", &["answer_idx", "gold_index"]),
    ("answer_letter", &["answerkey", "answer_key"]),
    ("answer_text", &[]),
    ("query", &["anchor", "question"]),
    ("positive", &["positive_doc", "pos", "positives", "positive_passages", "positive_ctxs"]),
    (
        "negatives",
        &[
            "hard_negative_docs",
            "hard_negatives",
            "hard_negative",
            "hard_negative_ctxs",
            "negative",
            "neg",
            "negative_passages",
            "negative_ctxs",
        ],
    ),
    ("text", &["summary_extract"]),
    ("text_pair", &[]),
    ("label", &[]),
    ("title", &["wikipedia_title"]),
    ("query_id", &["qid"]),
    ("document_id", &["corpus_id", "doc_id", "docid"]),
    ("relevance", &["score", "rel"]),
    ("id", &["_id"]),
    ("category", &["subset"]),
];

/// Which column holds what, where a file's own names are not recognised.
///
/// A column is a top-level name or a dotted path such as `data.turns.0.text`. An empty column makes
/// the reader ignore that name.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct ColumnMap {
    columns: BTreeMap<String, String>,
    /// Columns that are read as if they were not there.
    ignored: Vec<String>,
    /// The index of a question's first option, if that is known.
    first_option: Option<usize>,
    /// Whether every row is a text with a label, as its columns' names alone may not show.
    expects_labels: bool,
    /// The names of the labels 0, 1, 2 and so on, for a file that has only the numbers.
    class_names: Vec<String>,
    /// Whether the rows are a task's own, so that what only looks like a mistake is taken as meant.
    is_trusting: bool,
}

/// Among the ignored columns, it stands for all that a row's layout does not use.
const ALL_UNUSED: &str = "*";

/// For rows in the layouts that a task defines, which leave nothing open: options count from 0, and
/// further columns mean nothing. A user's files take [`ColumnMap::parse`].
impl Default for ColumnMap {
    fn default() -> Self {
        let trusting = Self { is_trusting: true, ..Self::of(BTreeMap::new()) };
        trusting.ignoring(&[ALL_UNUSED.into()]).counting_from(Some(0))
    }
}

impl ColumnMap {
    fn of(columns: BTreeMap<String, String>) -> Self {
        let (ignored, class_names) = (Vec::new(), Vec::new());
        Self {
            columns,
            ignored,
            first_option: None,
            expects_labels: false,
            class_names,
            is_trusting: false,
        }
    }

    /// Reads `name=column` pairs.
    pub fn parse(pairs: &[String]) -> Result<Self, Problem> {
        let mut map = BTreeMap::new();
        for pair in pairs {
            let (name, column) = pair.split_once('=').ok_or_else(|| {
                Problem::new(format!("--map {pair}: expected NAME=COLUMN, such as prompt=question"))
            })?;
            let (name, column) = (name.trim().to_owned(), column.trim().to_owned());
            if map.insert(name.clone(), column.clone()).is_some_and(|earlier| earlier != column) {
                return Err(Problem::new(format!("--map gives `{name}` two columns; keep one")));
            }
        }
        map.try_into()
    }

    /// Sets aside these columns, and the keys of messages and calls with these names. `*` stands for all that are not used.
    #[must_use]
    pub fn ignoring(self, columns: &[String]) -> Self {
        Self { ignored: columns.iter().map(|column| column.trim().to_owned()).collect(), ..self }
    }

    /// States the index of a question's first option.
    #[must_use]
    pub fn counting_from(self, first_option: Option<usize>) -> Self {
        Self { first_option, ..self }
    }

    /// Reads every row as a text with a label.
    #[must_use]
    pub fn expecting_labels(self) -> Self {
        Self { expects_labels: true, ..self }
    }

    /// Names the labels 0, 1, 2 and so on.
    #[must_use]
    pub fn naming_classes(self, names: &[String]) -> Self {
        Self { class_names: names.iter().map(|name| name.trim().to_owned()).collect(), ..self }
    }

    pub(crate) fn expects_labels(&self) -> bool {
        self.expects_labels
    }

    pub(crate) fn class_names(&self) -> &[String] {
        &self.class_names
    }

    pub(crate) fn is_trusting(&self) -> bool {
        self.is_trusting
    }

    pub(crate) fn first_option(&self) -> Option<usize> {
        self.first_option
    }

    pub(crate) fn ignores(&self, column: &str) -> bool {
        self.ignored.iter().any(|ignored| same_name(ignored, column))
    }

    pub(crate) fn ignores_unused(&self) -> bool {
        self.ignores(ALL_UNUSED)
    }

    /// Every column name that means something to a layout or to this map.
    pub(crate) fn expected_columns(&self) -> Vec<String> {
        let known = NAMES.iter().flat_map(|(name, aliases)| aliases.iter().chain([name]).copied());
        known.chain(self.pairs().map(|(_, column)| column)).map(String::from).collect()
    }

    pub(crate) fn column(&self, name: &str) -> Option<&str> {
        self.columns.get(name).map(String::as_str)
    }

    /// The names that point at a column, each with its column.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.columns
            .iter()
            .map(|(name, column)| (&**name, &**column))
            .filter(|(_, column)| !column.is_empty())
    }
}

impl TryFrom<BTreeMap<String, String>> for ColumnMap {
    type Error = Problem;

    fn try_from(map: BTreeMap<String, String>) -> Result<Self, Problem> {
        let names = NAMES.map(|(name, _)| name);
        let Some((unknown, column)) = map.iter().find(|(name, _)| !names.contains(&name.as_str()))
        else {
            return Ok(Self::of(map));
        };
        let alias_of = NAMES.iter().find(|(_, aliases)| aliases.contains(&unknown.as_str()));
        let fix = if names.contains(&column.as_str()) {
            format!("the name comes first, so did you mean {column}={unknown}?")
        } else if let Some(name) =
            alias_of.map(|(name, _)| *name).or_else(|| closest(unknown, names))
        {
            format!("did you mean {name}={column}?")
        } else {
            format!("use one of {}", names.join(", "))
        };
        Err(Problem::new(format!("--map does not know the name `{unknown}`; {fix}")))
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn closest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let likeness = |candidate: &str| {
        strsim::normalized_damerau_levenshtein(&word.to_lowercase(), &candidate.to_lowercase())
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored
        .filter(|(score, _)| *score >= 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, best)| best)
}

/// A name's words in lower case, whether `_`, `-`, a space or a capital parts them.
pub(crate) fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower) = (String::new(), false);
    for letter in name.chars() {
        spaced.extend((follows_lower && letter.is_uppercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
        follows_lower = letter.is_lowercase();
    }
    spaced.split(['_', '-', ' ', '.']).filter(|word| !word.is_empty()).map(String::from).collect()
}

/// Whether two column names differ only in letter case, or in `_` for `-` or a space.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    let fold =
        |byte: u8| if matches!(byte, b'-' | b' ') { b'_' } else { byte.to_ascii_lowercase() };
    a.len() == b.len() && a.bytes().map(fold).eq(b.bytes().map(fold))
}
