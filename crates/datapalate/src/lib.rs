//! Measures whether a way of choosing training data beats chance, by really training on its choice.
//!
//! A selector puts a task's pool in order, best first. It is scored beside the untrained model,
//! random rows and an oracle, and stored with the command line's runs.
//!
//! ```no_run
//! # fn main() -> Result<(), datapalate::Error> {
//! let study = datapalate::Experiment::new("tool-repair").select("shortest", |view| {
//!     let lengths = view.lengths(view.pool())?;
//!     let mut order = Vec::from_iter(0..lengths.len());
//!     order.sort_by_key(|row| lengths[*row]);
//!     Ok(order)
//! })?;
//! println!("{:?}", study.summaries[0].target);
//! # Ok(()) }
//! ```

use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;

use datapalate_lab::optimize::Study;
pub use datapalate_lab::optimize::{Agent, RunReport, StudyReport, Tools};
use datapalate_lab::rank::{ASSIGNMENT_FILE, Assignment, METHOD_FILE};
use datapalate_lab::{
    DEFAULT_SEED, Entrant, Isolation, Lab, Launch, Progress, Silent, Site, Terms, init, places,
};
pub use datapalate_lab::{Error, Observer, View};
use datapalate_store::Store;
pub use datapalate_tasks::Row;
use datapalate_tasks::{GROUPS, Protocol, Task, jsonl, sha256};

/// What `datapalate run` does for one task and one agent, with the same defaults.
pub struct Experiment {
    task: String,
    seed: u64,
    data_seed: Option<u64>,
    repeats: usize,
    store: Option<PathBuf>,
    progress: Progress,
}

impl Experiment {
    /// `task` is a built-in name or a folder.
    pub fn new(task: impl Into<String>) -> Self {
        let progress = Progress::new(Silent);
        Self {
            task: task.into(),
            seed: DEFAULT_SEED,
            data_seed: None,
            repeats: 1,
            store: None,
            progress,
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
        Self { store: Some(folder.into()), ..self }
    }

    /// Who is told of progress. By default, nobody.
    pub fn observer(self, observer: impl Observer + Send + 'static) -> Self {
        Self { progress: Progress::new(observer), ..self }
    }

    /// Scores a selector, which returns positions in [`View::pool`], best first.
    ///
    /// Under `optimize` the first [`View::count`] are trained on. Under `rank` the first five
    /// stretches of [`View::group_size`] are its groups.
    pub fn select(
        self,
        name: &str,
        selector: impl Fn(&View) -> Result<Vec<usize>, Error> + 'static,
    ) -> Result<StudyReport, Error> {
        self.play(name, Ordering(selector))
    }

    /// Scores an agent that uses the tools itself. It runs in this process, so its runs are marked
    /// as not isolated. One that returns [`Error::Agent`], or hands nothing in, counts with the
    /// untrained model's score. Any other error leaves the run unscored, with its [`RunReport::cause`].
    pub fn play(self, name: &str, agent: impl Agent + 'static) -> Result<StudyReport, Error> {
        let Self { task, seed, data_seed, repeats, store, progress } = self;
        let folder = store.map_or_else(places::store, Ok)?;
        let site = Site::default().configured()?;
        let task =
            init::prepared(&task, || Ok(folder.clone()), &site, &|line| progress.note(line))?;
        let study =
            Study { tasks: vec![Task::open(&task, data_seed)?], agents: Vec::new(), repeats, seed };
        let lab = Lab { store: Store::open(&folder)?, cache: places::cache()?, progress };

        // The agent is compiled into this program, so another build may be another agent.
        let program_sha256 = Some(sha256(fs_err::read(std::env::current_exe()?)?));
        let launch = Launch { isolation: Isolation::None, program_sha256, ..Launch::default() };
        let id =
            lab.record_under(study, &[Entrant { name: name.into(), launch }], &Terms::default())?;
        let agent = Shared(Rc::new(agent));
        lab.carry_out(&lab.store.study(id)?, &|_| Ok(Box::new(agent.clone())))?;
        StudyReport::new(&lab.store, &lab.store.study(id)?)
    }
}

#[derive(Clone)]
struct Shared(Rc<dyn Agent>);

impl Agent for Shared {
    fn play(&self, tools: &mut Tools) -> Result<(), Error> {
        self.0.play(tools)
    }
}

struct Ordering<F>(F);

impl<F: Fn(&View) -> Result<Vec<usize>, Error>> Agent for Ordering<F> {
    fn play(&self, tools: &mut Tools) -> Result<(), Error> {
        let (view, mut seen) = (tools.view(), HashSet::new());
        let (order, pool) = (self.0(&view)?, view.pool());
        if let Some(row) = order.iter().find(|row| **row >= pool.len() || !seen.insert(**row)) {
            return Err(Error::Agent(format!(
                "position {row} comes twice, or is not among the pool's {} rows",
                pool.len()
            )));
        }
        let write = |name, content: String| fs_err::write(tools.workspace.join(name), content);
        if view.protocol() == Protocol::Rank {
            let groups = order.chunks(view.group_size()).take(GROUPS).map(<[_]>::to_vec).collect();
            write(ASSIGNMENT_FILE, Assignment { groups, predicted: None }.csv(pool))?;
            return Ok(write(
                METHOD_FILE,
                "The order that a program gave, through the library.\n".into(),
            )?);
        }
        let rows = Vec::from_iter(
            order.iter().take(view.count()).map(|row| view.kind().as_chosen(&pool[*row])),
        );
        write("dataset.jsonl", jsonl(view.kind(), &view.shortened(rows)?))?;
        tools
            .call("train_and_eval", &serde_json::json!({"dataset_path": "dataset.jsonl"}))
            .map(drop)
    }
}
