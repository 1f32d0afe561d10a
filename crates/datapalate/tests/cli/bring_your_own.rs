//! One conversation gives the same tokens however it was saved, and so does its stored copy.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::place::{Place, Ran, animals, jsonl};

fn tokens(place: &Place, arguments: &str) -> Value {
    place.json(&format!("check task {arguments}"))["tokens_sha256"].clone()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_chat_has_the_same_tokens_in_every_layout_and_container() {
    let place = Place::with_animals("");
    let pairs = [("Größe; \"zwei\",\nbitte?", "2"), ("Hi", "Hello")];
    let rows = |row: fn(&str, &str) -> Value| pairs.map(|(prompt, reply)| row(prompt, reply));
    let plain = rows(|p, r| json!({"prompt": p, "completion": r}));
    let clean = jsonl(plain.clone());
    place.write("clean.jsonl", &clean);
    let parts = |p: &str, r: &str| json!({"Messages": [{"role": "Human", "content": [{"type": "text", "text": p}]}, {"role": "GPT", "content": r}], "extra": 1});
    let table = "\u{feff}Export of May\r\n\r\nPrompt;Completion;Note\r\n\"Größe; \"\"zwei\"\",\nbitte?\";2;x\r\n;;\r\nHi;Hello;\r\n";
    let files: [(&str, Vec<u8>); 9] = [
        ("windows.json", format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")).into()),
        ("array.json", format!("{:#}", json!(plain)).into()),
        ("packed.jsonl.gz", gzip(&clean)),
        ("table.csv", table.into()),
        ("parts.jsonl", jsonl(rows(parts)).into()),
        ("alpaca.jsonl", jsonl(rows(|p, r| json!({"instruction": p, "input": "", "output": r}))).into()),
        ("sharegpt.jsonl", jsonl(rows(|p, r| json!({"conversations": [{"from": "human", "value": p}, {"from": "gpt", "value": r}]}))).into()),
        ("shards/a.jsonl", jsonl([plain[0].clone()]).into()),
        ("shards/b.jsonl", jsonl([plain[1].clone()]).into()),
    ];
    files.iter().for_each(|(name, content)| place.write(name, content));
    place.write_rows("odd.jsonl", rows(|p, r| json!({"in": p, "out": {"text": r}})));

    let expected = tokens(&place, "clean.jsonl");
    let others =
        ["shards", "shards/*.jsonl", "odd.jsonl --map prompt=in --map completion=out.text"];
    for source in files[..7].iter().map(|(name, _)| *name).chain(others) {
        assert_eq!(tokens(&place, source), expected, "{source}");
    }
    assert_ne!(tokens(&place, "shards/a.jsonl"), expected);
    place.refuses("check task odd.jsonl", "--map");
}

#[test]
fn a_tool_call_has_the_same_tokens_in_every_layout() {
    let place = Place::with_tool_repair();
    let (query, arguments) = ("Weather in Oslo?", json!({"city": "Oslo"}));
    let schema =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    let tools = json!([{"type": "function", "function": {"name": "weather", "description": "Look", "parameters": schema}}]);
    let flat = json!([{"name": "weather", "description": "Look", "parameters": {"city": {"type": "str"}}}]);
    let call = json!({"name": "weather", "arguments": arguments});
    let openai = |tools: Value, arguments: Value, content: Value| {
        let calls =
            json!([{"type": "function", "function": {"name": "weather", "arguments": arguments}}]);
        json!({"tools": tools, "messages": [{"role": "user", "content": query}, {"role": "assistant", "content": content, "tool_calls": calls}]})
    };
    let with_reply = |role: &str, content: String| json!({"tools": tools.to_string(), "messages": [{"role": "user", "content": query}, {"role": role, "content": content}]});
    let rows = [
        json!({"query": query, "tools": flat, "gold_calls": [call], "category": "simple"}),
        json!({"query": query, "tools": flat.to_string(), "answers": json!([call]).to_string(), "extra": 1}),
        openai(tools.clone(), arguments.clone(), json!(null)),
        openai(json!(tools.to_string()), json!(arguments.to_string()), json!("")),
        with_reply("tool_call", call.to_string()),
        with_reply("assistant", format!("<tool_call>\n{call}\n</tool_call>")),
    ];
    let hashes = rows.map(|row| {
        place.write_rows("row.jsonl", [row]);
        tokens(&place, "row.jsonl")
    });
    assert!(hashes.iter().all(|hash| *hash == hashes[0]), "{hashes:?}");
}

#[test]
fn the_stored_copy_of_a_dataset_has_the_tokens_of_the_original() {
    let place = Place::with_animals("--metric likelihood");
    let call = json!({"type": "function", "id": "1", "function": {"name": "add", "arguments": "{\"a\": 1.0, \"b\": [2]}"}});
    let tool = json!({"name": "add", "parameters": {"type": "object", "properties": {"a": {"type": "number", "enum": [1.0]}, "b": {}}}});
    let messages = json!([
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Add these."},
        {"role": "assistant", "content": "One moment.", "reasoning_content": "Use the tool.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "3"},
        {"role": "assistant", "content": " 3\n"},
    ]);
    let choice = json!({"question": "Which?", "choices": ["1", "0"], "answer_index": 0});
    place.write_rows(
        "rich.jsonl",
        [
            json!({"tools": [tool], "messages": messages}),
            choice,
            json!({"question": "Who?", "answers": ["A", "B"]}),
        ],
    );
    let hash =
        place.json("compare task rich.jsonl --seeds 1")["datasets"][0]["dataset_sha256"].clone();
    assert_eq!(
        tokens(&place, &format!("store/files/{}", hash.as_str().unwrap())),
        tokens(&place, "rich.jsonl")
    );
}

#[test]
fn a_file_on_the_hub_is_read_through_the_standard_cache() {
    let (place, content) = (Place::with_animals(""), jsonl(animals(0..3)));
    place.write("local.jsonl", &content);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let status = if head[0].contains("/datasets/some/rows/resolve/") {
                "200 OK"
            } else {
                "404 Not Found"
            };
            let (commit, length) = ("a".repeat(40), content.len());
            let body = if head[0].starts_with("HEAD") { "" } else { &content };
            let headers = format!(
                "ETag: \"abc\"\r\nX-Repo-Commit: {commit}\r\nContent-Length: {length}\r\nConnection: close"
            );
            write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").unwrap();
        }
    });
    for offline in ["0", "1"] {
        let mut command = place.command("check task hf://datasets/some/rows/train.jsonl --json");
        command
            .env("HF_ENDPOINT", &endpoint)
            .env("HF_HUB_CACHE", place.path("hub"))
            .env("HF_HUB_OFFLINE", offline);
        let check: Value =
            serde_json::from_str(&Ran::of(&mut command).ending_with(0).stdout).unwrap();
        assert_eq!(check["tokens_sha256"], tokens(&place, "local.jsonl"));
    }
    assert!(place.path("hub/datasets--some--rows/snapshots").is_dir());
}

#[test]
fn what_could_be_read_in_two_ways_is_refused_with_the_choice() {
    let place = Place::with_animals("");
    for (row, words) in [
        (json!({"prompt": "Translate.", "input": "hola", "output": "hello"}), "--map input=input"),
        (
            json!({"question": "Who?", "Passage": "Ann won.", "answer": "Ann"}),
            "--map context=Passage",
        ),
        (
            json!({"question": "Who?", "option1": "Ann", "option2": "Bo", "answer": "1"}),
            "counts from 0 or 1",
        ),
        (
            json!({"question": "Who?", "options": ["Ann", "Bo"], "answer": 2}),
            "seems to count from 1",
        ),
        (json!({"prompt": "List primes.", "completion": [2, 3, 5]}), "one answer or several"),
    ] {
        place.write_rows("row.jsonl", [row]);
        place.refuses("check task row.jsonl", words);
    }
    let row =
        |prompt: &str, input: &str| json!({"prompt": prompt, "input": input, "output": "hello"});
    for (name, row) in [
        ("apart", row("Translate.", "hola")),
        ("whole", row("Translate.\n\nhola", "")),
        ("bare", row("Translate.", "")),
    ] {
        place.write_rows(&format!("{name}.jsonl"), [row]);
    }
    assert_eq!(tokens(&place, "apart.jsonl --map input=input"), tokens(&place, "whole.jsonl"));
    assert_eq!(tokens(&place, "apart.jsonl --map input="), tokens(&place, "bare.jsonl"));
}
