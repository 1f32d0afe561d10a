//! SQuAD and CoSQA, whose files are neither pairs nor BEIR folders.

use std::collections::BTreeMap;
use std::path::Path;

use datapalate_data::{Problem, Record, Retrieval as Triplet};
use datapalate_records::Error;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::collection::{Options, Pairs};

/// CoSQA's corpus, which lies beside its queries: one object, from each function to its number.
const FUNCTIONS: &str = "code_idx_map.txt";

#[derive(Deserialize)]
struct Squad {
    data: Vec<Article>,
}

#[derive(Deserialize)]
struct Article {
    title: Option<String>,
    paragraphs: Vec<Paragraph>,
}

#[derive(Deserialize)]
struct Paragraph {
    title: Option<String>,
    context: String,
    #[serde(alias = "qas")]
    questions: Vec<Question>,
}

#[derive(Deserialize)]
struct Question {
    question: String,
    #[serde(default)]
    is_impossible: bool,
}

#[derive(Deserialize)]
struct CodeSearch {
    doc: String,
    retrieval_idx: u64,
}

/// Adds the source to `pairs` if it is one of these, and says whether it is.
pub fn read(source: &str, options: &Options, pairs: &mut Pairs) -> Result<bool, Error> {
    // A table's header may be known only to the map, and the pairs' reader reports any fault.
    let first = datapalate_data::records(source).ok().and_then(|mut all| all.next()?.ok());
    let Some(first) = first else { return Ok(false) };
    let has = |key: &str| first.fields.contains_key(key);
    let is_nested = first.fields.get("data").is_some_and(|data| data[0]["paragraphs"].is_array());
    if is_nested || (has("context") && (has("questions") || has("qas"))) {
        for record in datapalate_data::records(source)? {
            squad(&record?, is_nested, options, pairs)?;
        }
    } else if has("doc") && has("retrieval_idx") {
        cosqa(source, &Path::new(&*first.file).with_file_name(FUNCTIONS), options, pairs)?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// A question's positive is its paragraph, and its group is its article.
fn squad(
    record: &Record,
    is_nested: bool,
    options: &Options,
    pairs: &mut Pairs,
) -> Result<(), Problem> {
    let articles = match is_nested {
        true => parsed::<Squad>(record, "SQuAD")?.data,
        false => vec![Article { title: None, paragraphs: vec![parsed(record, "SQuAD")?] }],
    };
    for Article { title, paragraphs } in articles {
        for Paragraph { title: paragraph_title, context, questions } in paragraphs {
            let group = options.group_of(&record.fields).or(paragraph_title).or(title.clone());
            for asked in questions.iter().filter(|question| !question.is_impossible) {
                pairs.add(&pair(record, &asked.question, &context)?, group.clone(), None);
                pairs.collection.count("SQuAD");
            }
        }
    }
    Ok(())
}

fn cosqa(source: &str, corpus: &Path, options: &Options, pairs: &mut Pairs) -> Result<(), Problem> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        let fault = format!("{cause}; CoSQA's queries need its functions in this file");
        Problem::in_file(&corpus.display().to_string(), fault)
    };
    let content = std::fs::read_to_string(corpus).map_err(|cause| unreadable(&cause))?;
    let numbers: BTreeMap<String, u64> =
        serde_json::from_str(content.trim_start_matches('\u{feff}'))
            .map_err(|cause| unreadable(&cause))?;
    let functions: BTreeMap<u64, String> = numbers.into_iter().map(|(code, n)| (n, code)).collect();
    for code in functions.values().filter(|code| !code.trim().is_empty()) {
        pairs.document(code);
    }
    pairs.collection.has_corpus = true;

    for record in datapalate_data::records(source)? {
        let record = record?;
        let CodeSearch { doc, retrieval_idx } = parsed(&record, "CoSQA")?;
        let code = functions.get(&retrieval_idx).ok_or_else(|| {
            let fault = format!("{FUNCTIONS} has no such function; use the files of one release");
            Problem::in_field("retrieval_idx", fault).at(&record.file, record.line)
        })?;
        pairs.add(&pair(&record, &doc, code)?, options.group_of(&record.fields), None);
        pairs.collection.count("CoSQA");
    }
    Ok(())
}

fn parsed<T: DeserializeOwned>(record: &Record, layout: &str) -> Result<T, Problem> {
    T::deserialize(&record.fields).map_err(|cause| {
        let fault = format!("{cause}; correct it to {layout}'s layout, or remove the row");
        Problem::new(fault).at(&record.file, record.line)
    })
}

fn pair(record: &Record, query: &str, positive: &str) -> Result<Triplet, Problem> {
    if query.trim().is_empty() || positive.trim().is_empty() {
        let fault = "a question or its answering text is empty; fill it in, or remove it";
        return Err(Problem::new(fault).at(&record.file, record.line));
    }
    let (query, positive) = (query.to_owned(), positive.to_owned());
    Ok(Triplet { query, positive, other_positives: Vec::new(), negatives: Vec::new() })
}
