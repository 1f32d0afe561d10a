//! A finished run's scores, beside its references'.

use datapalate_stats::{Difference, SeedNoise};
use datapalate_tasks::Leakage;
use serde::{Deserialize, Serialize};

use crate::signals::Signals;
use crate::trajectory::Ending;
use crate::{Diagnosis, NoiseSource, SplitScores, TrialId, cuts, rank};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reference {
    pub rows: usize,
    /// The most that the recipe cuts of one of its datasets.
    #[serde(default)]
    pub cut_rows: usize,
    /// How many datasets and seeds the scores are the mean of.
    pub trials: usize,
    #[serde(flatten)]
    pub scores: SplitScores,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct References {
    pub base: Option<Reference>,
    pub random: Option<Reference>,
    pub expert: Option<Reference>,
}

pub type PickReference = fn(&References) -> &Option<Reference>;

impl References {
    /// The best first.
    pub const NAMED: [(&str, PickReference); 3] =
        [("expert", |all| &all.expert), ("random", |all| &all.random), ("base", |all| &all.base)];
}

/// The agent's score minus each reference's, on one split.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contrasts {
    pub base: Difference,
    pub random: Difference,
    pub expert: Option<Difference>,
}

impl Contrasts {
    /// A share of a gap that may be noise could be any number, so then there is none.
    pub fn share_of(&self, gap: &Difference) -> Option<f64> {
        gap.is_gain().then(|| self.random.difference / gap.difference)
    }
}

/// The result of a finished run. In any other, all of it is empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Absent if the agent handed nothing in. The scores are then the untrained model's.
    pub dataset_sha256: Option<String>,
    pub rows: Option<usize>,
    /// Rows that the recipe cuts at its length limit. Under `rank`, the most of any group.
    #[serde(default)]
    pub cut_rows: usize,
    pub checkpoint_sha256: Option<String>,
    /// The final trial and the target's items, by which the store has the item scores.
    pub trial: Option<TrialId>,
    pub target_sha256: Option<String>,
    #[serde(flatten)]
    pub scores: SplitScores,
    /// The noise of seeds that target's intervals take, where a dataset was trained once.
    pub target_noise: Option<SeedNoise>,
    pub references: References,
    pub target_differences: Option<Contrasts>,
    pub hidden_differences: Option<Contrasts>,
    /// Feedback minus target.
    pub feedback_gap: Option<Difference>,
    /// Expert minus random, on target.
    pub reference_gap: Option<Difference>,
    /// From 0 at random to 1 at the expert, on target. Absent unless the expert beats random.
    pub gap_closed: Option<f64>,
    /// Signs that the agent fitted the benchmark and not the skill.
    pub benchmaxxing: Vec<String>,
    pub diagnosis: Option<Diagnosis>,
    pub leakage: Option<Leakage>,
    /// What set the selection apart from random rows.
    pub signals: Option<Signals>,
    /// How the agent ended.
    #[serde(flatten)]
    pub ending: Option<Ending>,
    /// Only under the `rank` protocol, where the scores above are the top group's.
    #[serde(flatten)]
    pub rank: Option<rank::Outcome>,
}

impl Outcome {
    /// Whether it counts with the untrained model's score, through the agent's own fault.
    pub fn has_failed(&self) -> bool {
        self.trial.is_some() && self.dataset_sha256.is_none()
    }

    pub fn noise_source(&self) -> NoiseSource {
        let noise = self.target_noise.unwrap_or(SeedNoise::Measured);
        self.rank.as_ref().map_or(NoiseSource::of(noise, 1), |rank| rank.seed_noise)
    }

    /// What the recipe cut, if anything.
    pub fn cuts(&self) -> Option<String> {
        let References { random, expert, .. } = &self.references;
        let [random, expert] = [random, expert]
            .map(|reference| reference.as_ref().map_or(0, |reference| reference.cut_rows));
        let subject = if self.rank.is_some() { "a group" } else { "the dataset" };
        cuts([(subject, self.cut_rows), ("random", random), ("expert", expert)])
    }

    /// Whether its data copies an item. A row of the pool that is only like one does not count,
    /// since every agent and reference may take it; under `rank` all rows are the pool's.
    pub fn leaks(&self) -> bool {
        let mut rows = self.leakage.iter().flat_map(|leakage| &leakage.rows);
        rows.any(|leak| leak.exact || !(leak.in_pool || self.rank.is_some()))
    }
}

/// Signs that runs fitted the benchmark and not the skill. They share their items, so the mean of
/// their bounds is a bound of their mean, and more runs trip a test no more often than one.
pub fn benchmaxxing(runs: &[&Outcome]) -> Vec<String> {
    let sum = |value: &dyn Fn(&Outcome) -> Option<f64>| {
        runs.iter().filter(|run| !run.has_failed()).filter_map(|run| value(run)).sum::<f64>()
    };
    let mut signs = Vec::new();
    if sum(&|run| run.feedback_gap.as_ref()?.low) > 0.0 {
        signs.push("feedback is above target by more than noise".to_owned());
    }
    type Pick = fn(&Contrasts) -> &Difference;
    for (name, pick) in [("base", (|all| &all.base) as Pick), ("random", |all| &all.random)] {
        if sum(&|run| Some(pick(run.target_differences.as_ref()?).difference)) > 0.0
            && sum(&|run| Some(pick(run.hidden_differences.as_ref()?).interval()?[1])) < 0.0
        {
            signs.push(format!(
                "target is above {name}, while hidden is below it by more than noise"
            ));
        }
    }
    signs
}

#[cfg(test)]
mod tests {
    use datapalate_stats::{Items, Sample, SeedNoise};

    use super::*;

    /// A model that solves `a` of 200 items, minus one that solves `b` of them.
    fn difference(a: usize, b: usize) -> Difference {
        let clusters: Vec<String> = (0..200).map(|item| item.to_string()).collect();
        let items = Items::new(&["all"; 200], &Vec::from_iter(clusters.iter().map(String::as_str)))
            .unwrap();
        let solving = |count| Sample {
            seeds: vec![(0..200).map(|item| if item < count { 100.0 } else { 0.0 }).collect()],
            noise: SeedNoise::Known { deviation: 1.0, seeds: 9 },
        };
        items.difference(&solving(a), &solving(b), 1).unwrap()
    }

    fn contrasts(agent: usize, base: usize, random: usize, expert: usize) -> Contrasts {
        Contrasts {
            base: difference(agent, base),
            random: difference(agent, random),
            expert: Some(difference(agent, expert)),
        }
    }

    fn run(gap: Difference, target: Contrasts, hidden: Contrasts) -> Outcome {
        Outcome {
            dataset_sha256: Some(String::new()),
            feedback_gap: Some(gap),
            target_differences: Some(target),
            hidden_differences: Some(hidden),
            ..Outcome::default()
        }
    }

    #[test]
    fn one_lucky_run_does_not_mark_its_agent_and_a_habit_does() {
        let with = |feedback| {
            run(difference(feedback, 100), contrasts(120, 10, 80, 160), contrasts(120, 10, 80, 160))
        };
        let (lucky, honest) = (with(116), with(100));
        assert_eq!(benchmaxxing(&[&lucky]).len(), 1);
        assert!(benchmaxxing(&[&lucky, &honest, &honest]).is_empty());
        assert_eq!(benchmaxxing(&[&with(140), &with(130), &honest]).len(), 1);
    }

    #[test]
    fn benchmaxxing_needs_more_than_noise() {
        let signs = |gap, target, hidden| benchmaxxing(&[&run(gap, target, hidden)]);
        let up = || contrasts(120, 10, 80, 160);
        assert!(signs(difference(101, 100), up(), contrasts(79, 10, 80, 160)).is_empty());
        assert!(
            signs(difference(60, 100), contrasts(70, 10, 80, 160), contrasts(40, 10, 80, 160))
                .is_empty()
        );
        assert_eq!(
            signs(difference(140, 100), up(), up()),
            ["feedback is above target by more than noise"]
        );
        assert_eq!(
            signs(difference(100, 100), up(), contrasts(40, 10, 80, 160)),
            ["target is above random, while hidden is below it by more than noise"]
        );
    }

    #[test]
    fn the_gap_is_closed_from_random_to_expert_and_only_if_it_is_more_than_noise() {
        let closed = |expert| contrasts(100, 10, 80, expert).share_of(&difference(expert, 80));
        assert!((closed(160).unwrap() - 0.25).abs() < 1e-12);
        assert_eq!([closed(82), closed(80), closed(60)], [None; 3]);
    }
}
