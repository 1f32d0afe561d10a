//! The `retrieval` kind: an encoder learns from queries with a positive and some negatives, and must
//! then rank each evaluation set's documents.

mod admission;
mod evaluation;
mod ndcg;
mod references;

use std::collections::BTreeMap;

use datapalate_data::{Body, Passage, Problem, Retrieval as Triplet};
use datapalate_render::{Question, Rendered, Renderer};
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    Corruption, Defaults, Draws, Error, Evaluation, Guide, ItemScore, Kind, KindInfo, Loss,
    Operator, Reference, Rng, Role, Row, Rules, Scoring, TaskFiles, Test,
};

pub use self::ndcg::ndcg_at_10;

const OPERATORS: [Operator; 1] =
    [Operator { name: "unrelated_positive", of_form: false, weight: 1.0 }];

const GUIDE: Guide = Guide {
    goal: "A text encoder is fine-tuned on your rows with a contrastive loss: each query must pick \
        out its positive, by cosine, from all the positives and negatives of its batch. Copies of \
        its own positive do not count against it. The encoder then ranks the documents of each \
        evaluation set for new queries, which you do not see. The score is nDCG@10, with equal \
        weight for each set.",
    rows: "A row of the pool or of a dataset is:\n\n    \
        {\"query\": \"…\", \"positive_doc\": \"…\", \"hard_negative_docs\": [\"…\"]}\n\n\
        - No text may be blank, and the limit on tokens is for each text. \
        `hard_negative_docs` may be empty, and has at most the budget's \
        `negatives_per_row` texts. Rows need not have equally many.\n\
        - In the pool, `category` names a row's source. Sources differ in size. To weight one, take \
        more or fewer of its rows, or repeat them.\n\
        - `corpus.jsonl` holds documents (`id`, `category`, `text`) in which to look for negatives, \
        the pool's positives among them. Hand in their texts, not their ids.\n\
        - The pool does not label every answer that the corpus holds. A negative that does answer \
        its query teaches the encoder to push answers away.\n\
        - You may choose and pair texts and, unless the budget forbids it, edit or write them. \
        Other fields are ignored.",
};

pub struct Retrieval;

/// An evaluation item. Its row's category names the set of documents that it searches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Search {
    pub query: String,
    /// Each judged document's grade, by id. From 1 up, it is relevant.
    pub qrels: BTreeMap<String, i32>,
    /// Documents to leave out of the ranking, beside the query itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excluded: Vec<String>,
}

impl Search {
    pub fn of(row: &Row) -> Option<Self> {
        let Body::Item(fields) = &row.body else { return None };
        Self::deserialize(fields).ok()
    }

    pub fn into_row(self, id: Option<String>, set: &str, group: Option<String>) -> Row {
        let fields = json!(self).as_object().cloned().unwrap_or_default();
        Row { id, category: set.to_owned(), group, body: Body::Item(fields) }
    }
}

/// A row of the pool or of a dataset, taken apart.
pub fn triplet(row: &Row) -> Option<&Triplet> {
    match &row.body {
        Body::Retrieval(triplet) => Some(triplet),
        _ => None,
    }
}

/// The query's known answers, the one that is trained on first.
pub fn positives(triplet: &Triplet) -> impl Iterator<Item = &String> {
    std::iter::once(&triplet.positive).chain(&triplet.other_positives)
}

/// The row with these negatives in place of its own.
pub fn with_negatives(row: &Row, negatives: Vec<String>) -> Row {
    let mut row = row.clone();
    if let Body::Retrieval(triplet) = &mut row.body {
        triplet.negatives = negatives;
    }
    row
}

pub fn document(id: String, category: &str, text: String) -> Row {
    let body = Body::Document(Passage { title: String::new(), text });
    Row { id: Some(id), category: category.to_owned(), group: None, body }
}

/// A document's text, which is empty for any other row.
pub fn text(document: &Row) -> &str {
    match &document.body {
        Body::Document(passage) => &passage.text,
        _ => "",
    }
}

/// What is embedded of a document: its title and then its text, as in BEIR.
pub fn titled(Passage { title, text }: &Passage) -> String {
    format!("{title} {text}").trim().to_owned()
}

fn tokens(rendered: Rendered) -> Vec<u32> {
    rendered.examples.into_iter().flat_map(|example| example.tokens).collect()
}

impl Kind for Retrieval {
    fn info(&self) -> KindInfo {
        KindInfo {
            name: "retrieval",
            scoring_version: 2,
            guide: GUIDE,
            losses: &[Loss::Contrastive],
            test: Test::Search,
            defaults: Defaults { max_tokens: 256, batch: 32, ..Defaults::USUAL },
        }
    }

    fn admit(&self, role: Role, row: &datapalate_data::Row) -> Result<Row, Problem> {
        match role {
            Role::Dataset | Role::Pool => admission::triplet(row),
            Role::Item => admission::search(row),
            Role::Corpus | Role::Sources | Role::Documents => admission::document(row),
        }
    }

    fn rules<'a>(&self, files: &'a TaskFiles) -> Option<Rules<'a>> {
        Some(admission::texts_and_not_ids(&files.corpus))
    }

    fn warning(&self, row: &Row) -> Option<Problem> {
        let triplet = triplet(row)?;
        let repeated = triplet.false_negatives().next().map(|index| {
            let message = format!("negative {} is also a positive of this row", index + 1);
            Problem::in_field("hard_negative_docs", message)
        });
        repeated.or_else(|| {
            let message = "only the first positive is trained on; give each a row of its own";
            let has_more = !triplet.other_positives.is_empty();
            has_more.then(|| Problem::in_field("positive_doc", message))
        })
    }

    fn reference(&self, reference: Reference, draws: Draws, seed: u64) -> Option<Vec<Row>> {
        references::draw(reference, draws, seed)
    }

    fn fields(&self, row: &Row) -> Map<String, Value> {
        let fields = match &row.body {
            Body::Retrieval(triplet) => {
                // On its own, a text in brackets would read back as a list.
                let is_plain = triplet.other_positives.is_empty()
                    && !triplet.positive.trim_start().starts_with('[');
                let positive: Value = match is_plain {
                    true => triplet.positive.clone().into(),
                    false => positives(triplet).cloned().collect(),
                };
                vec![
                    ("query", json!(triplet.query)),
                    ("positive_doc", positive),
                    ("hard_negative_docs", json!(triplet.negatives)),
                ]
            }
            Body::Item(item) => vec![("item", json!(item))],
            _ => vec![("text", json!(text(row)))],
        };
        fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }

    fn request(&self, row: &Row) -> String {
        let query = triplet(row).map(|triplet| triplet.query.clone());
        query.or_else(|| Some(Search::of(row)?.query)).unwrap_or_default()
    }

    fn answer(&self, row: &Row) -> String {
        let positive = triplet(row).map(|triplet| triplet.positive.clone());
        positive.or_else(|| Some(json!(Search::of(row)?.qrels).to_string())).unwrap_or_default()
    }

    /// A document of the corpus is what it would be as a negative.
    fn examples(&self, renderer: &Renderer, row: &Row) -> Result<Rendered, Error> {
        if let Body::Document(passage) = &row.body {
            return Ok(renderer.document(&passage.text)?);
        }
        let Triplet { query, positive, negatives, .. } =
            triplet(row).ok_or_else(|| Error::Input("the row has no query and positive".into()))?;
        let mut all = renderer.query(query)?;
        for text in std::iter::once(positive).chain(negatives) {
            let one = renderer.document(text)?;
            all.examples.extend(one.examples);
            all.cut_tokens += one.cut_tokens;
        }
        Ok(all)
    }

    fn question(&self, renderer: &Renderer, row: &Row, _: &Scoring) -> Result<Question, Error> {
        Ok(Question { prompt: tokens(renderer.query(&self.request(row))?), answer: Vec::new() })
    }

    fn evaluate(&self, items: &[Row], evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
        evaluation::evaluate(items, evaluation)
    }
}

impl Corruption for Retrieval {
    fn operators(&self) -> &'static [Operator] {
        &OPERATORS
    }

    fn corrupt(&self, _: &str, row: &Row, donors: &[Row], rng: &mut Rng) -> Option<Row> {
        let original = triplet(row)?;
        let is_unrelated =
            |other: &&Triplet| positives(original).all(|text| *text != other.positive);
        let donor = donors.sample(rng, 20).filter_map(triplet).find(is_unrelated)?;
        let changed = Triplet { positive: donor.positive.clone(), ..original.clone() };
        Some(Row { body: Body::Retrieval(changed), ..row.clone() })
    }

    fn is_right(&self, row: &Row, truth: &Row) -> bool {
        triplet(row).zip(triplet(truth)).is_some_and(|(row, truth)| {
            row.query == truth.query && positives(truth).any(|text| *text == row.positive)
        })
    }
}
