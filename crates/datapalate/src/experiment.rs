//! Scores an agent or a selector that is written in Rust.

use std::path::PathBuf;

use datapalate_arena::{Agent, Selection, Study, Tools, View, run_study};
use datapalate_lab::{DEFAULT_SEED, Observer, Progress};
use datapalate_records::{AgentSpec, Error, Isolation, Launch, Overrides, Site};
use datapalate_report::StudyReport;
use datapalate_tasks::sha256;

use crate::Context;

/// What `datapalate run` does for one task and one agent, with the same defaults.
pub struct Experiment {
    task: String,
    seed: u64,
    data_seed: Option<u64>,
    repeats: usize,
    context: Context,
}

impl Experiment {
    /// `task` is a built-in name or a folder.
    pub fn new(task: impl Into<String>) -> Self {
        Self {
            task: task.into(),
            seed: DEFAULT_SEED,
            data_seed: None,
            repeats: 1,
            context: Context::default(),
        }
    }

    /// The first training seed.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Draws a generated task's rows afresh.
    pub fn data_seed(self, seed: u64) -> Self {
        Self { data_seed: Some(seed), ..self }
    }

    /// How many runs to make, with consecutive seeds.
    pub fn repeats(self, repeats: usize) -> Self {
        Self { repeats, ..self }
    }

    /// In place of `DATAPALATE_STORE`, or the user's data folder.
    pub fn store(self, folder: impl Into<PathBuf>) -> Self {
        Self { context: Context { store: Some(folder.into()), ..self.context }, ..self }
    }

    /// Who is told of progress. By default, nobody.
    pub fn observer(self, observer: impl Observer + Send + 'static) -> Self {
        Self { context: Context { progress: Progress::new(observer), ..self.context }, ..self }
    }

    /// Scores a selector, which returns positions in [`View::pool`], best first.
    ///
    /// Under `optimize` the first [`View::count`] are trained on. Under `rank` the first five
    /// stretches of [`View::group_size`] are its groups.
    pub fn select(
        self,
        name: &str,
        selector: impl Fn(&View) -> Result<Vec<usize>, Error>,
    ) -> Result<StudyReport, Error> {
        self.play(name, |tools: &mut Tools| {
            let method = "The order that a program gave, through the library.";
            Selection::Order(selector(&tools.view())?).hand_in(tools, method)
        })
    }

    /// Scores an agent that uses the tools itself. It runs in this process, so its runs are marked
    /// as not isolated. One that returns [`Error::Agent`], or hands nothing in, counts with the
    /// untrained model's score. Any other error leaves the run unscored, with its [`RunReport::cause`].
    pub fn play(self, name: &str, agent: impl Agent) -> Result<StudyReport, Error> {
        let Self { task, seed, data_seed, repeats, context } = self;
        let tasks = vec![context.task(&task, data_seed, &Site::default())?];
        // The agent is compiled into this program, so another build may be another agent.
        let program_sha256 = Some(sha256(fs_err::read(std::env::current_exe()?)?));
        let launch = Launch { isolation: Isolation::None, program_sha256, ..Launch::default() };
        let (agents, lab) = (vec![AgentSpec { name: name.into(), launch }], context.lab()?);
        let id =
            Study { tasks, agents, repeats, seed, overrides: Overrides::default() }.record(&lab)?;
        run_study(&lab, &lab.store.study(id)?, &agent, &Site::default())?;
        StudyReport::new(&lab.store, &lab.store.study(id)?)
    }
}
