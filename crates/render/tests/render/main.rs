//! The renderer from outside, on small tokenizers and templates.

mod loading;
mod masks;
mod popular;
mod reference;
mod replies;
mod sentences;
mod styles;

use std::path::{Path, PathBuf};

use datapalate_data::{Call, Conversation, Message, Parameter, Role, Tool, Type};
use datapalate_render::{Error, PastReasoning, Renderer, Settings, ToolStyle};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use tempfile::TempDir;

const TAGGED: &str = include_str!("../fixtures/templates/tagged.jinja");
const BARE: &str = include_str!("../fixtures/templates/bare.jinja");

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn settings(tools: ToolStyle) -> Settings {
    Settings { tools, past_reasoning: PastReasoning::Keep, max_tokens: 100_000, thinking: false }
}

fn tiny(tools: ToolStyle) -> Renderer {
    Renderer::load(&fixture("tiny"), settings(tools), None).unwrap()
}

/// A copy of the tiny model's folder, with some files added or replaced.
fn tiny_folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in ["tokenizer.json", "tokenizer_config.json"] {
        fs_err::copy(fixture("tiny").join(name), folder.path().join(name)).unwrap();
    }
    for (name, text) in files {
        fs_err::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn with_template(template: &str, tools: ToolStyle) -> Result<Renderer, Error> {
    Renderer::load(tiny_folder(&[("chat_template.jinja", template)]).path(), settings(tools), None)
}

/// The user and the assistant in turn.
fn dialogue(texts: &[&str]) -> Conversation {
    let roles = [Role::User, Role::Assistant].into_iter().cycle();
    let messages = roles.zip(texts).map(|(role, text)| Message::new(role, *text)).collect();
    Conversation { tools: Vec::new(), messages }
}

/// One question, and `calls` as the answer.
fn calling(tools: Vec<Tool>, calls: Vec<Call>) -> Conversation {
    let mut conversation = Conversation { tools, ..dialogue(&["Go.", ""]) };
    conversation.messages[1].calls = calls;
    conversation
}

fn call(name: &str, arguments: Value) -> Call {
    Call { name: name.into(), arguments: arguments.as_object().unwrap().clone() }
}

fn tool(name: &str, description: &str, parameters: Vec<Parameter>) -> Tool {
    Tool { name: name.into(), description: description.into(), parameters }
}

fn parameter(name: &str, kind: Type, required: bool, details: Value) -> Parameter {
    let details = details.as_object().unwrap().clone();
    Parameter { name: name.into(), kind, description: "About it".into(), required, details }
}

/// Each example as text, with the supervised runs between « and ».
fn shown(renderer: &Renderer, conversation: &Conversation) -> Vec<String> {
    let mark = |(text, supervised)| if supervised { format!("«{text}»") } else { text };
    let examples = renderer.examples(conversation).unwrap().examples;
    examples
        .iter()
        .map(|example| renderer.spans(example).unwrap().into_iter().map(mark).collect())
        .collect()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}
