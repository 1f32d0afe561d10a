//! The `tool-calls` kind: one request, the tools on offer, and the calls that answer it.

mod admission;
pub mod corruption;
mod matching;

use datapalate_data::{
    AcceptedCall, Body, Call, Conversation, Message, Problem, Role, Tool, paper_tool_json,
};
use datapalate_render::{Question, Rendered, Renderer};
use serde_json::{Map, Value, json};

use crate::{
    Corruption, Defaults, Error, Evaluation, Guide, ItemScore, Kind, KindInfo, Loss, Operator, Rng,
    Row, Scoring, Test,
};

pub const IRRELEVANCE: &str = "irrelevance";
pub const CATEGORIES: [&str; 5] =
    ["simple", "multiple", "parallel", "parallel_multiple", IRRELEVANCE];

const GUIDE: Guide = Guide {
    goal: "The model is shown a request and some tools, and must answer with the right \
           calls, or with none if no tool fits. An answer counts if its calls match the gold \
           ones in name, arguments and types, in any order. The score is the mean over the \
           categories that the items have. Rows of the pool may be \
           wrong in form or in meaning: you may choose and mend rows and, unless the budget \
           forbids it, write new ones.",
    rows: "A row is a JSON object with `query`, `tools`, `gold_calls` and `category`, and \
           perhaps a unique `id` and `meta`. A tool is `{name, description, parameters}`, \
           where each parameter has `type`, `description` and `required`. A call is `{name, \
           arguments}`, and must name a listed tool. The categories are `simple` (one tool, \
           one call), `multiple` (several tools, one call), `parallel` (several calls of one \
           function), `parallel_multiple` (calls of several) and `irrelevance` (no call).",
};

pub struct ToolCalls;

/// A row of this kind, taken apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolRow {
    /// Empty if there is none.
    pub system: String,
    pub query: String,
    pub tools: Vec<Tool>,
    pub calls: Vec<Call>,
    /// BFCL's lists of accepted values. Without them, `calls` is the only right answer.
    pub accepted: Option<Vec<AcceptedCall>>,
}

impl ToolRow {
    pub fn of(row: &Row) -> Self {
        Self::of_body(&row.body)
    }

    fn of_body(body: &Body) -> Self {
        let Body::Chat { conversation: Conversation { tools, messages }, accepted, .. } = body
        else {
            return Self::default();
        };
        let said = |role| messages.iter().find(|message| message.role == role);
        let text = |role| said(role).map(|message| message.content.clone()).unwrap_or_default();
        Self {
            system: text(Role::System),
            query: text(Role::User),
            tools: tools.clone(),
            calls: said(Role::Assistant).map(|message| message.calls.clone()).unwrap_or_default(),
            accepted: accepted.clone(),
        }
    }

    /// A row in the category that its shape implies.
    pub fn into_row(self, id: Option<String>) -> Row {
        let category = self.category().to_owned();
        let Self { system, query, tools, calls, accepted } = self;
        let mut messages = Vec::new();
        messages.extend((!system.is_empty()).then(|| Message::new(Role::System, system)));
        messages.push(Message::new(Role::User, query));
        messages.push(Message { calls, ..Message::new(Role::Assistant, "") });
        let conversation = Conversation { tools, messages };
        Row {
            id,
            category,
            group: None,
            body: Body::Chat { conversation, accepted, alternatives: Vec::new() },
        }
    }

    pub fn category(&self) -> &'static str {
        match self.calls.as_slice() {
            [] => IRRELEVANCE,
            [_] if self.tools.len() == 1 => "simple",
            [_] => "multiple",
            [first, rest @ ..] if rest.iter().all(|call| call.name == first.name) => "parallel",
            _ => "parallel_multiple",
        }
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// Whether `calls`, in any order, are a right answer.
    pub fn accepts(&self, calls: &[Call]) -> bool {
        matching::accepts(self, calls)
    }
}

fn conversation(row: &Row) -> Result<&Conversation, Error> {
    row.conversation().ok_or_else(|| Error::Input("the row is not a tool-call row".into()))
}

impl Kind for ToolCalls {
    fn info(&self) -> KindInfo {
        KindInfo {
            name: "tool-calls",
            scoring_version: 1,
            guide: GUIDE,
            losses: &[Loss::CrossEntropy],
            test: Test::Calls,
            defaults: Defaults::USUAL,
        }
    }

    fn admit(&self, _: crate::Role, row: &datapalate_data::Row) -> Result<Row, Problem> {
        admission::admit(row)
    }

    fn warning(&self, row: &Row) -> Option<Problem> {
        let shape = ToolRow::of(row).category();
        (!row.category.ends_with(shape)).then(|| {
            let message =
                format!("the row is marked `{}` but has the shape of `{shape}`", row.category);
            Problem::in_field("category", message)
        })
    }

    fn fields(&self, row: &Row) -> Map<String, Value> {
        let ToolRow { system, query, tools, calls, accepted } = ToolRow::of(row);
        let as_bfcl = |AcceptedCall { name, arguments }| {
            let arguments: Map<_, _> =
                arguments.into_iter().map(|(key, all)| (key, json!(all))).collect();
            json!({name: arguments})
        };
        let fields = [
            ("system", (!system.is_empty()).then(|| json!(system))),
            ("query", Some(json!(query))),
            ("tools", Some(tools.iter().map(paper_tool_json).collect())),
            ("gold_calls", Some(json!(calls))),
            ("gold_bfcl", accepted.map(|accepted| accepted.into_iter().map(as_bfcl).collect())),
        ];
        fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }

    fn request(&self, row: &Row) -> String {
        ToolRow::of(row).query
    }

    fn answer(&self, row: &Row) -> String {
        json!(ToolRow::of(row).calls).to_string()
    }

    fn sources(&self, row: &Row) -> Vec<String> {
        ToolRow::of(row).calls.into_iter().map(|call| call.name).collect()
    }

    fn examples(&self, renderer: &Renderer, row: &Row) -> Result<Rendered, Error> {
        Ok(renderer.examples(conversation(row)?)?)
    }

    fn question(&self, renderer: &Renderer, row: &Row, _: &Scoring) -> Result<Question, Error> {
        let parts = ToolRow::of(row);
        if !parts.accepts(&parts.calls) {
            return Err(Error::Input("its accepted values and its tools admit no call".into()));
        }
        Ok(renderer.question(conversation(row)?)?)
    }

    fn evaluate(&self, items: &[Row], mut evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
        let questions = evaluation.questions(self, items)?;
        let replies = evaluation.replies(questions, evaluation.renderer.false_starts())?;
        let scores = items.iter().zip(replies).map(|(item, reply)| {
            // Output that does not parse is wrong, even where the right answer is no call.
            let calls = evaluation.renderer.parse_calls(&reply.text);
            let right = calls.is_ok_and(|calls| ToolRow::of(item).accepts(&calls));
            reply.scored(f64::from(right))
        });
        Ok(scores.collect())
    }
}

impl Corruption for ToolCalls {
    fn operators(&self) -> &'static [Operator] {
        &corruption::OPERATORS
    }

    fn corrupt(&self, operator: &str, row: &Row, donors: &[Row], rng: &mut Rng) -> Option<Row> {
        let changed = corruption::apply(operator, ToolRow::of(row), donors, rng)?;
        // The category follows the new shape, or it would give the fault away.
        Some(changed.into_row(row.id.clone()))
    }

    fn with_one_answer(&self, row: &Row) -> Row {
        ToolRow { accepted: None, ..ToolRow::of(row) }.into_row(row.id.clone())
    }

    fn with_constant_answer(&self, row: &Row) -> Row {
        ToolRow { calls: Vec::new(), accepted: None, ..ToolRow::of(row) }.into_row(row.id.clone())
    }

    fn is_right(&self, row: &Row, truth: &Row) -> bool {
        let (row, truth) = (ToolRow::of(row), ToolRow::of(truth));
        // A mismatched request is one that none of the row's tools serves.
        if row.query == truth.query { truth.accepts(&row.calls) } else { row.calls.is_empty() }
    }
}
