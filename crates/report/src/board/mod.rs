//! The leaderboard: who stands where on each task, and who cannot be told apart.

mod published;
mod study;
mod tables;

use datapalate_records::Conditions;
use datapalate_records::calibration::{Calibration, Rung};
use datapalate_records::comparison::Point;
use datapalate_stats::{Difference, Estimate, Summary};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Leaderboard {
    /// The version of this layout.
    pub datapalate_leaderboard: u32,
    pub tasks: Vec<Board>,
    /// The mean over two tasks or more, for the agents that played them all.
    pub overall: Option<Board>,
    /// How to read it.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Board {
    pub task: String,
    /// Absent for scores that were measured elsewhere.
    pub conditions: Option<Conditions>,
    /// The best first.
    pub agents: Vec<Standing>,
    pub references: Vec<Standing>,
    /// Between random groups, where it is all that was published of them.
    pub random_deviation: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Standing {
    pub name: String,
    pub place: Option<Place>,
    pub tied_with: Vec<String>,
    /// Under `rank`, the top group's.
    pub target: Option<Interval>,
    pub hidden: Option<Interval>,
    pub spearman: Option<Interval>,
    /// Under `rank`: each run's group scores, in its predicted order.
    pub groups: Vec<Vec<f64>>,
    /// That count. Those that `failed` through the agent's fault have the untrained model's score.
    pub runs: usize,
    pub failed: usize,
    /// Runs that failed through our fault or a vendor's, and do not count.
    pub unscored: usize,
    pub run_ids: Vec<String>,
    pub cost: Cost,
    pub marks: Vec<Mark>,
}

/// The places that an agent could have, given whom it can be told apart from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    pub best: usize,
    pub worst: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    pub score: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

/// Of a run, on average. Each is absent unless it is known of every run.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Cost {
    pub seconds: Option<f64>,
    pub agent_tokens: Option<f64>,
    pub dollars: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mark {
    NotIsolated,
    Leakage,
    Benchmaxxing,
    Failed,
    Unfinished,
    CutRows,
    OneSeed,
}

impl Mark {
    pub fn name(self) -> &'static str {
        self.described().0
    }

    fn described(self) -> (&'static str, &'static str) {
        match self {
            Self::NotIsolated => {
                ("not isolated", "it could have read the items, so it has no place")
            }
            Self::Leakage => ("leakage", "its data copies evaluation items, so it has no place"),
            Self::Benchmaxxing => (
                "benchmaxxing",
                "over its runs, feedback is above target, or hidden fell while target rose",
            ),
            Self::Failed => (
                "failed",
                "a run handed in nothing valid, and counts with the untrained model's score",
            ),
            Self::Unfinished => ("unfinished", "it has runs without a score, which are left out"),
            Self::CutRows => {
                ("cut rows", "the recipe cut some of its rows at max_tokens, as the task asks")
            }
            Self::OneSeed => (
                "one seed",
                "nothing tells the noise of its training, so a score has no interval; --repeats gives one",
            ),
        }
    }
}

impl Interval {
    pub(crate) fn point(score: f64) -> Self {
        Self { score, low: None, high: None }
    }

    pub(crate) fn new(score: f64, low: f64, high: f64) -> Self {
        Self { score, low: Some(low), high: Some(high) }
    }

    fn around(score: f64, ends: Option<[f64; 2]>) -> Self {
        ends.map_or(Self::point(score), |[low, high]| Self::new(score, low, high))
    }

    pub(crate) fn ends(&self) -> [f64; 2] {
        [self.low, self.high].map(|end| end.unwrap_or(self.score))
    }
}

impl From<&Estimate> for Interval {
    fn from(estimate: &Estimate) -> Self {
        Self::around(estimate.score, estimate.interval())
    }
}

impl From<&Difference> for Interval {
    fn from(difference: &Difference) -> Self {
        Self::around(difference.difference, difference.interval())
    }
}

impl From<&Point> for Interval {
    fn from(Point { mean, low, high, .. }: &Point) -> Self {
        Self { score: *mean, low: *low, high: *high }
    }
}

impl Interval {
    /// A stored rung of one seed may have bounds that leave out the seeds, and they are none.
    pub(crate) fn of_rung(found: &Calibration, rung: &Rung) -> Self {
        match found.seeds > 1 || rung.checkpoints.is_empty() {
            true => Self { score: rung.mean, low: rung.low, high: rung.high },
            false => Self::point(rung.mean),
        }
    }
}

impl From<Summary> for Interval {
    fn from(Summary { mean, low, high, .. }: Summary) -> Self {
        Self { score: mean, low, high }
    }
}

impl std::fmt::Display for Interval {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let digits = f.precision().unwrap_or(1);
        write!(f, "{:.digits$}", self.score)?;
        let ends = self.low.zip(self.high);
        ends.map_or(Ok(()), |(low, high)| write!(f, " [{low:.digits$}, {high:.digits$}]"))
    }
}

impl Standing {
    /// A score that may rest on the test items is shown, and is set against no other.
    fn can_be_placed(&self) -> bool {
        self.target.is_some()
            && !self.marks.iter().any(|mark| [Mark::NotIsolated, Mark::Leakage].contains(mark))
    }

    /// By their intervals alone, which is the more cautious test.
    fn is_clear_of(&self, other: &Self) -> bool {
        // Several runs that score the same have no interval, and are still no single draw.
        let ends = |standing: &Self| {
            standing.target.filter(|at| at.low.is_some() || standing.runs > 1).map(|at| at.ends())
        };
        ends(self).zip(ends(other)).is_some_and(|([low, _], [_, high])| low > high)
    }
}

impl Board {
    /// Sorts the agents, and gives each its places. `beats` says whether one is above another by
    /// more than noise.
    fn placed(mut self, beats: impl Fn(&Standing, &Standing) -> bool) -> Self {
        let score =
            |standing: &Standing| standing.target.map_or(f64::NEG_INFINITY, |target| target.score);
        self.agents.sort_by(|a, b| {
            b.can_be_placed().cmp(&a.can_be_placed()).then(score(b).total_cmp(&score(a)))
        });
        let scored =
            Vec::from_iter(self.agents.iter().filter(|agent| agent.can_be_placed()).cloned());
        for agent in self.agents.iter_mut().take(scored.len()) {
            let others = || scored.iter().filter(|other| other.name != agent.name);
            let above = others().filter(|other| beats(other, agent)).count();
            let tied = others().filter(|other| !beats(other, agent) && !beats(agent, other));
            let tied = Vec::from_iter(tied.map(|other| other.name.clone()));
            agent.place = Some(Place { best: above + 1, worst: above + 1 + tied.len() });
            agent.tied_with = tied;
        }
        self
    }

    pub fn standings(&self) -> impl Iterator<Item = &Standing> {
        self.agents.iter().chain(&self.references)
    }

    pub(crate) fn reference(&self, name: &str) -> Option<&Standing> {
        self.references.iter().find(|reference| reference.name == name)
    }
}

impl Leaderboard {
    /// `notes` come first, and then what each mark in use means.
    fn new(tasks: Vec<Board>, overall: Option<Board>, mut notes: Vec<String>) -> Self {
        let agents = || tasks.iter().flat_map(|board| &board.agents);
        if agents().any(|agent| !agent.tied_with.is_empty()) {
            notes.push(
                "A place such as 1–3 is a tie: the agent cannot be told apart from two others."
                    .into(),
            );
        }
        let marks = std::collections::BTreeSet::from_iter(agents().flat_map(|agent| &agent.marks));
        notes.extend(marks.iter().map(|mark| {
            let (name, meaning) = mark.described();
            format!("“{name}”: {meaning}.")
        }));
        Self { datapalate_leaderboard: 1, tasks, overall, notes }
    }

    /// The overall one first.
    pub fn boards(&self) -> impl Iterator<Item = &Board> {
        self.overall.iter().chain(&self.tasks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tie_is_not_passed_along_a_chain() {
        let agent = |(name, score): (&str, Option<f64>)| Standing {
            name: name.into(),
            target: score.map(|score| Interval::new(score, score - 3.0, score + 3.0)),
            ..Standing::default()
        };
        let scores = [
            ("c", Some(50.0)),
            ("none", None),
            ("a", Some(60.0)),
            ("d", Some(9.0)),
            ("b", Some(55.0)),
        ];
        let board = Board { agents: scores.map(agent).into(), ..Board::default() };
        let agents = board.placed(Standing::is_clear_of).agents;
        let places = agents.iter().map(|agent| agent.place.map(|place| (place.best, place.worst)));
        assert_eq!(
            Vec::from_iter(places),
            [Some((1, 2)), Some((1, 3)), Some((2, 3)), Some((4, 4)), None]
        );
        assert_eq!(agents[1].tied_with, ["a", "c"]);
    }
}
