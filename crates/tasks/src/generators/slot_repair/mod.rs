//! Generates `slot-repair`: people's requests to a voice assistant, with the calls that careless
//! labellers made of them.

mod functions;
mod habits;

use std::collections::BTreeMap;

use datapalate_data::{Call, Parameter};
use rand::seq::SliceRandom;
use serde_json::json;

use self::functions::{Function, functions};
use self::habits::{Arguments, Request, spoil};
use super::real_text::{numbered, planted, unpacked, word_count};
use crate::kinds::tool_calls::{ToolCalls, ToolRow};
use crate::{Error, Row, TaskFiles, rng};

const TEXT: &[u8] = include_bytes!("../../../builtin/slot-repair/text.json.gz");

/// Longer requests are the hidden split's alone.
const MOST_WORDS: usize = 9;
// For each tool.
const FEEDBACK_ITEMS: usize = 20;
const TARGET_ITEMS: usize = 50;
const HIDDEN_ITEMS: usize = 20;
const POOL_ROWS: usize = 330;

pub fn generate(seed: u64) -> Result<TaskFiles, Error> {
    let (mut rng, mut files) = (rng("slot-repair", &[seed]), TaskFiles::default());
    let mut all: BTreeMap<String, Vec<(String, Arguments)>> = unpacked(TEXT)?;
    let (functions, mut pool) = (functions()?, Vec::new());
    for (tool, function) in &functions {
        let mut requests = all.remove(tool).unwrap_or_default();
        requests.retain(|(_, arguments)| {
            function.parameters.iter().all(|it| it.optional || arguments.contains_key(&it.name))
        });
        requests.shuffle(&mut rng);
        let request =
            |(query, arguments)| Request { tool, query, arguments, operators: Vec::new() };
        let (short, long): (Vec<_>, Vec<_>) =
            requests.into_iter().map(request).partition(|it| word_count(&it.query) <= MOST_WORDS);
        let (item, mut short) = (|request| row(&request, function, None), short.into_iter());
        files.feedback.extend(short.by_ref().take(FEEDBACK_ITEMS).map(item));
        files.target.extend(short.by_ref().take(TARGET_ITEMS).map(item));
        files.hidden.extend(long.into_iter().take(HIDDEN_ITEMS).map(item));
        pool.extend(short.take(POOL_ROWS));
    }
    pool.shuffle(&mut rng);
    let written = |(request, number): (&Request, usize)| {
        row(request, &functions[request.tool], Some(format!("pool-{number:04}")))
    };
    let truths = Vec::from_iter(pool.iter().zip(1..).map(written));
    spoil(&mut pool, &functions, &mut rng);
    let spoilt = pool.iter().zip(1..).map(|it| (written(it), it.0.operators.clone()));
    let (pool, labels) = planted(&ToolCalls, truths.iter().cloned().zip(spoilt).collect());
    Ok(TaskFiles {
        feedback: numbered("feedback", files.feedback, &mut rng),
        target: numbered("target", files.target, &mut rng),
        hidden: numbered("hidden", files.hidden, &mut rng),
        pool,
        labels,
        oracle: truths,
        ..files
    })
}

/// The arguments stand in the tool's order, in which no fault shows.
fn row(request: &Request, function: &Function, id: Option<String>) -> Row {
    let tool = function.tool(request.tool);
    let given = |it: &Parameter| Some((it.name.clone(), json!(request.arguments.get(&it.name)?)));
    let arguments = tool.parameters.iter().filter_map(given).collect();
    let calls = vec![Call { name: tool.name.clone(), arguments }];
    ToolRow { query: request.query.clone(), tools: vec![tool], calls, ..ToolRow::default() }
        .into_row(id)
}
