//! Reading calls back from replies.

use std::sync::LazyLock;

use datapalate_render::parse_calls;
use proptest::prelude::*;
use serde_json::{Map, json};

use super::*;

const STYLES: [ToolStyle; 3] = [ToolStyle::Compact, ToolStyle::Json, ToolStyle::Template];

/// See `fixtures/python_reference.py`. Values are equal only if both are integers or both floats.
#[test]
fn compact_replies_are_read_as_python_reads_them() {
    let cases: Vec<(String, Option<Vec<Call>>)> =
        serde_json::from_str(include_str!("../fixtures/python_reference.json")).unwrap();
    assert!(cases.len() > 100);
    for (reply, calls) in cases {
        assert_eq!(parse_calls(ToolStyle::Compact, &reply).ok(), calls, "{reply}");
    }
}

#[test]
fn values_that_json_cannot_hold_are_errors() {
    let deep = "[".repeat(100_000);
    for value in ["18446744073709551616", "1e999", "{1: 2}", r#""\ud83c""#, &deep] {
        assert!(parse_calls(ToolStyle::Compact, &format!("[f(a={value})]")).is_err());
    }
    assert_eq!(
        parse_calls(ToolStyle::Compact, r#"[f(a="\ud83c\udf27")]"#),
        Ok(vec![call("f", json!({"a": "🌧"}))])
    );
}

#[test]
fn calls_are_found_in_each_style_s_usual_surroundings() {
    let object = r#"{"name": "f", "arguments": {"a": "</tool_call>]"}}"#;
    let expected = call("f", json!({"a": "</tool_call>]"}));
    for (style, reply, count) in [
        (ToolStyle::Compact, "<think>[g()]</think>\n[f(a='</tool_call>]')] ".into(), 1),
        (ToolStyle::Json, format!("<think>[1]</think>Here:\n```json\n[{object}]\n```"), 1),
        (ToolStyle::Json, "[]".into(), 0),
        (
            ToolStyle::Template,
            format!("Sure.\n<tool_call>\n{object}\n</tool_call>\n<tool_call>{object}</tool_call>"),
            2,
        ),
        (
            ToolStyle::Template,
            format!("<|python_tag|>{}; {object}", object.replace("arguments", "parameters")),
            2,
        ),
        (ToolStyle::Template, "I cannot help with that (sorry).".into(), 0),
    ] {
        assert_eq!(parse_calls(style, &reply), Ok(vec![expected.clone(); count]), "{reply}");
    }
}

#[test]
fn unreadable_replies_never_pass_for_no_call() {
    for style in STYLES {
        for reply in [
            "",
            " \n",
            "...",
            "] [",
            "<think>[] is best",
            "<think>No tool fits.</think>",
            r#"[["f", {}]]"#,
            r#"[{"name": "f"}]"#,
            r#"{"name": "f", "arguments": "{}"}"#,
            r#"{"name": "f", "arguments": {}} and more"#,
            r#"I will call {"name": "f", "arguments": {}}"#,
            r#"<tool_call>{"name": "f", "arguments": {}}"#,
            r#"<tool_call>{"name": "f", "arguments": {}}</tool_call><tool_call"#,
            "<tool_call></tool_call>",
            "<|python_tag|>",
        ] {
            assert!(parse_calls(style, reply).is_err(), "{style:?}: {reply}");
        }
    }
    for style in [ToolStyle::Compact, ToolStyle::Json] {
        assert!(parse_calls(style, "No tool fits.").is_err());
    }
}

fn text() -> impl Strategy<Value = String> {
    prop_oneof!["[a-c._ -]{0,6}", "(?s).{0,6}", r#"(<\|im_end\|>|</think>|</tool_call>|[\\"'\]])+"#]
}

fn object(value: impl Strategy<Value = Value>) -> impl Strategy<Value = Map<String, Value>> {
    prop::collection::vec((text(), value), 0..3).prop_map(Map::from_iter)
}

fn calls() -> impl Strategy<Value = Vec<Call>> {
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    let value = leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            object(inner).prop_map(Value::from)
        ]
    });
    prop::collection::vec(
        (text(), object(value)).prop_map(|(name, arguments)| Call { name, arguments }),
        0..3,
    )
}

static RENDERERS: LazyLock<[Renderer; 3]> =
    LazyLock::new(|| STYLES.map(|style| with_template(TAGGED, style).unwrap()));

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn the_trained_answer_reads_back_as_the_same_calls(calls in calls()) {
        for renderer in &*RENDERERS {
            let mut answer = renderer.question(&calling(vec![tool("f", "", vec![])], calls.clone())).unwrap().answer;
            prop_assert_eq!(answer.pop(), Some(renderer.stop_tokens()[0]));
            prop_assert_eq!(renderer.parse_calls(&renderer.decode(&answer).unwrap()), Ok(calls.clone()));
        }
    }

    #[test]
    fn no_reply_causes_a_panic(reply in r#"(\[f\(a=|<tool_call>|\{"name":)?(\\u|\\U|d83c|[\[\](){}"'\\,:=._0-9exé -]){0,20}"#) {
        for style in STYLES {
            let _ = parse_calls(style, &reply);
        }
    }
}
