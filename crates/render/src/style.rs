//! Rewrites a conversation's tools, calls and results as a tool style has them.

use datapalate_data::{Conversation, Message, Parameter, Role, Tool, Type};
use serde_json::{Map, Value, json};

use crate::{Error, ToolStyle, literal, python};

pub const THINK: [&str; 2] = ["<think>", "</think>"];
const JSON_INSTRUCTION: &str = "Reply with a JSON list of the calls to make, each as \
    {\"name\": ..., \"arguments\": {...}}. Reply with [] if no tool fits.";
const REFUSAL: &str = "None of my tools can do that.";
const RESULT: &str = "Tool result: ";
const MAX_DESCRIPTION_WORDS: usize = 20;
/// For scripts that put no spaces between words.
const MAX_DESCRIPTION_CHARACTERS: usize = 200;
const MAX_CHOICES_CHARACTERS: usize = 80;

/// Under `compact` and `json`, what comes back holds only text, from system, user and assistant.
pub fn apply(style: ToolStyle, conversation: &Conversation) -> Result<Conversation, Error> {
    let tools = &conversation.tools;
    let mut messages: Vec<Message> = Vec::new();
    let mut previous_role = None;
    for (index, original) in conversation.messages.iter().enumerate() {
        let mut message = original.clone();
        match message.role {
            Role::Assistant => write_reply(style, &mut message, !tools.is_empty()),
            _ if !message.calls.is_empty() || !message.reasoning.is_empty() => {
                return Err(Error::Conversation(format!(
                    "message {} has calls or reasoning but is not the assistant's; move them to \
                     an assistant message",
                    index + 1
                )));
            }
            Role::Tool if style != ToolStyle::Template => {
                // The results of parallel calls share a turn, since many templates want roles to alternate.
                let earlier = messages.pop_if(|_| previous_role == Some(Role::Tool));
                let earlier = earlier.map(|turn| turn.content).unwrap_or_default();
                message = Message::new(
                    Role::User,
                    lines(&earlier, &format!("{RESULT}{}", message.content)),
                );
            }
            _ => {}
        }
        previous_role = Some(original.role);
        messages.push(message);
    }

    let listing = match style {
        _ if tools.is_empty() => return Ok(Conversation { tools: Vec::new(), messages }),
        ToolStyle::Template => return Ok(Conversation { tools: tools.clone(), messages }),
        ToolStyle::Compact => {
            format!("Tools:\n{}", tools.iter().map(signature).collect::<Vec<_>>().join("\n"))
        }
        ToolStyle::Json => format!(
            "{JSON_INSTRUCTION}\nTools: {}",
            literal::json(&tools.iter().map(flat_schema).collect())
        ),
    };
    match messages.first_mut() {
        Some(first) if first.role == Role::System => {
            first.content = lines(&first.content, &listing)
        }
        _ => messages.insert(0, Message::new(Role::System, listing)),
    }
    Ok(Conversation { tools: Vec::new(), messages })
}

/// Puts an opening system message before the user's first words, for a template that takes none.
pub fn fold_system(messages: &mut Vec<Message>) {
    if let [system, user, ..] = messages.as_mut_slice()
        && (system.role, user.role) == (Role::System, Role::User)
    {
        if !system.content.trim().is_empty() {
            user.content = format!("{}\n\n{}", system.content, user.content);
        }
        messages.remove(0);
    }
}

/// The reasoning in an opening `<think>` block, and the text after it.
pub fn split_reasoning(text: &str) -> Option<(&str, &str)> {
    let (reasoning, rest) = text.trim_start().strip_prefix(THINK[0])?.split_once(THINK[1])?;
    Some((reasoning.trim(), rest.trim_start()))
}

pub fn join_reasoning(reasoning: &str, content: &str) -> String {
    format!("{}\n{reasoning}\n{}\n\n{content}", THINK[0], THINK[1])
}

fn write_reply(style: ToolStyle, message: &mut Message, has_tools: bool) {
    // Reasoning that came inside the text falls under the same policy as any other.
    if message.reasoning.is_empty()
        && let Some((reasoning, content)) = split_reasoning(&message.content)
    {
        (message.reasoning, message.content) = (reasoning.into(), content.into());
    }
    let declines = has_tools && message.calls.is_empty() && message.content.trim().is_empty();
    if message.calls.is_empty() && !declines {
        return;
    }
    let written = match style {
        ToolStyle::Compact => python::write_calls(&message.calls),
        ToolStyle::Json => literal::json(&json!(message.calls)),
        ToolStyle::Template if declines => REFUSAL.into(),
        ToolStyle::Template => return,
    };
    message.content = lines(&message.content, &written);
    message.calls.clear();
}

fn lines(first: &str, second: &str) -> String {
    if first.trim().is_empty() { second.into() } else { format!("{first}\n{second}") }
}

fn signature(tool: &Tool) -> String {
    let parameters: Vec<_> = tool.parameters.iter().map(declaration).collect();
    let signature = format!("{}({})", python::write_name(&tool.name), parameters.join(", "));
    match summary(&tool.description).as_str() {
        "" => signature,
        summary => format!("{signature} # {summary}"),
    }
}

fn declaration(parameter: &Parameter) -> String {
    let mut text = python::write_name(&parameter.name);
    if let Some(annotation) = annotation(parameter.kind, &parameter.details) {
        text += &format!(": {annotation}");
    }
    if !parameter.required {
        text += &format!(
            " = {}",
            literal::python(parameter.details.get("default").unwrap_or(&Value::Null))
        );
    }
    text
}

fn annotation(kind: Type, schema: &Map<String, Value>) -> Option<String> {
    let choices = schema.get("enum").and_then(Value::as_array).into_iter().flatten();
    let choices = choices.map(literal::python).collect::<Vec<_>>().join("|");
    if (1..=MAX_CHOICES_CHARACTERS).contains(&choices.chars().count()) {
        // On a list, the choices are those of its items.
        return Some(if kind == Type::Array { format!("list[{choices}]") } else { choices });
    }
    let items = || {
        let schema = schema.get("items")?.as_object()?;
        let kind = schema.get("type").and_then(|name| serde_json::from_value(name.clone()).ok());
        annotation(kind.unwrap_or(Type::Any), schema)
    };
    Some(match kind {
        Type::String => "str".into(),
        Type::Integer => "int".into(),
        Type::Number => "float".into(),
        Type::Boolean => "bool".into(),
        Type::Array => items().map_or("list".into(), |items| format!("list[{items}]")),
        Type::Object => "dict".into(),
        Type::Any => return None,
    })
}

/// The first sentence, on one line and without its full stop.
fn summary(description: &str) -> String {
    let mut words = Vec::new();
    for word in description
        .split('。')
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .take(MAX_DESCRIPTION_WORDS)
    {
        words.push(word);
        // A second dot with single letters between, as in "e.g." and "U.S.", marks an abbreviation.
        let abbreviation = word.rsplit('.').nth(1).is_some_and(|last| last.chars().count() == 1)
            && word.matches('.').count() > 1;
        if word.ends_with(['.', '!', '?']) && !abbreviation {
            break;
        }
    }
    words.join(" ").trim_end_matches(['.', ',']).chars().take(MAX_DESCRIPTION_CHARACTERS).collect()
}

/// A tool as AutoDataBench lists it, each parameter saying whether it is required.
fn flat_schema(tool: &Tool) -> Value {
    let parameters = tool.parameters.iter().map(|parameter| {
        let mut schema = property(parameter);
        // An object's own schema uses the same word for the keys that it must have.
        if let Some(keys @ Value::Array(_)) =
            schema.insert("required".into(), parameter.required.into())
        {
            schema.insert("required_keys".into(), keys);
        }
        (parameter.name.clone(), schema)
    });
    json!({"name": tool.name, "description": tool.description, "parameters": parameters.collect::<Value>()})
}

/// A tool in OpenAI's form, which chat templates expect.
pub fn openai_schema(tool: &Tool) -> Value {
    let properties: Value = tool
        .parameters
        .iter()
        .map(|parameter| (parameter.name.clone(), property(parameter)))
        .collect();
    let required: Vec<_> = tool
        .parameters
        .iter()
        .filter(|parameter| parameter.required)
        .map(|parameter| &parameter.name)
        .collect();
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": parameters}})
}

fn property(parameter: &Parameter) -> Map<String, Value> {
    let mut schema = Map::new();
    if parameter.kind != Type::Any {
        schema.insert("type".into(), json!(parameter.kind));
    }
    if !parameter.description.is_empty() {
        schema.insert("description".into(), json!(parameter.description));
    }
    schema.extend(parameter.details.clone());
    schema
}
