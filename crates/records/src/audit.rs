//! What `audit` found, did and proved.

use datapalate_stats::Difference;
use serde::{Serialize, Serializer};

use crate::Conditions;
use crate::comparison::{Comparison, Pair, Soft, Verdict};

#[derive(Clone, Debug, Serialize)]
pub struct Audit {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// The name of the file that was audited.
    pub file: String,
    /// Cleaned minus original, and cleaned minus the original less as many random rows.
    pub proof: Option<Proof>,
    pub control: Option<Proof>,
    /// The id under which the store has those trainings.
    pub comparison: Option<String>,
    #[serde(skip)]
    pub compared: Option<Comparison>,
    pub counts: Counts,
    /// The feedback items that were learnt from and chosen on.
    pub trusted_rows: usize,
    pub plan: String,
    pub tried: Vec<Tried>,
    pub notes: Vec<String>,
    /// The paths of what was written.
    pub cleaned: String,
    pub removed: String,
    pub changed: String,
    pub scores: String,
    pub report: String,
    /// One for each row, in the file's order.
    pub rows: Vec<AuditedRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Proof {
    #[serde(flatten)]
    pub difference: Difference,
    pub verdict: Option<Verdict>,
    pub soft: Option<Soft>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Counts {
    pub rows: usize,
    pub flagged: usize,
    pub changed: usize,
    pub removed: usize,
}

/// A plan, with its score on the trusted rows less that of changing nothing.
#[derive(Clone, Debug, Serialize)]
pub struct Tried {
    pub plan: String,
    pub gain: f64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct AuditedRow {
    /// Only if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub line: usize,
    /// The estimated chance that the row is wrong, from 0 to 1.
    pub suspicion: f32,
    pub flagged: bool,
    pub reasons: Vec<Reason>,
    pub suggestion: Option<String>,
    pub action: Fate,
    /// Whether the model could judge it.
    pub checked: bool,
    #[serde(skip)]
    pub request: String,
    #[serde(skip)]
    pub answer: String,
    #[serde(skip)]
    pub category: String,
    /// Only the worst of the flagged rows have it.
    #[serde(skip)]
    pub detail: Option<Detail>,
}

#[derive(Clone, Debug)]
pub struct Detail {
    /// A generated answer in stretches, each with whether it surprised the model.
    pub marked: Vec<(String, bool)>,
    /// Places among the rows.
    pub similar: Vec<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    #[default]
    Kept,
    Changed,
    Removed,
}

/// In JSON it is its text.
#[derive(Clone, Debug)]
pub struct Reason {
    pub cause: Cause,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    WrongLabel,
    Unsupported,
    Missing,
    Mismatch,
    CutOff,
    Unlikely,
    FalseNegative,
    Form,
    Contradiction,
    Duplicate,
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.cause.name(), self.text)
    }
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::WrongLabel => "wrong label",
            Self::Unsupported => "unsupported",
            Self::Missing => "missing",
            Self::Mismatch => "mismatch",
            Self::CutOff => "cut off",
            Self::Unlikely => "unlikely",
            Self::FalseNegative => "false negative",
            Self::Form => "malformed",
            Self::Contradiction => "contradiction",
            Self::Duplicate => "duplicate",
        }
    }
}

impl Fate {
    pub fn word(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Changed => "changed",
            Self::Removed => "removed",
        }
    }
}

impl Counts {
    pub fn of(rows: &[AuditedRow]) -> Self {
        let count = |fate| rows.iter().filter(|row| row.action == fate).count();
        let flagged = rows.iter().filter(|row| row.flagged).count();
        Self {
            rows: rows.len(),
            flagged,
            changed: count(Fate::Changed),
            removed: count(Fate::Removed),
        }
    }
}

impl From<&Pair> for Proof {
    fn from(Pair { difference, verdict, soft, .. }: &Pair) -> Self {
        Self { difference: difference.clone(), verdict: *verdict, soft: soft.clone() }
    }
}

impl Proof {
    /// Of a dataset against itself, which no training has to show.
    pub fn of_equals() -> Self {
        Self { difference: Difference::none(), verdict: Some(Verdict::Equivalent), soft: None }
    }
}

impl Audit {
    /// Whether cleaning helped, and then the verdicts that say so.
    pub fn verdicts(&self) -> Vec<String> {
        let is_same = self.counts.changed + self.counts.removed == 0;
        let lead = match self.proof.as_ref().map(|proof| proof.verdict) {
            _ if is_same && self.rows.iter().all(|row| !row.checked) => {
                "No row could be checked, so the cleaned file has the rows of the original."
            }
            _ if is_same => {
                "Nothing was worth changing, so the cleaned file has the rows of the original."
            }
            None => "No model was trained on the cleaned file, so it is not known to be better.",
            Some(Some(Verdict::Better)) => "Cleaning helped.",
            Some(Some(Verdict::Worse)) => {
                "Cleaning did harm. Keep your original, and review the flagged rows yourself."
            }
            Some(_) => "Cleaning was not shown to help.",
        };
        let mut lines = vec![lead.to_owned()];
        if let Some(compared) = &self.compared {
            lines.extend(compared.pairs.iter().map(|pair| compared.headline(pair)));
            lines.extend(compared.remarks(&compared.pairs[0]));
        }
        lines
    }

    pub fn summary(&self) -> String {
        let Counts { rows, flagged, changed, removed } = self.counts;
        let basis = match self.tried.is_empty() {
            true => "too few feedback items to choose on".into(),
            false => format!(
                "held against {} others on {} feedback items",
                self.tried.len() - 1,
                self.trusted_rows
            ),
        };
        format!(
            "Of {rows} rows, {flagged} are flagged; {changed} were changed and {removed} removed. The plan was to {} ({basis}).",
            self.plan
        )
    }

    /// With the number of flagged rows that have each.
    pub fn causes(&self) -> Vec<(Cause, usize)> {
        let mut counts = std::collections::BTreeMap::new();
        for cause in self.rows.iter().flat_map(AuditedRow::causes) {
            *counts.entry(cause).or_default() += 1;
        }
        counts.into_iter().collect()
    }

    /// The flagged rows that have their detail, the most suspect first.
    pub fn worst(&self) -> Vec<(&AuditedRow, &Detail)> {
        let mut rows =
            Vec::from_iter(self.rows.iter().filter_map(|row| Some((row, row.detail.as_ref()?))));
        rows.sort_by(|a, b| b.0.suspicion.total_cmp(&a.0.suspicion));
        rows
    }
}

impl AuditedRow {
    pub fn causes(&self) -> std::collections::BTreeSet<Cause> {
        self.reasons.iter().map(|reason| reason.cause).collect()
    }

    pub fn place(&self) -> String {
        let of = self.file.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        format!("line {}{of}", self.line)
    }
}
