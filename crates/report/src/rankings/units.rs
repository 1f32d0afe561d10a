//! Whether scores are fractions or percentages. Below 1, a number alone does not tell.

use datapalate_records::Error;
use serde::Deserialize;
use serde_json::Value;

use super::{Baselines, Written};

/// Beside a reference of this many points, a table with nothing above 1 is not in percent.
const FAR_ABOVE_ONE: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Fraction,
    Percent,
}

impl Unit {
    pub(super) fn points(self, number: f64) -> f64 {
        if self == Self::Fraction { 100.0 * number } else { number }
    }

    fn named(name: &str) -> Option<Self> {
        let has = |words: &[&str]| words.iter().any(|word| name.to_lowercase().contains(word));
        match (has(&["percent", "%"]), has(&["fraction", "reward"])) {
            (true, _) => Some(Self::Percent),
            (_, is_fraction) => is_fraction.then_some(Self::Fraction),
        }
    }
}

/// A task's baselines, as they were written.
pub(super) struct Stated {
    numbers: Baselines,
    unit: Option<Unit>,
}

impl Stated {
    pub fn read(baselines: &Value, task: &str) -> Result<Self, Error> {
        let [base, random] = ["base", "random"]
            .map(|name| baselines[name]["mean"].as_f64().or(baselines[name].as_f64()));
        let numbers =
            Baselines { base, random, random_deviation: baselines["random"]["std"].as_f64() };
        let stated = Self { numbers, unit: baselines["unit"].as_str().and_then(Unit::named) };
        match stated.unit {
            _ if stated.highest() <= 1.0 => Ok(stated),
            Some(Unit::Fraction) => Err(Error::Input(format!(
                "the baselines of {task} are above 1, but their `unit` is a fraction's; correct one"
            ))),
            _ => Ok(Self { unit: Some(Unit::Percent), ..stated }),
        }
    }

    fn highest(&self) -> f64 {
        [self.numbers.base, self.numbers.random].into_iter().flatten().fold(0.0, f64::max)
    }

    /// Baselines that name no unit are fractions only beside a table of fractions.
    pub fn in_points(&self, task: &str, table: Unit) -> Result<Baselines, Error> {
        let is_clear = table == Unit::Fraction || self.highest() == 0.0;
        let unit = self.unit.or(is_clear.then_some(table)).ok_or_else(|| {
            Error::Input(format!(
                "the scores of {task} are percentages, and its baselines may be either; add \
                 \"unit\": \"percent\" or \"unit\": \"fraction\" to them"
            ))
        })?;
        let Baselines { base, random, random_deviation } = self.numbers;
        let [base, random, random_deviation] =
            [base, random, random_deviation].map(|number| Some(unit.points(number?)));
        Ok(Baselines { base, random, random_deviation })
    }
}

/// The unit of those of a task's scores that have no percent sign.
pub(super) fn of_table(
    task: &str,
    scores: &[Written],
    given: Option<Unit>,
    baselines: &Stated,
) -> Result<Unit, Error> {
    let bare = || scores.iter().filter(|score| !score.has_percent_sign).map(|score| score.number);
    let has_high = bare().any(|number| number > 1.0);
    let has_low = bare().any(|number| number > 0.0 && (number < 1.0 || !has_high));
    let refuse = |fault: &str| Err(Error::Input(format!("the scores of {task} {fault}")));
    match (given, baselines.unit, baselines.highest()) {
        (Some(Unit::Fraction), ..) if has_high => {
            refuse("go above 1, so they are no fractions; correct them or --unit")
        }
        (Some(unit), ..) => Ok(unit),
        _ if !has_low => Ok(Unit::Percent),
        (_, Some(Unit::Percent), ..FAR_ABOVE_ONE) if has_high => Ok(Unit::Percent),
        _ if has_high => refuse(
            "lie on both sides of 1, so some may be fractions; write all in one unit, and if they are percentages, add --unit percent",
        ),
        (_, Some(Unit::Fraction), _) | (_, Some(Unit::Percent), FAR_ABOVE_ONE..) => {
            Ok(Unit::Fraction)
        }
        (_, Some(Unit::Percent), ..=1.0) => Ok(Unit::Percent),
        (_, None, _) if scores.iter().all(|score| score.is_exported) => Ok(Unit::Fraction),
        _ => refuse(
            "are no higher than 1, so they may be fractions or percentages; say which with --unit fraction or --unit percent",
        ),
    }
}
