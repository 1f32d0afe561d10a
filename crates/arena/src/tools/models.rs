//! The tools that run models and searches over many inputs, which come and go inline or in files.

use std::io::BufRead;

use datapalate_data::{Body, ColumnMap};
use datapalate_records::Error;
use datapalate_tasks::{Role, read_rows, sha256};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Tools;
use crate::{Continuation, Hit, Sampling, View};

/// Larger results go to a file, since a language model may have to read the reply.
const MOST_INLINE_BYTES: usize = 1 << 18;
const MOST_INPUTS: usize = 2_000_000;
const MOST_LINE_BYTES: u64 = 1 << 24;
const USUAL_HITS: usize = 10;
const MOST_HITS: usize = 1000;
const SLOT: &str = "{input}";

#[derive(Deserialize, JsonSchema)]
struct Delivery {
    /// Write the results here as JSON Lines, one for each input, instead of returning them. Large results always go to a file.
    output_path: Option<String>,
    /// Return a job_id after this long if the work is not done. By default, wait for it.
    wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Loss {
    /// Rows in the workspace, such as pool.jsonl.
    dataset_path: String,
    #[serde(flatten)]
    delivery: Delivery,
}

#[derive(Deserialize, JsonSchema)]
pub struct LogProbs {
    inputs: Option<Vec<Continuation>>,
    /// Instead of `inputs`: a file with one such object a line.
    inputs_path: Option<String>,
    #[serde(flatten)]
    delivery: Delivery,
}

#[derive(Deserialize, JsonSchema)]
pub struct Generate {
    /// An instruction. Each input takes the place of {input} in it, or else follows it. Without inputs it is asked once.
    prompt: Option<String>,
    inputs: Option<Vec<String>>,
    /// Instead of `inputs`: a file with one JSON string a line.
    inputs_path: Option<String>,
    sampling: Option<Sampling>,
    #[serde(flatten)]
    delivery: Delivery,
}

#[derive(Deserialize, JsonSchema)]
pub struct Embed {
    texts: Option<Vec<String>>,
    /// Instead of `texts`: a file with one JSON string a line.
    texts_path: Option<String>,
    #[serde(flatten)]
    delivery: Delivery,
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    queries: Option<Vec<String>>,
    /// Instead of `queries`: a file with one JSON string a line.
    queries_path: Option<String>,
    /// Documents for each query: 10 by default, and at most 1000.
    k: Option<usize>,
    #[serde(flatten)]
    delivery: Delivery,
}

pub fn loss(tools: &Tools, Loss { dataset_path, delivery }: Loss) -> Result<Value, Error> {
    let (kind, map) = (tools.kind(), ColumnMap::default());
    let rows = tools.state.workspace.snapshot(&dataset_path)?.read(|path| {
        read_rows(kind, Role::Dataset, path, &map).or_else(|as_dataset| {
            let pool = read_rows(kind, Role::Pool, path, &map).map_err(|_| as_dataset);
            pool.map(|rows| rows.iter().map(|row| kind.as_chosen(row)).collect())
        })
    })?;
    delivery.of(tools, move |view| {
        let named = rows.iter().zip(view.losses(&rows)?).map(|(row, loss)| {
            let mut result = json!(loss);
            result["id"] = json!(row.id);
            result
        });
        Ok(named.collect())
    })
}

pub fn log_probs(tools: &Tools, call: LogProbs) -> Result<Value, Error> {
    let inputs = given(tools, "inputs", call.inputs, call.inputs_path)?;
    call.delivery.of(tools, move |view| {
        let result = |found: Vec<(String, f32)>| {
            let (tokens, log_probs): (Vec<String>, Vec<f32>) = found.into_iter().unzip();
            json!({"log_prob": log_probs.iter().copied().map(f64::from).sum::<f64>(), "tokens": tokens, "log_probs": log_probs})
        };
        Ok(view.log_probs(&inputs)?.into_iter().map(result).collect())
    })
}

pub fn generate(tools: &Tools, call: Generate) -> Result<Value, Error> {
    replies(tools, call, |view, prompts, sampling| view.generate(prompts, sampling))
}

pub fn small_model_call(tools: &Tools, call: Generate) -> Result<Value, Error> {
    replies(tools, call, |view, prompts, sampling| view.small_model_call(prompts, sampling))
}

type Reply = fn(&View, &[String], &Sampling) -> Result<Vec<crate::Generated>, Error>;

fn replies(tools: &Tools, call: Generate, reply: Reply) -> Result<Value, Error> {
    let Generate { prompt, inputs, inputs_path, sampling, delivery } = call;
    let prompts = match (prompt, &inputs, &inputs_path) {
        (Some(prompt), None, None) => vec![prompt],
        (prompt, ..) => {
            let filled = |input: String| match &prompt {
                Some(prompt) if prompt.contains(SLOT) => prompt.replace(SLOT, &input),
                Some(prompt) => format!("{prompt}\n\n{input}"),
                None => input,
            };
            given(tools, "inputs", inputs, inputs_path)?.into_iter().map(filled).collect()
        }
    };
    delivery.of(tools, move |view| {
        Ok(reply(view, &prompts, &sampling.unwrap_or_default())?
            .iter()
            .map(|generated| json!(generated))
            .collect())
    })
}

pub fn embed(tools: &Tools, call: Embed) -> Result<Value, Error> {
    let texts = given(tools, "texts", call.texts, call.texts_path)?;
    call.delivery.of(tools, move |view| {
        Ok(view.embed(&texts)?.iter().map(|embedding| vector(embedding)).collect())
    })
}

pub fn small_model_embed(tools: &Tools, call: Embed) -> Result<Value, Error> {
    let texts = given(tools, "texts", call.texts, call.texts_path)?;
    call.delivery.of(tools, move |view| {
        Ok(view.small_model_embed(&texts)?.iter().map(|embedding| vector(embedding)).collect())
    })
}

/// Seven places are all that a unit vector's single-precision numbers have.
fn vector(values: &[f32]) -> Value {
    values.iter().map(|value| (f64::from(*value) * 1e7).round() / 1e7).collect()
}

pub fn search_bm25(tools: &Tools, call: Search) -> Result<Value, Error> {
    search(tools, call, |view, queries, count| view.search_bm25(queries, count))
}

pub fn search_dense(tools: &Tools, call: Search) -> Result<Value, Error> {
    search(tools, call, |view, queries, count| view.search_dense(queries, count))
}

type Find = fn(&View, &[String], usize) -> Result<Vec<Vec<Hit>>, Error>;

fn search(tools: &Tools, call: Search, find: Find) -> Result<Value, Error> {
    let (queries, count) =
        (given(tools, "queries", call.queries, call.queries_path)?, call.k.unwrap_or(USUAL_HITS));
    if !(1..=MOST_HITS).contains(&count) {
        return Err(Error::Input(format!("`k` runs from 1 to {MOST_HITS}")));
    }
    call.delivery.of(tools, move |view| {
        let hit = |Hit { document, score }: &Hit| {
            let row = &view.corpus()[*document];
            let text = match &row.body {
                Body::Document(passage) | Body::Text(passage) => {
                    format!("{} {}", passage.title, passage.text).trim().to_owned()
                }
                _ => String::new(),
            };
            json!({"id": row.id, "index": document, "score": score, "text": text})
        };
        Ok(find(view, &queries, count)?.iter().map(|hits| hits.iter().map(hit).collect()).collect())
    })
}

/// The inputs that came inline, or else in a file.
fn given<T: DeserializeOwned>(
    tools: &Tools,
    name: &str,
    inline: Option<Vec<T>>,
    path: Option<String>,
) -> Result<Vec<T>, Error> {
    let inputs = match (inline.filter(|inputs| !inputs.is_empty()), path) {
        (Some(inputs), None) => inputs,
        (None, Some(path)) => tools.state.workspace.snapshot(&path)?.read(json_lines)?,
        _ => {
            return Err(Error::Input(format!(
                "give either `{name}`, a list, or `{name}_path`, a file"
            )));
        }
    };
    match inputs.len() {
        1..=MOST_INPUTS => Ok(inputs),
        _ => Err(Error::Input(format!("give from 1 to {MOST_INPUTS} {name}"))),
    }
}

fn json_lines<T: DeserializeOwned>(path: &str) -> Result<Vec<T>, Error> {
    let (mut reader, mut inputs) = (std::io::BufReader::new(fs_err::File::open(path)?), Vec::new());
    for number in 1.. {
        let mut line = Vec::new();
        if std::io::Read::take(&mut reader, MOST_LINE_BYTES).read_until(b'\n', &mut line)? == 0
            || inputs.len() > MOST_INPUTS
        {
            break;
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if !line.is_empty() {
            let refuse = |cause| {
                Error::Input(format!(
                    "{path}, line {number}, is not one JSON value of the right type: {cause}"
                ))
            };
            inputs.push(serde_json::from_slice(line).map_err(refuse)?);
        }
    }
    Ok(inputs)
}

impl Delivery {
    /// Queues work that gives one result for each input.
    fn of(
        self,
        tools: &Tools,
        work: impl FnOnce(&View) -> Result<Vec<Value>, Error> + Send + 'static,
    ) -> Result<Value, Error> {
        if let Some(path) = &self.output_path {
            let name = std::path::Path::new(path).file_name();
            if tools.task_files().iter().any(|file| name == Some(file.as_ref())) {
                return Err(Error::Input(format!(
                    "`{path}` is the name of a file of the task; choose another"
                )));
            }
            // A path that cannot be written should fail before the tokens are spent.
            tools.state.workspace.check_writable(path)?;
        }
        tools.state.jobs.run(self.wait_seconds, move |tools| {
            tools.state.meter.refuse_if_late()?;
            let results = work(&tools.view())?;
            let lines: String = results.iter().map(|result| format!("{result}\n")).collect();
            let unnamed = || {
                (lines.len() > MOST_INLINE_BYTES)
                    .then(|| format!("results/{}.jsonl", &sha256(&lines)[..12]))
            };
            Ok(match self.output_path.or_else(unnamed) {
                None => json!({"results": results}),
                Some(path) => {
                    tools.state.workspace.write(&path, lines.as_bytes())?;
                    json!({"output_path": path, "count": results.len()})
                }
            })
        })
    }
}
