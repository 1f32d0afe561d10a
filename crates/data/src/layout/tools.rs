//! Tool schemas in every dialect, read into one form.

use serde_json::{Map, Value, json};

use super::keys;
use super::type_name::TypeName;
use crate::columns::Columns;
use crate::field::Field;
use crate::{Parameter, Problem, Tool, Type};

/// In the paper's form `required` is a parameter's own flag, so an object's list needs another key.
const REQUIRED_PROPERTIES: &str = "required_properties";
/// Gemini lists several functions in one tool.
const DECLARATIONS: [&str; 2] = ["functionDeclarations", "function_declarations"];
const SCHEMA: [&str; 6] = [
    "parameters",
    "input_schema",
    "inputSchema",
    "arguments",
    "parametersJsonSchema",
    "parameters_json_schema",
];

/// Writes a tool as AutoDataBench does. It reads back as an equal tool.
pub fn paper_tool_json(tool: &Tool) -> Value {
    let parameters = tool.parameters.iter().map(|parameter| {
        let Parameter { name, kind, description, required, details } = parameter;
        let mut schema = json!({"type": kind, "description": description, "required": required});
        for (key, value) in details {
            schema[if key == "required" { REQUIRED_PROPERTIES } else { key }] = value.clone();
        }
        (name.clone(), schema)
    });
    json!({"name": tool.name, "description": tool.description, "parameters": Map::from_iter(parameters)})
}

pub(super) fn read_all(columns: Columns, tools: Option<Field>) -> Result<Vec<Tool>, Problem> {
    let Some(tools) = tools else { return Ok(Vec::new()) };
    let mut all = Vec::new();
    for entry in tools.decoded()?.one_or_many() {
        let entry = entry.decoded()?;
        if let Some(declared) = entry.get(&DECLARATIONS) {
            keys::refuse_unknown(columns, &entry, &[&DECLARATIONS], &[])?;
            all.extend(read_all(columns, Some(declared))?);
        } else if entry.get(&["cachePoint"]).is_none() {
            all.push(read(columns, &entry)?);
        }
    }
    Ok(all)
}

fn read(columns: Columns, entry: &Field) -> Result<Tool, Problem> {
    let tool = entry.get(&["function", "toolSpec"]).map_or(Ok(entry.clone()), Field::decoded)?;
    let name = tool.require(&["name"])?.filled_text()?;
    let outer = tool.get(&SCHEMA);
    // Bedrock wraps the schema once more.
    let inner = outer.as_ref().and_then(|outer| outer.get(&["json"]));
    let schema = inner.filter(|_| entry.get(&["toolSpec"]).is_some()).or(outer.clone());
    // A tool may have no parameters, but must not seem to because they are under another key.
    for (key, member) in tool.members("a tool")? {
        if schema.is_none() && member.value.is_object() && !keys::is_harmless(key) {
            keys::refuse_loss(columns, key, &member)?;
        }
    }
    let parameters = match schema.map(Field::decoded).transpose()? {
        Some(schema) if is_json_schema(&schema.value) => read_json_schema(&schema, &tool)?,
        Some(schema) if !schema.is_empty() => read_flat(&schema, &tool)?,
        _ => Vec::new(),
    };
    Ok(Tool { name, description: tool.text_at(&["description"])?, parameters })
}

/// A flat map may have parameters named `type` or `properties`, so the values decide, not the keys.
fn is_json_schema(schema: &Value) -> bool {
    match (&schema["type"], &schema["properties"]) {
        (Value::String(name), _) => TypeName::parse(name).kind == Some(Type::Object),
        (Value::Null, Value::Object(properties)) => {
            properties.values().all(|v| v.is_object() || v.is_null())
        }
        _ => false,
    }
}

fn read_json_schema(schema: &Field, tool: &Field) -> Result<Vec<Parameter>, Problem> {
    let Some(properties) = schema.get(&["properties"]) else {
        let is_parameter = |key: &str, member: &Field| {
            key != "additionalProperties" && member.value["type"].is_string()
        };
        return match schema
            .members("a schema")?
            .iter()
            .find(|(key, member)| is_parameter(key, member))
        {
            Some((_, stray)) => {
                Err(stray
                    .problem("a schema lists its parameters under `properties`; move this there"))
            }
            None => Ok(Vec::new()),
        };
    };
    let required = required_names(schema)?.or(required_names(tool)?);
    let mut parameters = Vec::new();
    for (name, property) in properties.decoded()?.members("an object of parameters")? {
        let listed = required.as_ref().map(|names| names.iter().any(|listed| listed == name));
        let mut parameter = read_parameter(name, &property)?;
        parameter.required =
            listed.or_else(|| property.get(&["required"])?.flag()).unwrap_or(false);
        // A reference would dangle once the parameter is taken out of its schema.
        for key in ["$defs", "definitions"] {
            if let Some(definitions) = schema.get(&[key])
                && property.value.to_string().contains("\"$ref\"")
            {
                parameter.details.insert(key.into(), definitions.value.into_owned());
                parameter.details.sort_keys();
            }
        }
        parameters.push(parameter);
    }
    Ok(parameters)
}

/// xLAM's and the paper's map from name to schema, or a list of schemas that each have a name.
fn read_flat(schema: &Field, tool: &Field) -> Result<Vec<Parameter>, Problem> {
    let mut parameters = Vec::new();
    if let Ok(items) = schema.items("a list") {
        for item in items {
            let mut parameter = read_parameter(&item.require(&["name"])?.filled_text()?, &item)?;
            parameter.details.shift_remove("name");
            parameters.push(parameter);
        }
    } else {
        for (name, member) in schema.members("an object of parameters")? {
            parameters.push(read_parameter(name, &member)?);
        }
    }
    if let Some(required) = required_names(tool)? {
        parameters
            .iter_mut()
            .for_each(|parameter| parameter.required = required.contains(&parameter.name));
    }
    Ok(parameters)
}

fn required_names(schema: &Field) -> Result<Option<Vec<String>>, Problem> {
    let names =
        |list: Field| list.items("a list of parameter names")?.iter().map(Field::text).collect();
    schema.get(&["required"]).map(names).transpose()
}

fn read_parameter(name: &str, schema: &Field) -> Result<Parameter, Problem> {
    let (mut details, declared) =
        normalise(schema.object(&"a schema such as {\"type\": \"string\"}")?);
    let description = schema.text_at(&["description"])?;
    let required = match schema.get(&["required"]).filter(|field| !field.value.is_array()) {
        Some(field) => field.flag().ok_or_else(|| field.expected("true or false"))?,
        None => !declared.optional && !is_described_as_optional(schema, &description),
    };
    details.retain(|key, value| match &**key {
        "type" | "description" => false,
        "required" => value.is_array(),
        _ => true,
    });
    if let Some(names) = details.shift_remove(REQUIRED_PROPERTIES) {
        details.insert("required".into(), names);
        details.sort_keys();
    }
    let kind = declared.kind.unwrap_or(Type::Any);
    Ok(Parameter { name: name.to_owned(), kind, description, required, details })
}

/// xLAM's `default` key is mostly an example value for a parameter that every call gives. The
/// parameters that its calls do leave out say so in their type or their description.
fn is_described_as_optional(schema: &Field, description: &str) -> bool {
    let description = description.to_lowercase();
    schema
        .get(&["optional"])
        .and_then(|field| field.flag())
        .unwrap_or_else(|| description.contains("optional") || description.contains("default"))
}

/// A schema with JSON Schema's type names at every depth, its keys sorted, and no null padding.
fn normalise(schema: &Map<String, Value>) -> (Map<String, Value>, TypeName) {
    let nested = |value: &Value| {
        value.as_object().map_or_else(|| value.clone(), |inner| normalise(inner).0.into())
    };
    let filled = |(_, value): &(&String, &Value)| !value.is_null();
    let mut normal = Map::new();
    for (key, value) in schema.iter().filter(filled) {
        let value = match (&**key, value) {
            ("properties", Value::Object(properties)) => properties
                .iter()
                .filter(filled)
                .map(|(name, inner)| (name.clone(), nested(inner)))
                .collect(),
            ("items" | "prefixItems" | "anyOf" | "oneOf" | "allOf", Value::Array(list)) => {
                list.iter().map(nested).collect()
            }
            ("items" | "additionalProperties", _) => nested(value),
            _ => value.clone(),
        };
        normal.insert(key.clone(), value);
    }
    let written = written_type(schema);
    let declared = TypeName::parse(&written);
    if declared.kind.is_none() {
        normal.insert("declared_type".into(), written.into());
    }
    if let Some(kind) = normal.get_mut("type").filter(|kind| *kind != "null") {
        *kind = json!(declared.kind.unwrap_or(Type::Any));
    }
    if let Some(items) = &declared.items {
        normal.entry("items").or_insert_with(|| items_schema(items));
    }
    normal.sort_keys();
    (normal, declared)
}

/// The schema's type as one name, with `|` between alternatives.
fn written_type(schema: &Map<String, Value>) -> String {
    let name = |value: &Value| match value {
        Value::String(name) => name.clone(),
        Value::Object(inner) => written_type(inner),
        other => other.to_string(),
    };
    let stated =
        ["type", "anyOf", "oneOf"].iter().find_map(|key| schema.get(*key).filter(|v| !v.is_null()));
    match stated {
        Some(Value::Array(alternatives)) => Vec::from_iter(alternatives.iter().map(name)).join("|"),
        Some(single) => name(single),
        None => "any".into(),
    }
}

fn items_schema(name: &TypeName) -> Value {
    match &name.items {
        Some(items) => json!({"items": items_schema(items), "type": name.kind}),
        None => json!({"type": name.kind}),
    }
}
