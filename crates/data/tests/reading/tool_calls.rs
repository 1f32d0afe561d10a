use datapalate_data::{Body, Layout, Tool, paper_tool_json};
use serde_json::{Value, json};

use crate::{assert_refused, chat, folder, read_path, read_row};

pub fn tool(parameters: Value) -> Tool {
    read_tool(json!({"name": "f", "parameters": parameters}))
}

pub fn read_tool(tool: Value) -> Tool {
    chat(&json!({"query": "Q", "tools": [tool], "gold_calls": []}), &[]).tools.remove(0)
}

#[test]
fn single_turn_layouts_agree() {
    let tools = json!([{"name": "f", "parameters": {"n": {"type": "int"}}}]);
    let calls = json!([{"name": "f", "arguments": {"n": 1}}]);
    let paper =
        json!({"id": 7, "query": "Q", "tools": tools, "gold_calls": calls, "category": "simple"});
    let row = read_row(&paper, &[]).unwrap();
    assert_eq!(
        (row.layout, row.id.as_deref(), row.category.as_deref()),
        (Layout::PaperToolCalls, Some("7"), Some("simple"))
    );
    assert_eq!(json!(chat(&paper, &[]).messages[1].calls), calls);

    let xlam = json!({"query": "Q", "tools": tools.to_string(), "answers": calls.to_string()});
    assert_eq!(read_row(&xlam, &[]).unwrap().layout, Layout::Xlam);
    let padded = json!([{"name": "f", "arguments": {"n": 1, "other": null}}]);
    for record in [
        xlam,
        json!({"query": "Q", "tools": tools, "gold_calls": padded}),
        json!({"messages": [{"role": "user", "content": "Q"}], "tools": tools, "gold_calls": calls}),
    ] {
        assert_eq!(read_row(&record, &[]).unwrap().body, row.body, "{record}");
    }
    let renamed = json!({"ask": "Q", "apis": tools, "want": calls});
    assert_eq!(
        read_row(&renamed, &["prompt=ask", "tools=apis", "calls=want"]).unwrap().body,
        row.body
    );
}

#[test]
fn missing_calls_are_not_taken_for_no_call() {
    assert_refused(json!({"query": "Q", "tools": [], "gold_calls": null}), "gold_calls", "missing");
    assert_refused(json!({"query": "Q", "tools": [], "gold_calls": ""}), "gold_calls", "write []");
    assert_refused(json!({"query": "Q", "gold_calls": []}), "tools", "missing");
}

#[test]
fn type_names_of_every_dialect_are_normalised() {
    for (schema, kind, required, details) in [
        (json!({"type": "str", "default": "Leeds"}), "string", true, json!({"default": "Leeds"})),
        (json!({"type": "int", "description": "Defaults to 3."}), "integer", false, json!({})),
        (
            json!({"type": "int", "description": "Defaults to 3.", "required": true}),
            "integer",
            true,
            json!({}),
        ),
        (json!({"type": "str, optional, default 'a,b'"}), "string", false, json!({})),
        (json!({"type": "Optional[bool]"}), "boolean", false, json!({})),
        (
            json!({"type": "List[Union[int, float]]"}),
            "array",
            true,
            json!({"items": {"type": "number"}}),
        ),
        (
            json!({"type": "List[Tuple[int, str]]"}),
            "array",
            true,
            json!({"items": {"type": "array"}}),
        ),
        (
            json!({"type": "tuple", "items": {"type": "float"}}),
            "array",
            true,
            json!({"items": {"type": "number"}}),
        ),
        (json!({"type": "Dict[str, int]"}), "object", true, json!({})),
        (json!({"type": ["integer", "null"], "enum": null}), "integer", true, json!({})),
        (json!({"type": "int | str"}), "any", true, json!({})),
        (json!({"type": "Shape"}), "any", true, json!({"declared_type": "Shape"})),
    ] {
        let read = tool(json!({"p": schema})).parameters.remove(0);
        assert_eq!(
            json!([read.kind, read.required, read.details]),
            json!([kind, required, details]),
            "{schema}"
        );
    }
}

#[test]
fn parameters_keep_their_order_whatever_they_are_called() {
    let flat = json!({"type": {"type": "str"}, "required": {"type": "bool"}, "properties": {"type": "dict"}});
    for parameters in [json!({"type": "dict", "properties": flat}), flat] {
        let names =
            Vec::from_iter(tool(parameters).parameters.into_iter().map(|parameter| parameter.name));
        assert_eq!(names, ["type", "required", "properties"]);
    }
    let stray = json!({"name": "f", "parameters": {"type": "object", "city": {"type": "string"}}});
    assert_refused(
        json!({"query": "Q", "tools": [stray], "gold_calls": []}),
        "tools[0].parameters.city",
        "`properties`",
    );
}

#[test]
fn an_objects_required_list_survives_the_papers_form() {
    let object = json!({"type": "dict", "properties": {"x": {"type": "float"}}, "required": ["x"]});
    let tool = tool(json!({"type": "object", "properties": {"point": object}, "required": []}));
    assert_eq!(tool.parameters[0].details["required"], json!(["x"]));
    assert_eq!(paper_tool_json(&tool)["parameters"]["point"]["required"], false);
    assert_eq!(read_tool(paper_tool_json(&tool)), tool);
}

fn bfcl_question(id: &str) -> String {
    let properties =
        json!({"city": {"type": "string"}, "unit": {"type": "string"}, "area": {"type": "dict"}});
    let function = json!({"name": "map.show", "parameters": {"type": "dict", "properties": properties, "required": ["city"]}});
    format!(
        "{}\n",
        json!({"id": id, "question": [[{"role": "user", "content": "Q"}]], "function": [function]})
    )
}

#[test]
fn bfcl_questions_are_joined_to_their_answers_by_id() {
    let values = json!({"city": ["", "Bern", "Berne"], "unit": ["km", ""], "area": [{"x": [1, 2], "y": ["", 0], "z": 5}]});
    let answers = format!(
        "{}\n{}",
        json!({"id": "live_parallel_1-0-0", "ground_truth": []}),
        json!({"id": "simple_python_0", "ground_truth": [{"map.show": values}]})
    );
    let questions =
        ["simple_python_0", "live_parallel_1-0-0", "simple_2"].map(bfcl_question).concat();
    let folder =
        folder(&[("q.json", questions.as_bytes()), ("possible_answer/q.json", answers.as_bytes())]);
    let [first, second, third] = read_path(&folder.path().join("q.json"), &[]).try_into().unwrap();
    let first = first.unwrap();
    assert_eq!(
        [first.category.unwrap(), second.unwrap().category.unwrap()],
        ["simple", "live_parallel"]
    );
    assert!(third.unwrap_err().message.contains("no answer for \"simple_2\""));

    let Body::Chat { conversation, accepted: Some(accepted), .. } = &first.body else { panic!() };
    assert_eq!(
        json!(conversation.messages[1].calls[0].arguments),
        json!({"city": "Bern", "area": {"x": 1, "z": 5}})
    );
    assert_eq!(accepted[0].arguments[2].1, [json!({"x": [1, 2], "y": ["", 0], "z": [5]})]);

    let tools = Vec::from_iter(conversation.tools.iter().map(paper_tool_json));
    for gold in [json!({"map.show": values}), json!({"name": "map.show", "arguments": values})] {
        let paper = json!({"query": "Q", "tools": tools, "gold_bfcl": [gold]});
        assert_eq!(read_row(&paper, &[]).unwrap().body, first.body);
    }
}

#[test]
fn only_irrelevance_questions_need_no_answer_file() {
    let questions = ["live_irrelevance_0-0-0", "multiple_0"].map(bfcl_question).concat();
    let folder = folder(&[("q.json", questions.as_bytes())]);
    let [irrelevance, multiple] = read_path(folder.path(), &[]).try_into().unwrap();
    assert!(
        matches!(irrelevance.unwrap().body, Body::Chat { accepted: Some(calls), .. } if calls.is_empty())
    );
    let missing = folder.path().join("possible_answer").join("q.json");
    assert!(multiple.unwrap_err().message.contains(missing.to_str().unwrap()));
}
