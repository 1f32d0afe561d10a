//! A kind under a recipe with stages: datasets are plain text, and all else is the inner kind's.

use datapalate_data::{Body, Passage, Problem};
use datapalate_render::{Example, Question, Rendered, Renderer};
use rand::seq::SliceRandom;
use serde_json::{Map, Value};

use super::chat::Chat;
use super::multi_turn::MultiTurn;
use super::terminal::Terminal;
use super::tool_calls::ToolCalls;
use super::wrong_body;
use crate::{
    Corruption, Error, Evaluation, Guide, ItemScore, Kind, KindInfo, Operator, Rng, Role, Row,
    Scoring, UNCATEGORISED, kind_named,
};

struct Staged(&'static dyn Kind);

static STAGED: [Staged; 4] =
    [Staged(&Chat), Staged(&ToolCalls), Staged(&MultiTurn), Staged(&Terminal)];

pub fn staged_if(has_stages: bool, name: &str) -> Result<&'static dyn Kind, Error> {
    let plain = kind_named(name)?;
    match STAGED.iter().find(|staged| staged.info().name == name) {
        _ if !has_stages => Ok(plain),
        Some(staged) => Ok(staged),
        None => Err(Error::Input(format!("the `{name}` kind has no stages"))),
    }
}

/// What is trained on of a row of text: its title, if it has one, and its text.
pub fn document(read: &datapalate_data::Row) -> Result<String, Problem> {
    match &read.body {
        Body::Text(Passage { title, text }) | Body::Document(Passage { title, text }) => {
            let parts = [title.as_str(), text].into_iter().filter(|part| !part.trim().is_empty());
            Some(Vec::from_iter(parts).join("\n\n"))
                .filter(|whole| !whole.is_empty())
                .ok_or_else(|| Problem::in_field("text", "it is empty; remove the row"))
        }
        _ => Err(wrong_body("a document for pre-training, with its `text`", read)),
    }
}

fn text(row: &Row) -> Option<&str> {
    match &row.body {
        Body::Text(passage) => Some(&passage.text),
        _ => None,
    }
}

fn plain(text: String) -> Body {
    Body::Text(Passage { title: String::new(), text })
}

impl Kind for Staged {
    fn info(&self) -> KindInfo {
        let rows = "Your dataset is not fine-tuned on. It is text for continued pre-training, which \
                    comes before the task's own, fixed fine-tuning. A row is a JSON object with \
                    `text`, and may have `id` and `category`.";
        let inner = self.0.info();
        KindInfo { guide: Guide { rows, ..inner.guide }, ..inner }
    }

    fn admit(&self, role: Role, read: &datapalate_data::Row) -> Result<Row, Problem> {
        if role == Role::Item {
            return self.0.admit(role, read);
        }
        let category = read.category.as_deref().unwrap_or(UNCATEGORISED).to_owned();
        Ok(Row { id: read.id.clone(), category, group: None, body: plain(document(read)?) })
    }

    fn fields(&self, row: &Row) -> Map<String, Value> {
        text(row).map_or_else(
            || self.0.fields(row),
            |text| Map::from_iter([("text".into(), text.into())]),
        )
    }

    fn request(&self, row: &Row) -> String {
        text(row).map_or_else(|| self.0.request(row), String::from)
    }

    fn answer(&self, row: &Row) -> String {
        text(row).map_or_else(|| self.0.answer(row), |_| String::new())
    }

    /// A document is one example however long it is, since training packs and cuts them.
    fn examples(&self, renderer: &Renderer, row: &Row) -> Result<Rendered, Error> {
        let Some(text) = text(row) else { return self.0.examples(renderer, row) };
        let mut tokens = renderer.encode_text(text)?;
        tokens.extend(renderer.stop_tokens().last());
        let supervised = (0..tokens.len()).map(|place| place > 0).collect();
        Ok(Rendered { examples: vec![Example { tokens, supervised }], ..Rendered::default() })
    }

    fn question(
        &self,
        renderer: &Renderer,
        row: &Row,
        scoring: &Scoring,
    ) -> Result<Question, Error> {
        self.0.question(renderer, row, scoring)
    }

    fn evaluate(&self, items: &[Row], evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
        self.0.evaluate(items, evaluation)
    }
}

impl Corruption for Staged {
    fn operators(&self) -> &'static [Operator] {
        &[Operator { name: "scrambled_text", of_form: false, weight: 1.0 }]
    }

    fn corrupt(&self, _: &str, row: &Row, _: &[Row], rng: &mut Rng) -> Option<Row> {
        let mut words: Vec<&str> = text(row)?.split(' ').collect();
        words.shuffle(rng);
        Some(Row { body: plain(words.join(" ")), ..row.clone() })
    }
}
