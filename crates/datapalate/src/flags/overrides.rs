//! The flags of `run` that override a task's settings for one study.

use clap::Args;
use datapalate_records::{Error, Limits, Overrides};
use datapalate_tasks::{Helper, Protocol};

use super::values::{anchored, from_one_to, refuse, word};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Terms")]
pub struct OverrideFlags {
    /// Make the agent forecast each trial's score before it is trained
    #[arg(long)]
    pub forecast: bool,
    /// optimize or rank [default: the task's]
    #[arg(long, value_parser = word::<Protocol>)]
    pub protocol: Option<Protocol>,
    /// Under rank: trainings of each group [default: 1]
    #[arg(long, value_name = "N", value_parser = from_one_to(100))]
    pub train_seeds: Option<usize>,
    /// Under rank: evaluations of each training, if the recipe samples [default: 1]
    #[arg(long, value_name = "N", value_parser = from_one_to(100))]
    pub eval_repeats: Option<usize>,
    /// The most rows of a dataset, or the size of a group [default: the task's]
    #[arg(long, alias = "group-size", value_name = "N", value_parser = from_one_to(1 << 27))]
    pub rows_per_dataset: Option<usize>,
    /// [default: the task's]
    #[arg(long, value_name = "N", value_parser = from_one_to(100_000))]
    pub max_trials: Option<usize>,
    /// The agent's own time, such as 90s, 20m or 4h [default: the task's, or 24h; 4h under rank]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    pub time_limit: Option<u64>,
    /// Replies of the agent's model [default: the task's, or 300]
    #[arg(long, value_name = "N")]
    pub max_messages: Option<u64>,
    /// Tokens into and out of the agent's model [default: the task's, or 10 million]
    #[arg(long, value_name = "N")]
    pub max_agent_tokens: Option<u64>,
    /// What the agent's model may cost, for each run
    #[arg(long, value_name = "DOLLARS")]
    pub max_cost: Option<f64>,
    /// The model behind small_model_call: a Hugging Face id, a folder, or a name at --helper-url
    #[arg(long, value_name = "MODEL")]
    pub helper_model: Option<String>,
    /// An OpenAI-compatible server for it; its key is read from DATAPALATE_<HOST>_KEY
    #[arg(long, value_name = "URL", requires = "helper_model", value_parser = server)]
    pub helper_url: Option<String>,
    /// The model behind small_model_embed
    #[arg(long, value_name = "MODEL")]
    pub helper_embedder: Option<String>,
    /// An OpenAI-compatible server for it
    #[arg(long, value_name = "URL", requires = "helper_embedder", value_parser = server)]
    pub helper_embedder_url: Option<String>,
}

fn seconds(text: &str) -> Result<u64, &'static str> {
    let span = || text.parse::<jiff::SignedDuration>().ok()?.as_secs().try_into().ok();
    text.parse()
        .ok()
        .or_else(span)
        .filter(|seconds| *seconds > 0)
        .ok_or("expected a time such as 90s, 20m or 4h")
}

/// The address is recorded in the result, so it must hold no key.
fn server(text: &str) -> Result<String, &'static str> {
    let is_plain = text.starts_with("http") && text.contains("://") && !text.contains(['@', '?']);
    is_plain
        .then(|| text.to_owned())
        .ok_or("expected an address such as http://localhost:8000/v1, with no key in it")
}

impl OverrideFlags {
    /// `helper` is the first task's, which stands wherever no flag replaces it.
    pub(crate) fn overrides(self, helper: &Helper) -> Result<Overrides, Error> {
        let counts =
            [self.train_seeds, self.eval_repeats, self.time_limit.map(|seconds| seconds as usize)];
        refuse(&[(
            counts.contains(&Some(0)),
            "`train_seeds`, `eval_repeats` and `time_limit` must be 1 or more",
        )])?;
        for (url, model) in [
            (&self.helper_url, &self.helper_model),
            (&self.helper_embedder_url, &self.helper_embedder),
        ] {
            url.as_deref().map(server).transpose().map_err(|fault| Error::Input(fault.into()))?;
            refuse(&[(
                url.is_some() && model.is_none(),
                "a helper's address needs the name of its model",
            )])?;
        }
        let mut chosen = helper.clone();
        if let Some(model) = self.helper_model {
            (chosen.model, chosen.url) = (anchored(&model), self.helper_url);
        }
        if let Some(embedder) = self.helper_embedder {
            (chosen.embedder, chosen.embedder_url) =
                (anchored(&embedder), self.helper_embedder_url);
        }
        Ok(Overrides {
            forecast: self.forecast,
            protocol: self.protocol,
            limits: Limits {
                trials: self.max_trials,
                rows_per_dataset: self.rows_per_dataset,
                messages: self.max_messages,
                agent_tokens: self.max_agent_tokens,
                seconds: self.time_limit,
                dollars: self.max_cost,
            },
            helper: (chosen != *helper).then_some(chosen),
            train_seeds: self.train_seeds,
            eval_repeats: self.eval_repeats,
            ..Overrides::default()
        })
    }
}
