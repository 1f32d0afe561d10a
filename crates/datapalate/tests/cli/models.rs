//! A model that cannot be used gets a message that says what to do.

use crate::place::{Place, Ran};

const RUN: &str = "run task --agent random";

#[test]
fn an_unsupported_missing_or_changed_model_is_refused() {
    let place = Place::with_tool_repair();
    place.edit("model/config.json", "\"llama\"", "\"gpt2\"");
    place.refuses(RUN, "does not support the `gpt2` architecture");
    place.edit("model/config.json", "\"gpt2\"", "\"llama\"");

    place.edit("task/task.toml", "tools = ", "weights_sha256 = \"00\"\ntools = ");
    place.refuses(RUN, "the recipe is locked to 00");
    place.edit("task/task.toml", "../model", "../elsewhere");
    place.refuses(RUN, "elsewhere");
    assert_eq!(place.count("runs"), 0);
}

#[test]
fn without_a_network_the_message_says_how_to_go_on() {
    let place = Place::new();
    let mut command = place.command("run tool-repair --agent rules");
    let ran = Ran::of(command.env("HF_HUB_CACHE", place.path("hub")).env("HF_HUB_OFFLINE", "1"));
    assert!(
        ran.status != 0 && ran.stderr.contains("SmolLM2") && ran.stderr.contains("HF_HUB_OFFLINE"),
        "{}",
        ran.stderr
    );
}
