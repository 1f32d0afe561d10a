//! The text of each tool style.

use serde_json::json;

use super::*;

fn flights() -> Vec<Tool> {
    let parameters = vec![
        parameter("origin", Type::String, true, json!({})),
        parameter("seats", Type::Integer, false, json!({})),
    ];
    vec![tool("book_flight", "Book a flight. It cannot be undone.", parameters)]
}

fn signature(tool: Tool) -> String {
    let text = tiny(ToolStyle::Compact).text(&calling(vec![tool], vec![])).unwrap();
    text.split_once("Tools:\n").unwrap().1.split_once("<|im_end|>").unwrap().0.to_owned()
}

#[test]
fn compact_writes_signatures_python_calls_and_marked_results() {
    let calls = vec![
        call("book_flight", json!({"origin": "Oslo", "seats": 2})),
        call("a b", json!({"on": [true, null]})),
    ];
    let mut conversation = calling(flights(), calls);
    conversation.messages.insert(0, Message::new(Role::System, "Be brief."));
    conversation.messages.extend(
        [(Role::Tool, "ok"), (Role::Tool, "no"), (Role::Assistant, "")]
            .map(|(role, text)| Message::new(role, text)),
    );
    assert_eq!(
        shown(&tiny(ToolStyle::Compact), &conversation),
        [
            "<|im_start|>system\nBe brief.\nTools:\nbook_flight(origin: str, seats: int = None) # Book a flight<|im_end|>\n\
          <|im_start|>user\nGo.<|im_end|>\n\
          <|im_start|>assistant\n«[book_flight(origin=\"Oslo\", seats=2), \"a b\"(on=[True, None])]<|im_end|>»\n\
          <|im_start|>user\nTool result: ok\nTool result: no<|im_end|>\n\
          <|im_start|>assistant\n«[]<|im_end|>»"
        ]
    );
}

#[test]
fn signatures_show_defaults_item_types_and_short_choices() {
    let parameters = vec![
        parameter("unit", Type::String, false, json!({"default": "c", "enum": ["c", "f"]})),
        parameter("zone", Type::Integer, true, json!({"enum": (0..50).collect::<Vec<_>>()})),
        parameter("points", Type::Array, true, json!({"items": {"type": "number"}})),
        parameter("extra", Type::Any, false, json!({"default": false})),
    ];
    assert_eq!(
        signature(tool("f", "", parameters)),
        r#"f(unit: "c"|"f" = "c", zone: int, points: list[float], extra = False)"#
    );
}

#[test]
fn descriptions_shrink_to_one_short_sentence() {
    let summary =
        |description: &str| signature(tool("f", description, vec![]))["f() # ".len()..].to_owned();
    assert_eq!(
        summary("Finds U.S. towns,\n e.g. Austin, within 2.5 km. More."),
        "Finds U.S. towns, e.g. Austin, within 2.5 km"
    );
    assert_eq!(summary("查询天气。很快。"), "查询天气");
    assert_eq!(summary(&"word ".repeat(50)), ["word"; 20].join(" "));
}

#[test]
fn json_writes_whole_tools_and_a_list_of_calls() {
    let conversation = calling(flights(), vec![call("book_flight", json!({"origin": "Oslo"}))]);
    let [text] = shown(&tiny(ToolStyle::Json), &conversation).try_into().unwrap();
    assert!(
        text.contains(
            r#""seats": {"type": "integer", "description": "About it", "required": false}"#
        ),
        "{text}"
    );
    assert!(text.contains("It cannot be undone."), "{text}");
    assert!(
        text.ends_with(r#"«[{"name": "book_flight", "arguments": {"origin": "Oslo"}}]<|im_end|>»"#),
        "{text}"
    );
}

#[test]
fn json_keeps_the_required_keys_of_an_object() {
    let place = parameter("place", Type::Object, false, json!({"required": ["city"]}));
    let text =
        tiny(ToolStyle::Json).text(&calling(vec![tool("f", "", vec![place])], vec![])).unwrap();
    assert!(text.contains(r#""required": false, "required_keys": ["city"]"#), "{text}");
}

#[test]
fn the_template_style_declines_in_words() {
    let [text] =
        shown(&with_template(TAGGED, ToolStyle::Template).unwrap(), &calling(flights(), vec![]))
            .try_into()
            .unwrap();
    assert!(text.ends_with("<think></think>\n«None of my tools can do that.<|im_end|>»"), "{text}");
}

#[test]
fn without_tools_the_styles_agree() {
    let text = |style| shown(&with_template(BARE, style).unwrap(), &dialogue(&["Hi", ""]));
    for style in [ToolStyle::Compact, ToolStyle::Json, ToolStyle::Template] {
        assert_eq!(
            text(style),
            ["<|im_start|>USER\nHi<|im_end|>\n<|im_start|>ASSISTANT\n«<|im_end|>»"]
        );
    }
}
