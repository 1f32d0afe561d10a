//! Conversations as the vendors' APIs log them.

use datapalate_data::Layout;
use serde_json::{Value, json};

use crate::{assert_refused, chat, read_row};

fn schema(object: &str, integer: &str) -> Value {
    json!({"type": object, "properties": {"floor": {"type": integer}}, "required": ["floor"]})
}

/// What each log holds: two calls whose results came back in the wrong order, and a reply.
fn plain() -> Value {
    let call = |floor| json!({"name": "lift", "arguments": {"floor": floor}});
    json!({
        "tools": [{"name": "lift", "description": "Calls a lift.", "parameters": schema("object", "integer")}],
        "messages": [
            {"role": "system", "content": "Be polite."},
            {"role": "user", "content": "Floors 2 and 5."},
            {"role": "assistant", "reasoning_content": "Two lifts.", "tool_calls": [call(2), call(5)]},
            {"role": "tool", "content": "{\"car\":1}"},
            {"role": "tool", "content": "{\"car\":4}"},
            {"role": "assistant", "content": "On their way."},
        ],
    })
}

fn with(mut row: Value, key: &str, value: Value) -> Value {
    row[key] = value;
    row
}

/// `request` with the reply at the end of its turns.
fn whole(mut request: Value, turns: &str, reply: &Value) -> Value {
    request[turns].as_array_mut().unwrap().push(reply.clone());
    request
}

#[track_caller]
fn assert_plain(layout: Layout, logs: &[Value]) {
    let expected = read_row(&plain(), &[]).unwrap().body;
    for log in logs {
        let row = read_row(log, &[]).unwrap();
        assert_eq!((row.layout, &row.body), (layout, &expected), "{log}");
    }
}

#[test]
fn gemini() {
    let call = |id, floor| json!({"functionCall": {"id": id, "name": "lift", "args": {"floor": floor}}, "thoughtSignature": "c2ln"});
    let result =
        |id, car| json!({"functionResponse": {"id": id, "name": "lift", "response": {"car": car}}});
    let request = json!({
        "systemInstruction": {"parts": [{"text": "Be polite."}]},
        "generationConfig": {"temperature": 0},
        "tools": [{"functionDeclarations": [{"name": "lift", "description": "Calls a lift.", "parameters": schema("OBJECT", "INTEGER")}]}],
        "contents": [
            {"parts": [{"text": "Floors 2 and 5.", "inlineData": null}]},
            {"role": "model", "parts": [{"text": "Two lifts.", "thought": true}, call("a", 2.0), call("b", 5.0)]},
            {"role": "user", "parts": [result("b", 4), result("a", 1)]},
        ],
    });
    let reply = json!({"role": "model", "parts": [{"text": "On their way."}]});
    let candidate = json!({"content": reply, "finishReason": "STOP"});
    let row = whole(request.clone(), "contents", &reply);
    let snake = [
        ("Instruction", "_instruction"),
        ("Declarations", "_declarations"),
        ("nCall", "n_call"),
        ("nResponse", "n_response"),
    ];
    let snake =
        snake.iter().fold(row.to_string(), |text, (camel, snake)| text.replace(camel, snake));
    let response = json!({"candidates": [candidate]});
    assert_plain(
        Layout::Gemini,
        &[
            row,
            snake.parse().unwrap(),
            json!({"request": request, "response": response, "status": ""}),
            json!({"request": request.to_string(), "response": response.to_string()}),
            with(request.clone(), "candidates", json!([candidate])),
        ],
    );
    assert_refused(
        with(request, "candidates", json!([candidate, candidate])),
        "candidates",
        "2 replies",
    );
    let blocked = json!({"promptFeedback": {"blockReason": "SAFETY"}}).to_string();
    assert_refused(
        json!({"contents": [{"parts": ["Hi"]}], "response": blocked}),
        "response",
        "no reply",
    );
    let picture = json!({"contents": [{"parts": [{"fileData": {"fileUri": "gs://a"}}]}, reply]});
    assert!(read_row(&picture, &["--ignore *"]).is_err());
    assert_refused(picture, "contents[0].parts[0].fileData", "would be lost");
}

#[test]
fn geminis_results_without_ids_follow_their_calls_by_name() {
    let calls = ["a", "b", "a"].map(|name| json!({"functionCall": {"name": name}}));
    let results = [("b", "2"), ("a", "1"), ("a", "3")]
        .map(|(name, text)| json!({"functionResponse": {"name": name, "response": text}}));
    let row = json!({"contents": [
        {"role": "user", "parts": ["Go."]}, {"role": "model", "parts": calls}, {"role": "function", "parts": results},
    ]});
    assert_eq!(
        String::from_iter(chat(&row, &[]).messages.into_iter().map(|turn| turn.content)),
        "Go.123"
    );
}

#[test]
fn bedrock() {
    let call = |id, floor| json!({"toolUse": {"toolUseId": id, "name": "lift", "input": {"floor": floor}}});
    let result = |id, car| json!({"toolResult": {"toolUseId": id, "status": "success", "content": [{"json": {"car": car}}]}});
    let cache = json!({"cachePoint": {"type": "default"}});
    let spec = json!({"name": "lift", "description": "Calls a lift.", "inputSchema": {"json": schema("object", "integer")}});
    let thought =
        json!({"reasoningContent": {"reasoningText": {"text": "Two lifts.", "signature": "c2ln"}}});
    let request = json!({
        "system": [{"text": "Be polite."}, cache],
        "toolConfig": {"tools": [{"toolSpec": spec}, cache]},
        "messages": [
            {"role": "user", "content": [{"text": "Floors 2 and 5."}]},
            {"role": "assistant", "content": [thought, call("a", 2), call("b", 5)]},
            {"role": "user", "content": [result("b", 4), result("a", 1)]},
        ],
    });
    let reply = json!({"role": "assistant", "content": [{"text": "On their way."}]});
    let response = json!({"output": {"message": reply}, "stopReason": "end_turn"});
    assert_plain(
        Layout::Bedrock,
        &[
            whole(request.clone(), "messages", &reply),
            json!({"recordId": "r", "modelInput": request, "modelOutput": response}),
            json!({"input": {"inputBodyJson": request}, "output": {"outputBodyJson": response}}),
            with(request, "output", json!({"message": reply})),
        ],
    );
}

#[test]
fn responses() {
    let call = |id, floor| json!({"type": "function_call", "id": "fc", "call_id": id, "name": "lift", "arguments": json!({"floor": floor}).to_string(), "status": "completed"});
    let result = |id, car| json!({"type": "function_call_output", "call_id": id, "output": json!({"car": car}).to_string()});
    let request = json!({
        "instructions": "Be polite.",
        "tools": [{"type": "function", "name": "lift", "description": "Calls a lift.", "parameters": schema("object", "integer"), "strict": true}],
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Floors 2 and 5."}]},
            {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": "Two lifts."}], "encrypted_content": "c2ln"},
            call("a", 2), call("b", 5), result("b", 4), result("a", 1),
        ],
    });
    let reply = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "On their way.", "annotations": []}]});
    let output = json!([{"type": "reasoning", "summary": []}, reply]);
    assert_plain(
        Layout::Responses,
        &[
            whole(request.clone(), "input", &reply),
            with(request.clone(), "output", output.clone()),
            json!({"request": request, "response": {"output": output}}),
            json!({"custom_id": "c", "body": request, "response": {"body": {"output": output}}}),
        ],
    );
    let short = json!({"instructions": "Be polite.", "input": "Up.", "output": output});
    assert_eq!(chat(&short, &[]).messages.len(), 3);
    assert_refused(
        with(short, "previous_response_id", json!("r1")),
        "previous_response_id",
        "earlier part",
    );
    let (asked, response) = (json!({"input": "Up."}), json!({"output": output}).to_string());
    assert_eq!(
        chat(&json!({"request": asked, "response": response}), &[]).messages[1].content,
        "On their way."
    );
    assert_refused(
        json!({"request": asked, "response": response[..30]}),
        "response",
        "invalid JSON",
    );
    let search = json!({"type": "web_search_call", "id": "ws"});
    assert_refused(whole(request, "input", &search), "input[6].type", "web_search_call");
}

#[test]
fn chat_completions_and_harmony() {
    let mut request = plain();
    let reply = request["messages"].as_array_mut().unwrap().pop().unwrap();
    let mut harmony = plain();
    let call = |floor| json!({"role": "assistant", "channel": "commentary", "recipient": "functions.lift", "content": json!({"floor": floor}).to_string()});
    let thought = json!({"role": "assistant", "channel": "analysis", "content": "Two lifts."});
    harmony["messages"].as_array_mut().unwrap().splice(2..3, [thought, call(2), call(5)]);
    let pair =
        json!({"request": request, "response": {"choices": [{"index": 0, "message": reply}]}});
    assert_eq!(
        chat(
            &pair,
            &["messages=request.messages", "completion=response.choices.0.message.content"]
        ),
        chat(&plain(), &[])
    );
    assert_plain(Layout::OpenAi, &[pair, harmony]);
}

#[test]
fn json_that_is_the_answer_stays_text() {
    let answer = r#"{"role": "assistant", "content": "Hello"}"#;
    assert_eq!(
        chat(&json!({"prompt": "Write a message.", "completion": answer}), &[]).messages[1].content,
        answer
    );
}

#[test]
fn a_system_prompt_and_tools_are_found_wherever_an_sdk_keeps_them() {
    let (ask, answer) =
        (json!({"role": "user", "content": "Hi"}), json!({"role": "assistant", "content": "Ho"}));
    let tools = json!([{"name": "lift", "parameters": schema("object", "integer")}]);
    let plain = json!({"system": "Be polite.", "tools": tools, "messages": [ask, answer]});
    let config = json!({"temperature": 0, "system_instruction": "Be polite.", "tools": [{"function_declarations": tools}]});
    let candidates =
        json!({"candidates": [{"content": {"role": "model", "parts": [{"text": "Ho"}]}}]});
    let echo = json!({"object": "response", "instructions": "Be polite.", "output": [{"type": "message", "role": "assistant", "content": "Ho"}]});
    for log in [
        json!({"config": config, "contents": [{"role": "user", "parts": [{"text": "Hi"}]}], "response": candidates}),
        json!({"request": {"config": config, "contents": "Hi"}, "response": candidates}),
        json!({"request": {"input": "Hi", "tools": tools}, "response": echo}),
        with(plain.clone(), "messages", json!([{"role": "system", "content": ""}, ask, answer])),
    ] {
        assert_eq!(chat(&log, &[]), chat(&plain, &[]), "{log}");
    }
}

#[test]
fn a_response_that_failed_or_goes_on_from_a_prefilled_reply_is_refused() {
    let ask = json!({"role": "user", "content": "Hi"});
    let reply = |text| json!({"role": "assistant", "content": [{"type": "text", "text": text}]});
    let log = |last, response| json!({"request": {"messages": [ask, last]}, "response": response});
    assert_refused(log(reply("{"), reply("\"a\": 1}")), "response", "join the two");
    assert_eq!(chat(&log(reply("Ho"), reply("Ho")), &[]).messages.len(), 2);
    assert_refused(
        log(ask.clone(), json!({"error": {"message": "Slow down"}})),
        "response",
        "failed",
    );
}

#[test]
fn a_mask_counts_among_a_messages_metadata_and_a_measurement_does_not() {
    let is_masked = |metadata: Value| {
        let ask = json!({"role": "user", "content": "Hi"});
        let first = json!({"role": "assistant", "content": "No", "metadata": metadata});
        let row = json!({"messages": [ask, first, ask, {"role": "assistant", "content": "Ho"}]});
        chat(&row, &[]).messages[1].masked
    };
    assert!(is_masked(json!({"weight": 0})) && !is_masked(json!({"loss": 2.5})));
}
