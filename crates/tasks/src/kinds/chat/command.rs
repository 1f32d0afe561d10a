//! Scoring by a program of the user's.
//!
//! It reads one JSON object for each item on its standard input, and prints one number from 0 to 1
//! for each. Anything else leaves the trial unscored, and never counts as zero.

use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use serde_json::json;

use super::{Chat, metrics};
use crate::{Error, Kind, Row, Scoring};

impl Scoring {
    /// What the command makes of outputs that were written earlier, from 0 to 100.
    pub fn score_again(&self, items: &[Row], outputs: &[&str]) -> Result<Vec<f64>, Error> {
        let answers =
            Vec::from_iter(outputs.iter().map(|output| metrics::without_reasoning(output)));
        Ok(score(self, items, &answers)?.into_iter().map(|share| 100.0 * share).collect())
    }
}

pub fn score(scoring: &Scoring, items: &[Row], outputs: &[&str]) -> Result<Vec<f64>, Error> {
    let command = scoring.command.clone().unwrap_or_default();
    let fail = |fault: String| Error::Scorer { command: command.clone(), fault };
    let words = shlex::split(&command).unwrap_or_default();
    let (program, arguments) =
        words.split_first().ok_or_else(|| fail("is empty or has an open quote".into()))?;

    // A file and not a pipe, so that a program that prints as it reads cannot block.
    let mut input = tempfile::tempfile()?;
    for (item, output) in items.iter().zip(outputs) {
        let answers = metrics::answers(item);
        let line = json!({
            "id": item.id,
            "prompt": Chat.request(item),
            "output": output,
            "answer": answers[0],
            "answers": answers,
        });
        input.write_all(format!("{line}\n").as_bytes())?;
    }
    input.rewind()?;

    let mut process = Command::new(program);
    process.args(arguments).current_dir(&scoring.folder).stdin(input).stderr(Stdio::inherit());
    let printed = process
        .output()
        .map_err(|error| fail(format!("did not start in {}: {error}", scoring.folder.display())))?;
    if !printed.status.success() {
        return Err(fail(format!("failed ({})", printed.status)));
    }
    let text = String::from_utf8_lossy(&printed.stdout);
    let share = |line: &str| {
        let share = line.trim().parse().ok().filter(|share| (0.0..=1.0).contains(share));
        share.ok_or_else(|| {
            fail(format!("printed {line:?}; expected a number from 0 to 1 on each line"))
        })
    };
    let shares: Vec<f64> = text.trim().lines().map(share).collect::<Result<_, _>>()?;
    if shares.len() != items.len() {
        return Err(fail(format!(
            "printed {} scores for {} items; print one for each",
            shares.len(),
            items.len()
        )));
    }
    Ok(shares)
}
