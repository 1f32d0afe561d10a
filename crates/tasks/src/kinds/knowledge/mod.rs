//! The `knowledge` kind: questions on passages, through which a model is to learn their facts.

mod admission;
mod prompts;
mod scoring;
mod source;

use datapalate_data::{Body, Choice, Passage, Problem};
use datapalate_render::{Example, Question, Rendered, Renderer};
use rand::seq::IndexedRandom;
use serde_json::{Map, Value, json};

use super::saved_group;
use crate::{
    Corruption, Defaults, Draws, Error, Evaluation, Guide, ItemScore, Kind, KindInfo, Loss,
    Operator, Reference, Rng, Role, Row, Rules, Scoring, TaskFiles, Test, UNCATEGORISED, sha256,
};

pub use self::admission::{folded, question_fault};
pub use self::source::{Source, sentences};

/// The category of those rows of the oracle that are the worst reference. The rest are the expert's.
pub const HARMFUL: &str = "harmful";

/// The sentences that answer for a passage that is only chosen. With all of them, a random dataset
/// would cost several times as much as a written one.
const LEAD_SENTENCES: usize = 2;

const GOAL: &str = "\
Teach the model the facts of some passages, so that it can answer questions on them without seeing \
them. `sources.jsonl`, if there is one, holds the passages that the scored questions draw on; \
otherwise they may draw on any of the pool. You never see those questions. They are multiple choice: \
the model is shown the question alone, and picks the option to which it gives the highest mean token \
log-probability as its reply. Options may be whole sentences. Where the task has hidden items, they \
test what the model knew before; that score is reported beside yours, and is no part of it.

With the `distillation` loss (forward KL), the untrained model reads `Context: …` and on a new line \
`Question: …`, up to 2,048 tokens whatever the recipe's limit; the model in \
training reads the question alone. The second learns the first's distribution over the next token \
at each place in the continuation. The continuation itself is not a target: it only chooses the places. \
So a row teaches only what the untrained model can read off the context. With the `cross-entropy` \
loss, the continuation is the target, and the context is not read.";

const ROWS: &str = "\
A row of the pool is a passage, with an `id`, its `text`, and perhaps a `title`. Passages are not \
trained on: you write the dataset's rows, as JSON Lines with these fields.

- `context_qid`: the `id` of a passage of the pool.
- `context`: that passage's `text`, unedited.
- `question`: 4 to 80 words that end in `?`. No two rows may ask the same of one passage, whatever \
their case and spacing.
- `teacher_continuation`: the reply, of 1 to 4,000 characters. No more than 128 tokens are \
used, so a longer one is refused unless the recipe cuts long rows.
- `id`: optional, and unique.";

pub struct Knowledge;

fn lesson(row: &Row) -> Result<&datapalate_data::Knowledge, Error> {
    match &row.body {
        Body::Knowledge(lesson) => Ok(lesson),
        body => Err(Error::Input(format!(
            "{} cannot be trained on; write rows with `context_qid`, `context`, `question` and \
             `teacher_continuation`",
            body.describe()
        ))),
    }
}

impl Kind for Knowledge {
    fn info(&self) -> KindInfo {
        KindInfo {
            name: "knowledge",
            scoring_version: 1,
            guide: Guide { goal: GOAL, rows: ROWS },
            losses: &[Loss::Distillation, Loss::CrossEntropy],
            test: Test::Options,
            // A small model does not learn a fact from seeing it once.
            defaults: Defaults { epochs: 4, ..Defaults::USUAL },
        }
    }

    fn admit(&self, role: Role, read: &datapalate_data::Row) -> Result<Row, Problem> {
        let body = match role {
            Role::Dataset => admission::lesson(read),
            Role::Item => admission::probe(read),
            _ => admission::passage(read),
        }?;
        let category = read.category.as_deref().unwrap_or(UNCATEGORISED).to_owned();
        let id = match (&read.id, &body) {
            (Some(id), _) => Some(id.trim().to_owned()),
            // Rows name their passage, so each needs an id.
            (None, Body::Text(Passage { title, text })) => {
                Some(format!("passage-{:.12}", sha256(json!([title, text]).to_string())))
            }
            (None, _) => None,
        };
        Ok(Row { id, category, group: saved_group(read), body })
    }

    fn rules<'a>(&self, files: &'a TaskFiles) -> Option<Rules<'a>> {
        Some(admission::rules(files))
    }

    fn as_chosen(&self, row: &Row) -> Row {
        Source::of(row).map_or_else(|| row.clone(), |passage| passage.generic(LEAD_SENTENCES))
    }

    fn reference(&self, reference: Reference, draws: Draws, seed: u64) -> Option<Vec<Row>> {
        let oracle = |is_harmful: bool| {
            let rows =
                draws.rows.oracle.iter().filter(|row| (row.category == HARMFUL) == is_harmful);
            rows.take(draws.size).cloned().collect()
        };
        Some(match reference {
            Reference::Random => draws.random(seed).iter().map(|row| self.as_chosen(row)).collect(),
            Reference::Expert => oracle(false),
            Reference::Worst => oracle(true),
            Reference::Planted(_) => Vec::new(),
        })
    }

    fn fields(&self, row: &Row) -> Map<String, Value> {
        let fields = match &row.body {
            Body::Knowledge(lesson) => vec![
                ("context_qid", json!(lesson.context_id)),
                ("context", json!(lesson.context)),
                ("question", json!(lesson.question)),
                ("teacher_continuation", json!(lesson.continuation)),
            ],
            Body::Text(Passage { title, text }) if title.is_empty() => vec![("text", json!(text))],
            Body::Text(Passage { title, text }) => {
                vec![("title", json!(title)), ("text", json!(text))]
            }
            Body::Choice(Choice { question, options, answer, .. }) => vec![
                ("question", json!(question)),
                ("options", json!(options)),
                ("answer_index", json!(answer)),
            ],
            _ => Vec::new(),
        };
        fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }

    fn request(&self, row: &Row) -> String {
        match &row.body {
            Body::Knowledge(lesson) => lesson.question.clone(),
            Body::Choice(choice) => choice.question.clone(),
            Body::Text(passage) => passage.text.clone(),
            _ => String::new(),
        }
    }

    fn answer(&self, row: &Row) -> String {
        match &row.body {
            Body::Knowledge(lesson) => lesson.continuation.clone(),
            Body::Choice(choice) => choice.options[choice.answer].clone(),
            _ => String::new(),
        }
    }

    /// A passage of the pool, whose length or loss an agent may ask for, is its plain text.
    fn examples(&self, renderer: &Renderer, row: &Row) -> Result<Rendered, Error> {
        match &row.body {
            Body::Text(passage) => Ok(renderer.sentence(&passage.text)?),
            _ => prompts::student(renderer, lesson(row)?),
        }
    }

    fn overflow(
        &self,
        renderer: &Renderer,
        row: &Row,
        loss: Loss,
    ) -> Result<Option<Problem>, Error> {
        lesson(row).map_or(Ok(None), |lesson| prompts::overflow(renderer, lesson, loss))
    }

    fn shortened(&self, renderer: &Renderer, mut row: Row) -> Result<Row, Error> {
        if let Body::Knowledge(lesson) = &mut row.body {
            prompts::shorten(renderer, lesson)?;
        }
        Ok(row)
    }

    fn teacher(&self, renderer: &Renderer, row: &Row) -> Result<Example, Error> {
        prompts::teacher(renderer, lesson(row)?)
    }

    fn question(&self, renderer: &Renderer, row: &Row, _: &Scoring) -> Result<Question, Error> {
        let choice = scoring::choice(row)?;
        let mut all = scoring::options(renderer, choice)?;
        Ok(Question { answer: all.options.swap_remove(choice.answer), prompt: all.prompt })
    }

    fn evaluate(&self, items: &[Row], evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
        scoring::evaluate(items, evaluation)
    }
}

impl Corruption for Knowledge {
    fn operators(&self) -> &'static [Operator] {
        &[Operator { name: "mismatched_passage", of_form: false, weight: 1.0 }]
    }

    /// The row's question, with the context and the reply of another passage.
    fn corrupt(&self, _: &str, row: &Row, donors: &[Row], rng: &mut Rng) -> Option<Row> {
        let original = lesson(row).ok()?;
        let borrowed = donors.sample(rng, 20).find_map(|donor| {
            let other = lesson(&self.as_chosen(donor)).ok()?.clone();
            (other.context_id != original.context_id).then_some(other)
        })?;
        let body = datapalate_data::Knowledge { question: original.question.clone(), ..borrowed };
        Some(Row { body: Body::Knowledge(body), ..row.clone() })
    }
}
