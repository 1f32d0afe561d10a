//! The `[scoring]` table.

use serde::{Deserialize, Serialize};

/// How the `chat` and `classification` kinds score an item.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scoring {
    pub metric: Option<Metric>,
    pub command: Option<String>,
    /// Where the command runs: the task's folder.
    #[serde(skip)]
    pub folder: std::path::PathBuf,
}

impl Scoring {
    /// Covers the files that the command names, so that results from before and after an edit stand apart.
    pub fn fingerprint(&self) -> String {
        let words = self.command.as_deref().and_then(shlex::split).unwrap_or_default();
        // A device such as /dev/stdin is no part of the scorer, and reading it would block.
        let is_plain = |path: &std::path::PathBuf| path.is_file() && !path.starts_with("/dev");
        let paths = words.iter().map(|word| self.folder.join(word)).filter(is_plain);
        let files = paths.filter_map(|path| fs_err::read(path).ok());
        let hashes: Vec<String> = files.map(crate::sha256).collect();
        crate::sha256(serde_json::json!([self, hashes]).to_string())
    }

    /// Whether the model writes answers, as opposed to only weighing given ones.
    pub fn generates(&self) -> bool {
        !matches!(self.metric, Some(Metric::Choice | Metric::Likelihood))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    Exact,
    F1,
    /// F1 over the fields of a JSON answer.
    Fields,
    Choice,
    Likelihood,
    Command,
    Accuracy,
    /// The mean over the classes of the accuracy on each.
    BalancedAccuracy,
}

impl Metric {
    /// The test whose answers it scores.
    pub fn test(self) -> Test {
        if matches!(self, Self::Accuracy | Self::BalancedAccuracy) {
            Test::Classes
        } else {
            Test::Metric
        }
    }
}

/// How a trained model is put to the test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    /// It answers in words, and the task's `scoring.metric` scores them.
    Metric,
    /// It answers with tool calls.
    Calls,
    /// It serves a user over several turns.
    Dialogue,
    /// It types at a shell in a sandbox.
    Shell,
    /// It weighs given options.
    Options,
    /// It is an encoder, and ranks documents.
    Search,
    /// It has a head with one output for each class, and names a text's.
    Classes,
}
