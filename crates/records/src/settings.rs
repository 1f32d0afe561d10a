//! What a study fixes beyond its tasks: how each agent is started, and under which limits.

use datapalate_engine::Precision;
use datapalate_tasks::{BUILT_IN, EngineName, Helper, PAPER, Protocol, Spec, Task, Text, text_of};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Conditions, Error, Site};

/// All that is needed to carry a run out, recorded before it starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// A built-in name or a folder.
    pub task_source: String,
    pub agent: String,
    pub seed: u64,
    /// The study's first seed. Its repeats share their references.
    pub reference_seed: u64,
    #[serde(flatten)]
    pub launch: Launch,
    #[serde(default, rename = "terms")]
    pub overrides: Overrides,
}

/// An agent, as a study records it.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentSpec {
    /// Its name in results.
    pub name: String,
    pub launch: Launch,
}

/// What an agent was given, and all that is needed to start it again. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub isolation: Isolation,
    pub mounts: Vec<String>,
    /// The names of the variables that it gets.
    pub pass_env: Vec<String>,
    pub allowed_hosts: Vec<String>,
    /// Of its program's files, so that an edited program is another agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program_sha256: Option<String>,
    /// Only whoever starts the agent reads this.
    pub definition: Value,
}

impl Launch {
    /// The launch as it stands on one task. A sandbox with a way out isolates nothing from answers
    /// that anyone can fetch, or rebuild with a copy of this program.
    pub fn on(&self, task: &Task) -> Self {
        let is_exposed = !self.allowed_hosts.is_empty() && has_public_answers(task);
        Self {
            isolation: if is_exposed { Isolation::None } else { self.isolation },
            ..self.clone()
        }
    }
}

fn has_public_answers(task: &Task) -> bool {
    let mut built_in = BUILT_IN.iter().filter_map(|(name, text)| Spec::parse(text, name).ok());
    let rows = (&task.spec.data.generator, task.data_seed);
    built_in.any(|spec| (&spec.data.generator, spec.data.seed) == rows)
        || text_of(&task.spec) == Some(Text::Real)
        || PAPER.iter().any(|(name, _)| *name == task.spec.name)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    /// Our own code, which is handed nothing but what any agent may see.
    #[default]
    BuiltIn,
    Namespaces,
    /// It could have read anything that the user can, or fetched the answers.
    None,
}

/// Changes to the task for one study. Runs under different ones are never pooled, though trials
/// are still shared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    /// Whether each trial needs a forecast of its score.
    pub forecast: bool,
    pub protocol: Option<Protocol>,
    pub limits: Limits,
    pub helper: Option<Helper>,
    /// Under `rank`: trainings of each group, and evaluations of each training. One, if absent.
    pub train_seeds: Option<usize>,
    pub eval_repeats: Option<usize>,
    pub engine: Option<EngineName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<Precision>,
    /// The flags alone, so that a run which is resumed reads the config file again.
    pub site: Site,
}

/// Each replaces the task's own budget.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub trials: Option<usize>,
    pub rows_per_dataset: Option<usize>,
    pub messages: Option<u64>,
    pub agent_tokens: Option<u64>,
    pub seconds: Option<u64>,
    pub dollars: Option<f64>,
}

impl Overrides {
    pub fn apply(&self, spec: &mut Spec) -> Result<(), Error> {
        let (Self { limits, .. }, budget) = (self, &mut spec.budget);
        if limits.rows_per_dataset.is_some_and(|rows| Some(rows) != budget.rows_per_dataset) {
            // Seed noise depends on how much is trained.
            spec.calibration = None;
        }
        budget.trials = limits.trials.unwrap_or(budget.trials);
        budget.rows_per_dataset = limits.rows_per_dataset.or(budget.rows_per_dataset);
        budget.messages = limits.messages.or(budget.messages);
        budget.agent_tokens = limits.agent_tokens.or(budget.agent_tokens);
        budget.seconds = limits.seconds.or(budget.seconds);
        budget.dollars = limits.dollars.or(budget.dollars);
        spec.recipe.engine = self.engine.unwrap_or(spec.recipe.engine);
        spec.recipe.precision = self.precision.unwrap_or(spec.recipe.precision);
        spec.protocol = self.protocol.unwrap_or(spec.protocol);
        spec.helper = self.helper.clone().unwrap_or_else(|| spec.helper.clone());

        let misplaced = match spec.protocol {
            Protocol::Rank => self.forecast.then_some("--forecast needs trials, which the `rank` protocol lacks; an assignment may hold predicted scores instead"),
            Protocol::Optimize => self.train_seeds.or(self.eval_repeats).map(|_| "--train-seeds and --eval-repeats belong to the `rank` protocol; use --repeats, or --protocol rank"),
        };
        match misplaced.map(String::from).or_else(|| spec.fault()) {
            Some(fault) => Err(Error::Input(format!("{}: {fault}", spec.name))),
            None => Ok(()),
        }
    }
}
