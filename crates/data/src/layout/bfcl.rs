//! BFCL's single-turn questions, and their accepted answers, which lie in a file of their own.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::calls::Identified;
use super::messages::Reader;
use super::turns::Reply;
use super::{Layout, tools};
use crate::columns::Columns;
use crate::field::Field;
use crate::{AcceptedCall, Body, Call, ColumnMap, Problem, Record, Records, Tool};

const ANSWERS: &str = "ground_truth";

pub(super) fn recognises(columns: Columns) -> bool {
    let has = |name| columns.column(name).is_some();
    has("id")
        && (has("function") || has("involved_classes"))
        && columns
            .column("question")
            .is_some_and(|turns| turns.decoded().is_ok_and(|turns| turns.value.is_array()))
}

/// `live_parallel` for `live_parallel_3-0-3`.
pub(super) fn category(id: &str) -> &str {
    let numbered = id
        .match_indices('_')
        .find(|(at, _)| id[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
    match numbered.map_or(id, |(at, _)| &id[..at]) {
        "simple_python" => "simple",
        category => category,
    }
}

fn expects_no_call(columns: Columns) -> bool {
    columns
        .column("id")
        .is_some_and(|id| id.value.as_str().is_some_and(|id| category(id).ends_with("irrelevance")))
}

pub(super) fn read(columns: Columns) -> Result<(Layout, Body), Problem> {
    let question = columns.require("question")?.decoded()?;
    let turns = question.items("a list of turns")?;
    let is_nested = question.value[0].is_array();
    let Some(functions) = columns.take("function").filter(|_| !is_nested || turns.len() == 1)
    else {
        return Err(question.problem(
            "BFCL's multi-turn and agentic questions are scored by running its own environments; \
             use its single-turn files",
        ));
    };
    let tools = tools::read_all(columns, Some(functions))?;
    let accepted = match columns.take(ANSWERS) {
        Some(answers) => read_accepted(answers)?,
        None if expects_no_call(columns) => Vec::new(),
        None => {
            return Err(Problem::in_field(
                ANSWERS,
                "missing; join it in from BFCL's possible_answer file",
            ));
        }
    };
    let calls = gold_calls(&accepted, &tools);
    let mut reader = Reader::new(columns, tools);
    reader.extend(if is_nested { &turns[0] } else { &question })?;
    reader.turns.push_reply(Reply { calls, ..Reply::default() })?;
    let (_, conversation) = reader.finish()?;
    Ok((
        Layout::Bfcl,
        Body::Chat { conversation, accepted: Some(accepted), alternatives: Vec::new() },
    ))
}

/// The column of accepted values, which is not a plain yes or no that shares its name.
pub(super) fn accepted_column(columns: Columns) -> Result<Option<Vec<AcceptedCall>>, Problem> {
    let is_verdict = |field: Field| field.flag().is_some() || field.number().is_some();
    if !columns.is_mapped("accepted") && columns.column("accepted").is_some_and(is_verdict) {
        return Ok(None);
    }
    columns.optional("accepted")?.map(read_accepted).transpose()
}

/// Reads a list of BFCL's `{function: {argument: [values]}}`, or of AutoDataBench's
/// `{name, arguments: {argument: [values]}}`.
fn read_accepted(answers: Field) -> Result<Vec<AcceptedCall>, Problem> {
    const CALL: &str = "one call, as {function: {argument: [accepted values]}}";
    let read_call = |call: &Field| {
        let no_arguments = || call.holding(serde_json::json!({}));
        let (name, arguments) = match (call.value["name"].as_str(), &call.members(CALL)?[..]) {
            (Some(name), _) => (name, call.get(&["arguments"]).unwrap_or_else(no_arguments)),
            (None, [(name, arguments)]) => (*name, arguments.clone()),
            _ => return Err(call.expected(CALL)),
        };
        let arguments = arguments.decoded()?;
        let arguments =
            arguments.members("an object of arguments")?.into_iter().map(|(name, values)| {
                let values = values.items("a list of accepted values")?;
                Ok((name.to_owned(), values.iter().map(|field| with_lists(&field.value)).collect()))
            });
        Ok(AcceptedCall {
            name: name.to_owned(),
            arguments: arguments.collect::<Result<_, Problem>>()?,
        })
    };
    answers.decoded()?.items("a list of calls")?.iter().map(read_call).collect()
}

/// Gives every member of an object its list of accepted values: a few of BFCL's have a bare value.
fn with_lists(value: &Value) -> Value {
    let listed = |member: &Value| match member {
        Value::Array(_) => with_lists(member),
        bare => Value::Array(vec![with_lists(bare)]),
    };
    match value {
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key.clone(), listed(member))).collect()
        }
        Value::Array(items) => items.iter().map(with_lists).collect(),
        other => other.clone(),
    }
}

/// One right answer, and the shortest: it leaves out whatever may be left out.
pub(super) fn gold_calls(accepted: &[AcceptedCall], tools: &[Tool]) -> Vec<Identified> {
    let gold = |call: &AcceptedCall| {
        let parameters =
            tools.iter().filter(|tool| tool.name == call.name).flat_map(|tool| &tool.parameters);
        let arguments = call.arguments.iter().filter_map(|(name, values)| {
            let required =
                parameters.clone().any(|parameter| parameter.required && parameter.name == *name);
            Some((name.clone(), pick(values, required)?))
        });
        (String::new(), Call { name: call.name.clone(), arguments: arguments.collect() })
    };
    accepted.iter().map(gold).collect()
}

fn pick(values: &[Value], required: bool) -> Option<Value> {
    if !required && values.iter().any(|value| value == "") {
        return None;
    }
    values.iter().find(|value| *value != "" && !value.is_null()).or(values.first()).map(resolve)
}

fn resolve(value: &Value) -> Value {
    match value {
        Value::Object(members) => members
            .iter()
            .filter_map(|(key, values)| Some((key.clone(), pick(values.as_array()?, false)?)))
            .collect(),
        Value::Array(items) => items.iter().map(resolve).collect(),
        other => other.clone(),
    }
}

/// Joins questions to `possible_answer/<same name>`, holding one file's answers at a time.
#[derive(Default)]
pub(crate) struct AnswerFiles {
    current: Option<(Arc<str>, Answers)>,
}

type Answers = Result<HashMap<String, Value>, String>;

impl AnswerFiles {
    pub fn join(&mut self, mut record: Record) -> Result<Record, Problem> {
        let no_map = ColumnMap::default();
        let trace = Default::default();
        let columns = Columns::new(&record.fields, &no_map, &trace);
        let lacks_answers = columns.column("function").is_some()
            && recognises(columns)
            && columns.column(ANSWERS).is_none()
            && !expects_no_call(columns);
        if !lacks_answers {
            return Ok(record);
        }
        let questions = Path::new(&*record.file);
        let path = questions
            .with_file_name("possible_answer")
            .join(questions.file_name().unwrap_or_default());
        self.current.take_if(|(file, _)| *file != record.file);
        let (_, answers) = self.current.get_or_insert_with(|| (record.file.clone(), load(&path)));
        let id = record.fields.get("id").map(Value::to_string).unwrap_or_default();
        let answer = answers.as_ref().map_err(String::clone).and_then(|answers| {
            answers.get(&id).or_else(|| by_number(answers, &id)).ok_or_else(|| {
                format!(
                    "{} has no answer for {id}; take both files from one release",
                    path.display()
                )
            })
        });
        let answer = answer
            .map_err(|message| Problem::in_field("id", message).at(&record.file, record.line))?;
        record.fields.insert(ANSWERS.into(), answer.clone());
        Ok(record)
    }
}

/// The only answer whose id starts as this one does. The rest of a live id can have a typing error.
fn by_number<'a>(answers: &'a HashMap<String, Value>, id: &str) -> Option<&'a Value> {
    let start = &id[..=id.find('-')?];
    let mut alike = answers.iter().filter(|(other, _)| other.starts_with(start));
    alike.next().filter(|_| alike.next().is_none()).map(|(_, answer)| answer)
}

fn load(path: &Path) -> Answers {
    if !path.is_file() {
        return Err(format!(
            "a BFCL question needs its answers from {}, which does not exist; copy it there \
             (the relevance files have no answers, and cannot be used)",
            path.display()
        ));
    }
    let read = || {
        let mut answers = HashMap::new();
        for record in Records::new(vec![path.to_owned()], &ColumnMap::default())? {
            let Record { file, line, mut fields } = record?;
            let fault = |message| Problem::new(message).at(&file, line);
            let (Some(id), Some(answer)) = (fields.remove("id"), fields.remove(ANSWERS)) else {
                return Err(fault("expected `id` and `ground_truth`; add them"));
            };
            if answers.insert(id.to_string(), answer).is_some() {
                return Err(fault("an earlier answer has this id; keep one of them"));
            }
        }
        Ok(answers)
    };
    read().map_err(|problem| format!("cannot read its answers: {problem}"))
}
