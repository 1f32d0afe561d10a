//! The items of a task that an outside evaluator scores.

use std::collections::HashSet;

use datapalate_data::{Conversation, Message, Problem, Record, Role};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Row, UNCATEGORISED};

/// An item that only the evaluator can score.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case {
    pub id: String,
    pub category: Option<String>,
    /// Cases of one group count as one draw in an interval.
    pub group: Option<String>,
    /// What it asks, for finding leaks.
    pub request: Option<String>,
}

impl Case {
    pub fn into_row(self) -> Row {
        let request = self.request.unwrap_or_else(|| self.id.clone());
        let messages = vec![Message::new(Role::User, request), Message::new(Role::Assistant, "")];
        Row {
            id: Some(self.id),
            category: self.category.unwrap_or_else(|| UNCATEGORISED.into()),
            group: self.group,
            body: Conversation { tools: Vec::new(), messages }.into(),
        }
    }

    pub fn of(row: &Row) -> Self {
        let first = row.conversation().and_then(|conversation| conversation.messages.first());
        Self {
            id: row.id.clone().unwrap_or_default(),
            category: Some(row.category.clone()),
            group: row.group.clone(),
            request: first.map(|message| message.content.clone()),
        }
    }

    pub fn read_all(path: &str) -> Result<Vec<Row>, Problem> {
        let (mut rows, mut ids) = (Vec::new(), HashSet::new());
        for record in datapalate_data::records(path)? {
            let Record { file, line, fields } = record?;
            let refuse = |fault: String| Problem::new(fault).at(&file, line);
            let as_text = |(key, value): (String, Value)| {
                let text =
                    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into());
                (!value.is_null() && !text.is_empty())
                    .then(|| (key.trim().to_lowercase(), text.into()))
            };
            let fields: Map<_, _> = fields.into_iter().filter_map(as_text).collect();
            let case: Self = serde_json::from_value(fields.into())
                .map_err(|error| refuse(format!("not a case: {error}")))?;
            if !ids.insert(case.id.clone()) {
                return Err(refuse(format!(
                    "an earlier case has the id `{}` too; remove one",
                    case.id
                )));
            }
            rows.push(case.into_row());
        }
        if rows.is_empty() {
            return Err(Problem::in_file(path, "it holds no case; add some, each with an `id`"));
        }
        Ok(rows)
    }
}
