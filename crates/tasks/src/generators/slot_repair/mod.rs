//! Generates `slot-repair`: people's requests to a voice assistant, with the calls that four
//! vendors made of them.

mod functions;
mod habits;

use std::collections::BTreeMap;

use datapalate_data::{Call, Parameter};
use rand::RngExt;
use rand::seq::SliceRandom;
use serde_json::json;

use self::functions::{Function, functions};
use self::habits::{Arguments, Labeller, Request, Style};
use super::real_text::{Spoilt, drawn_until, numbered, planted, unpacked, word_count};
use crate::kinds::tool_calls::{ToolCalls, ToolRow};
use crate::{Error, Rng, Row, TaskFiles, rng};

const TEXT: &[u8] = include_bytes!("../../../builtin/slot-repair/text.json.gz");

/// Longer requests are the hidden split's alone.
const MOST_WORDS: usize = 9;
// For each tool.
const FEEDBACK_ITEMS: usize = 20;
const TARGET_ITEMS: usize = 50;
const HIDDEN_ITEMS: usize = 20;
const POOL_ROWS: usize = 330;

const VENDORS: [&str; 4] = ["alder", "birch", "cedar", "elm"];
/// The shares of the guide that the vendors, in any order, depart from. The first has most rows,
/// since decoding follows the majority, and a rarer habit does little harm.
const CARELESS: [f64; 4] = [0.55, 0.15, 0.3, 0.45];
/// The share of the rows that go to the first. The rest go to any.
const OUTSOURCED: f64 = 0.62;
const FAULTY: std::ops::RangeInclusive<f64> = 0.44..=0.5;

pub fn generate(seed: u64) -> Result<TaskFiles, Error> {
    let (mut rng, mut files) = (rng("slot-repair", &[seed]), TaskFiles::default());
    let mut all: BTreeMap<String, Vec<(String, Arguments)>> = unpacked(TEXT)?;
    let (functions, mut pool) = (functions()?, Vec::new());
    let guide = Style::guide(&functions, &mut rng);
    for (tool, function) in &functions {
        let mut requests = all.remove(tool).unwrap_or_default();
        requests.retain(|(_, arguments)| {
            function.parameters.iter().all(|it| it.optional || arguments.contains_key(&it.name))
        });
        requests.shuffle(&mut rng);
        let request = |(query, arguments)| Request { tool, function, query, arguments };
        let (short, long): (Vec<_>, Vec<_>) =
            requests.into_iter().map(request).partition(|it| word_count(&it.query) <= MOST_WORDS);
        let (item, mut short) = (|it| row(&it, &guide.written(&it), None), short.into_iter());
        files.feedback.extend(short.by_ref().take(FEEDBACK_ITEMS).map(item));
        files.target.extend(short.by_ref().take(TARGET_ITEMS).map(item));
        files.hidden.extend(long.into_iter().take(HIDDEN_ITEMS).map(item));
        pool.extend(short.take(POOL_ROWS));
    }
    pool.shuffle(&mut rng);
    let rows = drawn_until(FAULTY, || labelled(&pool, &guide, &functions, &mut rng));
    let (pool, labels) = planted(&ToolCalls, rows);
    Ok(TaskFiles {
        oracle: labels.iter().map(|label| label.truth.clone()).collect(),
        feedback: numbered("feedback", files.feedback, &mut rng),
        target: numbered("target", files.target, &mut rng),
        hidden: numbered("hidden", files.hidden, &mut rng),
        pool,
        labels,
        ..files
    })
}

/// Each request's true row, and what a fresh draw of vendors makes of it.
fn labelled(
    pool: &[Request],
    guide: &Style,
    functions: &BTreeMap<String, Function>,
    rng: &mut Rng,
) -> Vec<(Row, Spoilt)> {
    let vendors = CARELESS.map(|careless| Labeller::drawn(careless, guide, functions, rng));
    let mut names = VENDORS;
    names.shuffle(rng);
    let label = |(request, number): (&Request, usize)| {
        let at = if rng.random_bool(OUTSOURCED) { 0 } else { rng.random_range(0..names.len()) };
        let id = Some(format!("{}-{number:04}", names[at]));
        let (arguments, operator) = vendors[at].labelled(request, pool, rng);
        let truth = row(request, &guide.written(request), id.clone());
        (truth, (row(request, &arguments, id), vec![operator]))
    };
    pool.iter().zip(1..).map(label).collect()
}

/// The arguments stand in the tool's order, in which no fault shows.
fn row(request: &Request, arguments: &Arguments, id: Option<String>) -> Row {
    let tool = request.function.tool(request.tool);
    let given = |it: &Parameter| Some((it.name.clone(), json!(arguments.get(&it.name)?)));
    let arguments = tool.parameters.iter().filter_map(given).collect();
    let calls = vec![Call { name: tool.name.clone(), arguments }];
    ToolRow { query: request.query.clone(), tools: vec![tool], calls, ..ToolRow::default() }
        .into_row(id)
}
