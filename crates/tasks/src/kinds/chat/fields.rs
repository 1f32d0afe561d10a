//! How many of a JSON answer's fields a reply has right.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::similarity::spelling;

/// The object or list that a text is, with or without a code fence around it.
pub fn structure(text: &str) -> Option<Value> {
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let bare = fenced.map_or(text, |inner| inner.trim_start_matches(char::is_alphabetic));
    serde_json::from_str(bare).ok().filter(|value: &Value| value.is_object() || value.is_array())
}

/// F1 over the fields, from 0 to 1. A reply that is not JSON has none right.
pub fn field_f1(answer: &str, output: &str) -> f64 {
    let [Some(gold), Some(found)] = [answer, output].map(structure) else { return 0.0 };
    let [gold, found] = [gold, found].map(|value| {
        let mut counts: HashMap<String, usize> = HashMap::new();
        fields("", &value).into_iter().for_each(|field| *counts.entry(field).or_default() += 1);
        counts
    });
    let shared: usize = gold.iter().map(|(field, n)| *n.min(found.get(field).unwrap_or(&0))).sum();
    match gold.values().chain(found.values()).sum::<usize>() {
        0 => 1.0,
        all => 2.0 * shared as f64 / all as f64,
    }
}

/// Each value with the keys that lead to it. A list's members count whole, and in any order.
fn fields(path: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) if text.trim().is_empty() => Vec::new(),
        Value::String(text) => vec![json!([path, spelling(text)]).to_string()],
        Value::Bool(_) | Value::Number(_) => fields(path, &value.to_string().into()),
        Value::Object(all) => {
            all.iter().flat_map(|(key, value)| fields(&format!("{path}\0{key}"), value)).collect()
        }
        Value::Array(all) => {
            let whole = |member: &Value| {
                let mut parts = match member {
                    // An inner list is a tuple, such as a relation's subject and object.
                    Value::Array(parts) => Vec::from_iter(
                        (parts.iter().zip(0..))
                            .flat_map(|(part, at)| fields(&format!("{path}\0{at}"), part)),
                    ),
                    _ => fields(path, member),
                };
                parts.sort();
                (!parts.is_empty()).then(|| parts.concat())
            };
            all.iter().filter_map(whole).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_count_by_their_place_and_value() {
        let gold = r#"{"name": "The Mill", "rating": 5, "place": {"area": "riverside"}}"#;
        for (output, expected) in [
            (
                "```json\n{\"place\":{\"area\":\"Riverside\"},\"rating\":5.0,\"name\":\"the mill\",\"x\":null}\n```",
                1.0,
            ),
            // Precision 1/2 and recall 1/3.
            (r#"{"name": "The Mill", "area": "riverside"}"#, 0.4),
            (r#"{"name": "The Mill", "rating": 5"#, 0.0),
            ("{}", 0.0),
        ] {
            assert!((field_f1(gold, output) - expected).abs() < 1e-12, "{output}");
        }
        assert_eq!(
            [field_f1("[]", "[]"), field_f1("[]", "none"), field_f1("[]", "[1]")],
            [1.0, 0.0, 0.0]
        );
    }

    #[test]
    fn a_lists_members_count_whole_and_in_any_order() {
        let gold = r#"[{"text": "Ada", "type": "person"}, {"text": "Bern", "type": "city"}]"#;
        let turned = r#"[{"type": "city", "text": "Bern"}, {"text": "Ada", "type": "person"}]"#;
        let crossed = r#"[{"text": "Ada", "type": "city"}, {"text": "Bern", "type": "person"}]"#;
        assert_eq!([field_f1(gold, turned), field_f1(gold, crossed)], [1.0, 0.0]);
        assert_eq!(field_f1(r#"[["a", "owns", "b"]]"#, r#"[["b", "owns", "a"]]"#), 0.0);
    }
}
