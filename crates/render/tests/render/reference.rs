//! Text, ids and masks against transformers; see `fixtures/transformers_reference.py`.

use std::collections::HashMap;
use std::process::Command;

use serde::Deserialize;

use super::*;

#[derive(Deserialize)]
struct Case {
    conversation: Conversation,
    text: String,
    turns: Vec<Turn>,
}

#[derive(Deserialize)]
struct Turn {
    index: usize,
    prompt: Vec<u32>,
    through: Vec<u32>,
}

#[derive(Deserialize)]
struct Model {
    folder: PathBuf,
    cases: Vec<Case>,
}

fn check(renderer: &Renderer, cases: &[Case]) {
    assert!(!cases.is_empty());
    for Case { conversation, text, turns } in cases {
        assert_eq!(&renderer.text(conversation).unwrap(), text);
        let first = |count| Conversation {
            messages: conversation.messages[..count].to_vec(),
            ..conversation.clone()
        };
        let mut expected_targets = Vec::new();
        for Turn { index, prompt, through } in turns {
            let end = through.iter().rposition(|id| *id == renderer.stop_tokens()[0]).unwrap();
            let question = renderer.question(&first(index + 1)).unwrap();
            assert_eq!(&question.prompt, prompt, "{text}");
            assert_eq!(question.answer, through[prompt.len()..=end], "{text}");
            if conversation.messages[*index].reasoning.is_empty() {
                assert_eq!(&renderer.prompt(&first(*index)).unwrap(), prompt, "{text}");
            }
            expected_targets.extend((prompt.len()..=end).map(|at| through[..=at].to_vec()));
        }

        // Every token of every reply is a target once, after exactly the tokens that it follows there.
        let mut targets = Vec::new();
        for example in renderer.examples(conversation).unwrap().examples {
            let places = (0..example.tokens.len()).filter(|&at| example.supervised[at]);
            targets.extend(places.map(|at| example.tokens[..=at].to_vec()));
        }
        assert!(targets == expected_targets, "{text}");
    }
}

#[test]
fn fixtures_match_transformers() {
    let cases: HashMap<String, Vec<Case>> =
        serde_json::from_str(include_str!("../fixtures/transformers_reference.json")).unwrap();
    check(&tiny(ToolStyle::Compact), &cases["tiny"]);
    check(
        &Renderer::load(&fixture("pieces"), settings(ToolStyle::Json), None).unwrap(),
        &cases["pieces"],
    );
    check(&with_template(TAGGED, ToolStyle::Template).unwrap(), &cases["tagged"]);
    check(&with_template(BARE, ToolStyle::Template).unwrap(), &cases["bare"]);
}

#[test]
#[ignore = "needs the real model and Python"]
fn the_real_model_matches_transformers() {
    let python = std::env::var("DATAPALATE_TEST_PYTHON")
        .expect("set DATAPALATE_TEST_PYTHON to a Python with transformers");
    let script = fixture("transformers_reference.py");
    let output = Command::new(python)
        .arg(script)
        .arg("HuggingFaceTB/SmolLM2-135M-Instruct")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let Model { folder, cases } = serde_json::from_slice(&output.stdout).unwrap();

    let renderer = Renderer::load(&folder, settings(ToolStyle::Compact), None).unwrap();
    check(&renderer, &cases);
    assert_eq!(renderer.decode(renderer.stop_tokens()).unwrap(), "<|im_end|>");
    assert_refused(
        Renderer::load(&folder, settings(ToolStyle::Template), None),
        "`compact` or `json`",
    );
}
