//! One reply of the model, in the form that Terminus-2 asks for.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub analysis: String,
    pub plan: String,
    pub commands: Vec<Command>,
    #[serde(default, deserialize_with = "truth")]
    pub task_complete: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub keystrokes: String,
    /// How many seconds it may need.
    #[serde(default, deserialize_with = "seconds", skip_serializing_if = "Option::is_none")]
    pub duration: Option<f64>,
}

impl Action {
    /// An action that types one line.
    pub fn typing(analysis: &str, plan: &str, line: &str, task_complete: bool) -> Self {
        let commands = vec![Command { keystrokes: format!("{line}\n"), duration: None }];
        Self { analysis: analysis.into(), plan: plan.into(), commands, task_complete }
    }

    /// The first JSON object after any reasoning. Words around it are passed over.
    pub fn parse(reply: &str) -> Result<Self, String> {
        let said = reply.split_once("</think>").map_or(reply, |(_, said)| said);
        let start = said.find('{').ok_or("no JSON object")?;
        let object = serde_json::Deserializer::from_str(&said[start..]).into_iter::<Value>().next();
        let object = object.and_then(Result::ok).ok_or("broken JSON")?;
        Self::deserialize(object).map_err(|cause| cause.to_string())
    }

    pub fn text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

// Terminus forgives these two their types.
fn truth<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    let word = Value::deserialize(from)?.to_string().to_lowercase();
    Ok(["true", "1", "yes"].contains(&word.trim_matches('"')))
}

fn seconds<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    let word = Value::deserialize(from)?.to_string();
    Ok(word.trim_matches('"').parse().ok().filter(|seconds: &f64| seconds.is_finite()))
}
