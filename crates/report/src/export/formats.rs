//! A trajectory in each format.

use datapalate_records::trajectory::{Definition, Speaker};
use serde_json::{Value, json};

use super::steps::{Call, Step, Trajectory};

/// The tools that its task named or that it called, as OpenAI describes functions.
fn tools(trajectory: &Trajectory, ours: &[Definition]) -> Vec<Value> {
    let is_used = |tool: &&Definition| {
        trajectory.steps[0].text.contains(&format!("`{}(", tool.name))
            || trajectory.calls().any(|call| call.name == tool.name)
    };
    let ours = ours.iter().filter(is_used);
    let mut functions = Vec::from_iter(ours.map(|tool| {
        json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters})
    }));
    // Of an agent's own tools, only the calls are known.
    for Call { name, .. } in trajectory.calls() {
        if functions.iter().all(|function| function["name"] != **name) {
            let calls = trajectory.calls().filter(|call| call.name == *name);
            let keys = calls
                .filter_map(|call| call.arguments.as_object())
                .flat_map(|arguments| arguments.keys());
            let properties = Value::from_iter(keys.map(|key| (key.clone(), json!({}))));
            let parameters = json!({"type": "object", "properties": properties});
            functions.push(json!({"name": name, "description": "", "parameters": parameters}));
        }
    }
    functions
        .into_iter()
        .map(|function| json!({"type": "function", "function": function}))
        .collect()
}

/// Without the fields that say nothing.
fn sparse(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, value| {
            ["message", "content"].contains(&key.as_str())
                || ![json!(null), json!(""), json!([])].contains(value)
        });
    }
    object
}

pub fn atif(trajectory: &Trajectory, ours: &[Definition]) -> Value {
    let step = |(step, number): (&Step, usize)| {
        let calls = step.calls.iter().map(|call| {
            json!({"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments})
        });
        let results = step
            .calls
            .iter()
            .map(|call| json!({"source_call_id": call.id, "content": call.result()}));
        sparse(json!({
            "step_id": number,
            "timestamp": step.time,
            "source": if step.speaker == Speaker::Assistant { json!("agent") } else { json!(step.speaker) },
            "message": step.text,
            "reasoning_content": step.reasoning,
            "tool_calls": Vec::from_iter(calls),
            "observation": (!step.calls.is_empty()).then(|| json!({"results": Vec::from_iter(results)})),
        }))
    };
    let tokens = |meter: &str| trajectory.spent.get(meter).map(|count| *count as u64);
    json!({
        "schema_version": "ATIF-v1.8",
        "session_id": trajectory.run,
        "agent": {"name": trajectory.agent, "version": "unknown", "tool_definitions": tools(trajectory, ours)},
        "steps": Vec::from_iter(trajectory.steps.iter().zip(1..).map(step)),
        "final_metrics": sparse(json!({
            "total_prompt_tokens": tokens("input_tokens"),
            "total_completion_tokens": tokens("output_tokens"),
            "total_cached_tokens": tokens("cached_tokens"),
            "total_cost_usd": trajectory.spent.get("dollars"),
            "total_steps": trajectory.steps.len(),
        })),
        "extra": {"task": trajectory.task},
    })
}

pub fn chat(trajectory: &Trajectory, ours: &[Definition]) -> Value {
    let messages = trajectory.steps.iter().flat_map(|step| {
        let calls = step.calls.iter().map(|call| {
            let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
            json!({"id": call.id, "type": "function", "function": function})
        });
        let said = sparse(json!({
            "role": step.speaker,
            "content": step.text,
            "reasoning_content": step.reasoning,
            "tool_calls": Vec::from_iter(calls),
        }));
        let result =
            |call: &Call| json!({"role": "tool", "tool_call_id": call.id, "content": call.result()});
        [said].into_iter().chain(step.calls.iter().map(result))
    });
    let Trajectory { run, task, .. } = trajectory;
    json!({"id": run, "category": task, "messages": Vec::from_iter(messages), "tools": tools(trajectory, ours)})
}

pub fn text(trajectory: &Trajectory) -> Value {
    let mut parts = Vec::new();
    for Step { speaker, text, reasoning, calls, .. } in &trajectory.steps {
        let who = if *speaker == Speaker::Assistant { "Agent" } else { "Instructions" };
        let said = [("Reasoning", reasoning), (who, text)]
            .into_iter()
            .filter(|(_, body)| !body.trim().is_empty());
        parts.extend(said.map(|(heading, body)| format!("{heading}:\n{}", body.trim())));
        parts.extend(calls.iter().map(|call| {
            format!("Call: {} {}\nResult: {}", call.name, call.arguments, call.result().trim())
        }));
    }
    json!({"id": trajectory.run, "category": trajectory.task, "text": parts.join("\n\n")})
}
