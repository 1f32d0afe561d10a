//! A trajectory in each format.

use datapalate_records::trajectory::{Definition, Speaker};
use serde_json::{Value, json};

use super::steps::{Call, Step, Trajectory};

/// The tools that its task named or that it called, as OpenAI describes functions.
fn tools(trajectory: &Trajectory, ours: &[Definition]) -> Vec<Value> {
    let is_used = |own: &&Definition| {
        trajectory.steps[0].text.contains(&format!("`{}(", own.name))
            || trajectory.calls().any(|call| call.name == own.name)
    };
    let ours = ours.iter().filter(is_used);
    let mut functions = Vec::from_iter(ours.map(|own| {
        json!({"name": own.name, "description": own.description, "parameters": own.parameters})
    }));
    // Of an agent's own tools, only the calls are known.
    for Call { name, .. } in trajectory.calls() {
        if functions.iter().all(|own| own["name"] != **name) {
            let calls = trajectory.calls().filter(|call| call.name == *name);
            let keys =
                calls.filter_map(|call| call.arguments.as_object()).flat_map(|own| own.keys());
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
        fields.retain(|key, own| {
            ["message", "content"].contains(&key.as_str())
                || ![json!(null), json!(""), json!([])].contains(own)
        });
    }
    object
}

pub fn atif(trajectory: &Trajectory, ours: &[Definition]) -> Value {
    let step = |(own, number): (&Step, usize)| {
        let calls = own.calls.iter().map(|own| {
            json!({"tool_call_id": own.id, "function_name": own.name, "arguments": own.arguments})
        });
        let results =
            own.calls.iter().map(|own| json!({"source_call_id": own.id, "content": own.result()}));
        sparse(json!({
            "step_id": number,
            "timestamp": own.time,
            "source": if own.speaker == Speaker::Assistant { json!("agent") } else { json!(own.speaker) },
            "message": own.text,
            "reasoning_content": own.reasoning,
            "tool_calls": Vec::from_iter(calls),
            "observation": (!own.calls.is_empty()).then(|| json!({"results": Vec::from_iter(results)})),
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
    let messages = trajectory.steps.iter().flat_map(|own| {
        let calls = own.calls.iter().map(|own| {
            let function = json!({"name": own.name, "arguments": own.arguments.to_string()});
            json!({"id": own.id, "type": "function", "function": function})
        });
        let said = sparse(json!({
            "role": own.speaker,
            "content": own.text,
            "reasoning_content": own.reasoning,
            "tool_calls": Vec::from_iter(calls),
        }));
        let result =
            |own: &Call| json!({"role": "tool", "tool_call_id": own.id, "content": own.result()});
        [said].into_iter().chain(own.calls.iter().map(result))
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
            .filter(|(_, own)| !own.trim().is_empty());
        parts.extend(said.map(|(heading, own)| format!("{heading}:\n{}", own.trim())));
        parts.extend(calls.iter().map(|own| {
            format!("Call: {} {}\nResult: {}", own.name, own.arguments, own.result().trim())
        }));
    }
    json!({"id": trajectory.run, "category": trajectory.task, "text": parts.join("\n\n")})
}
