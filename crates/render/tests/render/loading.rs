//! What a model's folder may hold, and what is refused.

use std::collections::HashSet;

use serde_json::json;

use super::*;

const TURNS: &str = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}\
    {% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

fn load(files: &[(&str, &str)]) -> Result<Renderer, Error> {
    Renderer::load(tiny_folder(files).path(), settings(ToolStyle::Compact), None)
}

#[test]
fn a_renderer_can_be_shared_between_threads() {
    let renderer = std::sync::Arc::new(tiny(ToolStyle::Compact));
    assert_eq!(std::thread::spawn(move || renderer.stop_tokens().to_vec()).join().unwrap(), [2]);
}

#[test]
fn unusable_folders_are_refused_with_the_cause() {
    assert_refused(load(&[("tokenizer_config.json", "{}")]), "has no chat template");
    assert_refused(load(&[("tokenizer_config.json", "{")]), "tokenizer_config.json");
    assert_refused(load(&[("tokenizer.json", "[]")]), "tokenizer.json");
    assert_refused(load(&[("chat_template.jinja", "{% if %}")]), "syntax error");
    assert_refused(
        load(&[("chat_template.jinja", &TURNS.replace("<|im_end|>", "\n"))]),
        "no special token",
    );
    assert_refused(
        load(&[("chat_template.jinja", &TURNS.replace("assistant", "bot"))]),
        "generation prompt",
    );
}

#[test]
fn the_template_style_needs_a_template_that_writes_tools_and_readable_calls() {
    let without_tools = TAGGED.replace("{% if tools %}", "{% if false %}");
    let names_only = TAGGED.replace("tool | tojson", "tool.function.name");
    let without_calls = TAGGED.replace("turn.tool_calls", "[]");
    let other_tags = TAGGED.replace("tool_call>", "invoke>");
    for template in [TURNS, &without_tools, &names_only, &without_calls, &other_tags] {
        assert_refused(with_template(template, ToolStyle::Template), "`compact` or `json`");
        with_template(template, ToolStyle::Compact).unwrap();
    }
}

#[test]
fn a_named_tool_template_serves_conversations_with_tools() {
    let templates =
        json!([{"name": "tool_use", "template": BARE}, {"name": "default", "template": TURNS}]);
    let config = json!({"chat_template": templates}).to_string();
    let folder = tiny_folder(&[("tokenizer_config.json", &config)]);
    let renderer = Renderer::load(folder.path(), settings(ToolStyle::Template), None).unwrap();
    assert!(renderer.text(&dialogue(&["Hi"])).unwrap().starts_with("<|im_start|>user"));
    assert!(
        renderer
            .text(&calling(vec![tool("f", "", vec![])], vec![]))
            .unwrap()
            .starts_with("<|im_start|>tools")
    );
}

#[test]
fn stop_tokens_join_the_template_s_and_the_model_s() {
    let config = json!({"chat_template": TURNS}).to_string();
    let files = [
        ("tokenizer_config.json", config.as_str()),
        ("generation_config.json", r#"{"eos_token_id": [0, 0]}"#),
    ];
    assert_eq!(load(&files).unwrap().stop_tokens(), [2, 0]);
}

#[test]
fn the_date_is_fixed() {
    let renderer =
        with_template(&format!("{{{{ strftime_now('%d %b %Y') }}}}{TURNS}"), ToolStyle::Json)
            .unwrap();
    assert!(renderer.text(&dialogue(&["Hi"])).unwrap().starts_with("15 Jan 2025<"));
}

#[test]
fn the_fingerprint_follows_the_contents_and_settings_but_not_the_place() {
    let usual = settings(ToolStyle::Compact);
    let with = |settings| Renderer::load(&fixture("tiny"), settings, None);
    assert_eq!(with(usual).unwrap().fingerprint(), load(&[]).unwrap().fingerprint());
    let tokenizer = fs_err::read_to_string(fixture("tiny/tokenizer.json")).unwrap();
    let renderers = [
        with(usual),
        with(settings(ToolStyle::Json)),
        with(Settings { max_tokens: 9, ..usual }),
        with(Settings { past_reasoning: PastReasoning::Drop, ..usual }),
        load(&[("chat_template.jinja", TURNS)]),
        load(&[("config.json", r#"{"eos_token_id": 0}"#)]),
        load(&[("special_tokens_map.json", r#"{"bos_token": {"content": "<|im_start|>"}}"#)]),
        load(&[(
            "tokenizer.json",
            &tokenizer.replace(r#""use_regex":true"#, r#""use_regex":false"#),
        )]),
    ];
    let count = renderers.len();
    assert_eq!(
        HashSet::from(renderers.map(|renderer| renderer.unwrap().fingerprint())).len(),
        count
    );
}
