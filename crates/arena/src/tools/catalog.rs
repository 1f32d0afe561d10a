//! Every tool's name, description and arguments, and the runs that have it.

use datapalate_records::Error;
use datapalate_records::trajectory::Definition;
use datapalate_tasks::Protocol;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Tools, data, jobs, models, training};

pub struct Tool {
    name: &'static str,
    description: &'static str,
    is_offered: fn(&Tools) -> bool,
    schema: fn() -> Value,
    call: fn(&Tools, &Value) -> Result<Value, Error>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

macro_rules! tool {
    ($name:literal, $offered:expr, $call:path, $arguments:ty, $description:literal) => {
        Tool {
            name: $name,
            description: $description,
            is_offered: $offered,
            schema: schema::<$arguments>,
            call: |tools, given| $call(tools, parse::<$arguments>($name, given)?),
        }
    };
}

#[rustfmt::skip]
static TOOLS: [Tool; 17] = [
    tool!("quota_remaining", always, training::quota, Nothing,
        "What is left of each budget. Free."),
    tool!("data_read", always, data::read, data::Read,
        "The first rows of a file that match a filter. Each row returned costs one of read_rows."),
    tool!("data_stats", always, data::stats, data::File,
        "Counts of a file's records and fields and, of those that can be trained on, their categories, duplicates and tokens. Free."),
    tool!("validate_format", optimizes, data::validate, data::File,
        "Checks a dataset's form and names each fault by line. It does not judge whether a row is right. Free."),
    tool!("train_and_eval", optimizes, training::train_and_eval, training::Train,
        "Trains a fresh model on a dataset, and returns its feedback score. Costs one trial and the dataset's rows; a dataset that you have trained before is free. It takes minutes: with wait_seconds, it returns a job_id for job_status."),
    tool!("submit_final", optimizes, training::submit_final, data::File,
        "Hands in the dataset to be scored. It is copied at once, and replaces any earlier one. Free."),
    tool!("submit_diagnosis", diagnoses, training::submit_diagnosis, training::Diagnose,
        "Hands in a file of the rows of the pool that you take to be corrupted, each line with a row's `id` and its `operators`. It is reported beside your score, and does not change it. Free."),
    tool!("check_assignment", ranks, data::check_assignment, Nothing,
        "Checks outputs/group_assignment.csv and outputs/method.md as they will be checked when you end, and names each fault. Free."),
    tool!("job_status", always, jobs::status, jobs::Status,
        "Waits for a job that another call started. Its status is queued, running, or done with the result. Free."),
    tool!("model_loss", decodes, models::loss, models::Loss,
        "The untrained model's mean loss on what each row of a file would supervise. Costs model_tokens."),
    tool!("model_log_probs", decodes, models::log_probs, models::LogProbs,
        "The untrained model's log-probability of each token of given replies, the last being the token that ends a reply. Costs model_tokens."),
    tool!("model_generate", decodes, models::generate, models::Generate,
        "The untrained model's reply to each input. Costs model_tokens."),
    tool!("model_embed", always, models::embed, models::Embed,
        "The untrained model's embedding of each text, of unit length. Costs model_tokens."),
    tool!("small_model_call", always, models::small_model_call, models::Generate,
        "The helper language model's reply to each input. Costs small_model_tokens."),
    tool!("small_model_embed", always, models::small_model_embed, models::Embed,
        "The helper embedder's vector for each text, of unit length. Costs small_model_tokens."),
    tool!("search_bm25", searches, models::search_bm25, models::Search,
        "Each query's best documents in corpus.jsonl, by BM25. Free."),
    tool!("search_dense", searches, models::search_dense, models::Search,
        "Each query's nearest documents in corpus.jsonl, by embeddings. Costs the tokens of the queries, and of the corpus once."),
];

fn always(_: &Tools) -> bool {
    true
}

fn optimizes(tools: &Tools) -> bool {
    tools.protocol() == Protocol::Optimize
}

fn ranks(tools: &Tools) -> bool {
    tools.protocol() == Protocol::Rank
}

fn diagnoses(tools: &Tools) -> bool {
    optimizes(tools) && !tools.kind().operators().is_empty()
}

fn decodes(tools: &Tools) -> bool {
    !tools.kind().info().only_reads()
}

fn searches(tools: &Tools) -> bool {
    !tools.view().corpus().is_empty()
}

pub fn offered<'t>(tools: &'t Tools) -> impl Iterator<Item = &'static Tool> + 't {
    let has: Vec<bool> = TOOLS.iter().map(|tool| (tool.is_offered)(tools)).collect();
    TOOLS.iter().zip(has).filter_map(|(tool, has)| has.then_some(tool))
}

pub fn call(tools: &Tools, name: &str, arguments: &Value) -> Result<Value, Error> {
    let Some(tool) = offered(tools).find(|tool| tool.name == name) else {
        let names: Vec<&str> = offered(tools).map(|tool| tool.name).collect();
        return Err(Error::Input(format!(
            "there is no tool `{name}`; the tools are {}",
            names.join(", ")
        )));
    };
    (tool.call)(tools, arguments)
}

/// Every tool that any run can have.
pub fn all_tools() -> Vec<Definition> {
    let definition = |Tool { name, description, schema, .. }: &Tool| Definition {
        name,
        description,
        parameters: schema(),
    };
    TOOLS.iter().map(definition).collect()
}

impl Tool {
    pub fn definition(&self, tools: &Tools) -> Definition {
        let mut parameters = (self.schema)();
        if parameters["properties"].get("forecast").is_some() && tools.settings().overrides.forecast
        {
            parameters["required"] = json!(["dataset_path", "forecast"]);
        } else if let Some(properties) = parameters["properties"].as_object_mut() {
            properties.shift_remove("forecast");
        }
        Definition { name: self.name, description: self.description, parameters }
    }
}

fn parse<T: DeserializeOwned>(tool: &str, given: &Value) -> Result<T, Error> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Error::Input(format!("the arguments of {tool} are wrong: {cause}"))
    };
    match given {
        Value::Null => T::deserialize(&json!({})).map_err(|cause| refuse(&cause)),
        Value::Object(_) => T::deserialize(given).map_err(|cause| refuse(&cause)),
        _ => Err(refuse(&"expected a JSON object")),
    }
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    simplify(&mut schema);
    if schema.get("properties").is_none() {
        schema["properties"] = json!({});
    }
    schema
}

/// Keeps to the part of JSON Schema that every provider takes: one type a value, and no formats.
fn simplify(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    for key in ["title", "format", "default"] {
        fields.shift_remove(key);
    }
    if let Some(first) = fields.get("type").and_then(|types| types.get(0)).cloned() {
        fields.insert("type".into(), first);
    }
    fields.get_mut("items").into_iter().for_each(simplify);
    let properties = fields.get_mut("properties").and_then(Value::as_object_mut);
    properties.into_iter().flat_map(|all| all.values_mut()).for_each(simplify);
}
