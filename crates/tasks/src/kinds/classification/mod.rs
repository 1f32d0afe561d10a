//! The `classification` kind: a model with a head learns the class of a text, or of a pair of texts.

mod confusion;
mod review;

use std::collections::BTreeMap;

use datapalate_data::{Body, Labelled, Problem};
use datapalate_render::{Question, Rendered, Renderer};
use serde_json::{Map, Value};

use self::confusion::Confusions;
use super::{saved_group, wrong_body};
use crate::classes::{Index, key};
use crate::{
    Corrupter, Corruption, Defaults, Error, Evaluation, Guide, ItemScore, Kind, KindInfo, Loss,
    Metric, Operator, Role, Row, Rules, Scoring, TaskFiles, Test, UNCATEGORISED,
};

pub(crate) const CONFUSED_LABEL: &str = "confused_label";
pub(crate) const SCATTERED_LABEL: &str = "scattered_label";

const GUIDE: Guide = Guide {
    goal: "A model is fine-tuned on your rows to name the class of a text. It then classifies new \
        texts. Under `accuracy` the score is the share that it gets right, and under \
        `balanced-accuracy` the mean of that share over the classes.",
    rows: "A row of the pool or of a dataset is:\n\n    \
        {\"text\": \"…\", \"label\": \"…\"}\n\n\
        - Where the task is about pairs, a row also has `text_pair`.\n\
        - `label` is the name of one class. Letter case and spacing make no difference.\n\
        - A class that your dataset lacks is never predicted, so its items count as wrong.\n\
        - `category` repeats the label, and is not read.\n\
        - You may choose and relabel rows and, unless the budget forbids it, write new ones.",
};

pub struct Classification;

fn labelled(row: &Row) -> Option<&Labelled> {
    match &row.body {
        Body::Labelled(labelled) => Some(labelled),
        _ => None,
    }
}

/// A row of a pool or a dataset, with another label.
pub fn with_label(row: &Row, label: &str) -> Row {
    let mut row = Row { category: label.to_owned(), ..row.clone() };
    if let Body::Labelled(labelled) = &mut row.body {
        label.clone_into(&mut labelled.label);
    }
    row
}

pub fn is_pair(row: &Row) -> bool {
    labelled(row).is_some_and(|labelled| labelled.text_pair.is_some())
}

impl Kind for Classification {
    fn info(&self) -> KindInfo {
        KindInfo {
            name: "classification",
            scoring_version: 1,
            guide: GUIDE,
            losses: &[Loss::Classification],
            test: Test::Classes,
            defaults: Defaults {
                max_tokens: 512,
                min_steps: Some(120),
                batch: 32,
                full_rate: 1e-4,
                lora_rate: 3e-4,
                ..Defaults::USUAL
            },
        }
    }

    /// A row's category is its label, and never a column, which could hold the true one.
    fn admit(&self, role: Role, read: &datapalate_data::Row) -> Result<Row, Problem> {
        let Body::Labelled(Labelled { label, .. }) = &read.body else {
            return Err(wrong_body("a text with its label", read));
        };
        // A stored item keeps the category that its metric gave it.
        let is_by_class = role != Role::Item || read.category.as_ref() == Some(label);
        let category = if is_by_class { label } else { UNCATEGORISED }.to_owned();
        Ok(Row { id: read.id.clone(), category, group: saved_group(read), body: read.body.clone() })
    }

    fn categorise(&self, item: &mut Row, scoring: &Scoring) {
        let class = item.class().filter(|_| scoring.metric == Some(Metric::BalancedAccuracy));
        item.category = class.unwrap_or(UNCATEGORISED).to_owned();
    }

    /// A model that has learnt from single texts is lost on pairs, and the other way round.
    fn rules<'a>(&self, files: &'a TaskFiles) -> Option<Rules<'a>> {
        let pairs = files.target.iter().filter(|item| is_pair(item)).count();
        Some(Box::new(move |row| {
            let fault = match is_pair(row) {
                true if pairs == 0 && !files.target.is_empty() => {
                    "the row has two texts, but the task's items have one; switch the second \
                     off with --map text_pair="
                }
                false if pairs > 0 && pairs == files.target.len() => {
                    "the row has one text, but the task's items have two; fill it in, or name \
                     its column with --map text_pair=COLUMN"
                }
                _ => return Ok(()),
            };
            Err(Problem::in_field("text_pair", fault))
        }))
    }

    fn review(
        &self,
        labels: &BTreeMap<String, usize>,
        files: Option<&TaskFiles>,
    ) -> Result<Vec<String>, String> {
        review::review(labels, files)
    }

    fn fields(&self, row: &Row) -> Map<String, Value> {
        let Some(Labelled { text, text_pair, label }) = labelled(row) else { return Map::new() };
        let fields =
            [("text", Some(text)), ("text_pair", text_pair.as_ref()), ("label", Some(label))];
        fields
            .into_iter()
            .filter_map(|(key, text)| Some((key.into(), text?.as_str().into())))
            .collect()
    }

    fn request(&self, row: &Row) -> String {
        let texts = labelled(row).map(|row| [Some(&row.text), row.text_pair.as_ref()]);
        Vec::from_iter(texts.into_iter().flatten().flatten().map(String::as_str)).join("\n")
    }

    fn answer(&self, row: &Row) -> String {
        row.class().unwrap_or_default().to_owned()
    }

    /// Pairs are often written several to one first text.
    fn sources(&self, row: &Row) -> Vec<String> {
        Vec::from_iter(labelled(row).filter(|_| is_pair(row)).map(|pair| pair.text.clone()))
    }

    fn examples(&self, renderer: &Renderer, row: &Row) -> Result<Rendered, Error> {
        let Labelled { text, text_pair, .. } =
            labelled(row).ok_or_else(|| Error::Input("the row has no text and label".into()))?;
        Ok(match text_pair {
            Some(second) => renderer.sentence_pair(text, second)?,
            None => renderer.sentence(text)?,
        })
    }

    fn question(&self, renderer: &Renderer, row: &Row, _: &Scoring) -> Result<Question, Error> {
        let examples = self.examples(renderer, row)?.examples.into_iter();
        Ok(Question { prompt: examples.flat_map(|text| text.tokens).collect(), answer: Vec::new() })
    }

    fn evaluate(&self, items: &[Row], evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
        let classes = evaluation.model.classes().to_vec();
        if classes.is_empty() {
            return Ok(vec![guess(evaluation.classes.len()); items.len()]);
        }
        let questions = evaluation.questions(self, items)?;
        let texts = Vec::from_iter(questions.into_iter().map(|question| question.prompt));
        let (found, index) =
            (evaluation.model.classify(&texts, evaluation.progress)?, Index::of(&classes));
        let score = |(item, log_probs): (&Row, Vec<f32>)| {
            let label = self.answer(item);
            let unknown = || Error::Input(format!("the model has no class `{label}`"));
            let gold = index.place(&label).ok_or_else(unknown)?;
            // Of equals the first wins, as in PyTorch.
            let places = (0..classes.len()).rev();
            let best = places.max_by(|a, b| log_probs[*a].total_cmp(&log_probs[*b])).unwrap_or(0);
            Ok(ItemScore {
                score: if best == gold { 100.0 } else { 0.0 },
                soft: log_probs[gold].into(),
                output: classes[best].clone(),
                is_cut_off: false,
            })
        };
        items.iter().zip(found).map(score).collect()
    }
}

/// The untrained model has no head, so it is given what guessing evenly would earn.
fn guess(classes: usize) -> ItemScore {
    let chance = 1.0 / classes as f64;
    ItemScore { score: 100.0 * chance, soft: chance.ln(), output: String::new(), is_cut_off: false }
}

impl Corruption for Classification {
    fn operators(&self) -> &'static [Operator] {
        &[
            Operator { name: CONFUSED_LABEL, of_form: false, weight: 2.0 },
            Operator { name: SCATTERED_LABEL, of_form: false, weight: 1.0 },
        ]
    }

    fn corrupter<'a>(&'a self, donors: &'a [Row]) -> Corrupter<'a> {
        let confusions = Confusions::among(
            donors.iter().filter_map(|row| Some((row.class()?, self.request(row)))),
        );
        Box::new(move |operator, row, rng| {
            let wrong = match operator {
                CONFUSED_LABEL => confusions.likest(row.class()?),
                _ => confusions.any_but(row.class()?, rng),
            };
            Some(with_label(row, wrong?))
        })
    }

    fn is_right(&self, row: &Row, truth: &Row) -> bool {
        self.request(row) == self.request(truth) && row.class().map(key) == truth.class().map(key)
    }
}
