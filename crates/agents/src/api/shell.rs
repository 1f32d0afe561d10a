//! The one tool that only our own loop needs: other agents bring their own shell.

use std::path::Path;
use std::time::Duration;

use datapalate_arena::Tools;
use datapalate_records::Error;
use datapalate_sandbox::Sandbox;
use genai::chat::Tool;
use serde::Deserialize;
use serde_json::{Value, json};

pub const NAME: &str = "shell";
const USUAL_SECONDS: f64 = 3600.0;
const MOST_OUTPUT_BYTES: usize = 16_000;

#[derive(Deserialize)]
struct Call {
    command: String,
    timeout_seconds: Option<f64>,
}

pub fn tool() -> Tool {
    let description = "Runs a shell command in your folder, with Python and `datapalate tool` on the \
                       PATH. Only the files in your folder last from one command to the next. Long \
                       output loses its middle.";
    Tool::new(NAME).with_description(description).with_schema(json!({
        "type": "object",
        "properties": {
            "command": {"type": "string"},
            "timeout_seconds": {"type": "number", "description": "By default, 3600."},
        },
        "required": ["command"],
    }))
}

/// An error is the text to tell the model.
pub fn run(
    tools: &Tools,
    sandbox: &Sandbox,
    arguments: &Value,
) -> Result<Result<Value, String>, Error> {
    let Call { command, timeout_seconds } = match Call::deserialize(arguments) {
        Ok(call) => call,
        Err(cause) => return Ok(Err(format!("the arguments of {NAME} are wrong: {cause}"))),
    };
    if command.contains('\0') {
        return Ok(Err("a command cannot hold a NUL character".into()));
    }
    let seconds = timeout_seconds.unwrap_or(USUAL_SECONDS).max(1.0);
    // By the agent's own clock, since the command may wait for a trial.
    let whole = tools.time_left();
    let spared = whole.saturating_sub(Duration::try_from_secs_f64(seconds).unwrap_or(whole));
    let time_left = || tools.time_left().saturating_sub(spared);
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let output = match sandbox.run_by_clock(&[shell, "-c", &command], time_left, MOST_OUTPUT_BYTES)
    {
        Ok(output) => output,
        // Such as a command too long to be an argument.
        Err(refusal @ datapalate_sandbox::Error::Start { .. }) => {
            return Ok(Err(refusal.to_string()));
        }
        Err(ours) => return Err(Error::Job(ours.to_string())),
    };
    let mut result = json!({"status": output.status, "output": output.text});
    if let Some(limit) = output.limit {
        result["stopped_by"] = json!(limit.to_string());
    }
    if !output.refused.is_empty() {
        result["refused_hosts"] = json!(output.refused);
    }
    Ok(Ok(result))
}
