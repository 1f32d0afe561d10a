//! What a row claims, where a request has only one right answer.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::requests::system;
use crate::{Kind, Row, Test, normalised, words};

/// A longer answer can be put in many ways.
const SHORT_ANSWER: usize = 5;

/// Two rows contradict each other if they have the same request and different answers.
pub struct Claim {
    pub request: u64,
    pub answer: u64,
}

impl Claim {
    pub fn of(kind: &dyn Kind, row: &Row) -> Option<Self> {
        let answer = kind.answer(row);
        let answer = match kind.info().test {
            Test::Classes => crate::classes::key(&answer),
            Test::Metric if words(&answer).count() <= SHORT_ANSWER => normalised(&answer),
            Test::Calls => {
                let calls = crate::kinds::tool_calls::ToolRow::of(row).calls.into_iter();
                let mut calls = Vec::from_iter(calls.map(|mut call| {
                    call.arguments.sort_keys();
                    serde_json::json!(call).to_string()
                }));
                calls.sort();
                calls.concat()
            }
            _ => return None,
        };
        let (tools, earlier) =
            row.conversation().map(|it| (&it.tools, it.messages.split_last())).unzip();
        let tools = Vec::from_iter(tools.into_iter().flatten().map(|tool| &tool.name));
        let earlier = earlier.flatten().into_iter().flat_map(|(_, earlier)| earlier);
        let earlier = Vec::from_iter(earlier.map(|turn| normalised(&turn.content)));
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let request = (system(row), tools, earlier, normalised(&kind.request(row)));
        Some(Self { request: hasher.hash_one(request), answer: hasher.hash_one(answer) })
    }
}
