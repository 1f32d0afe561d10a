//! The published templates of popular models; see `fixtures/popular_templates.py`.

use std::process::Command;

use datapalate_render::Question;
use serde::Deserialize;

use super::*;

#[derive(Deserialize)]
struct Published {
    name: String,
    plain: String,
    thinking: String,
    with_system: Option<String>,
}

fn asking(has_system: bool, reasoning: &str) -> Conversation {
    let mut conversation = dialogue(&["Is 7 prime?", "Yes."]);
    conversation.messages[1].reasoning = reasoning.into();
    conversation.messages.splice(..0, has_system.then(|| Message::new(Role::System, "Be brief.")));
    conversation
}

/// The prompt, and what is read from a model that writes just what it was trained to.
fn perfectly(renderer: &Renderer, conversation: &Conversation) -> (String, String) {
    let Question { prompt, answer } = renderer.question(conversation).unwrap();
    let trained = renderer.examples(conversation).unwrap().examples.pop().unwrap();
    assert_eq!(trained.tokens, [prompt.as_slice(), &answer].concat());
    let (last, written) = answer.split_last().unwrap();
    assert!(renderer.stop_tokens().contains(last));
    (renderer.decode(&prompt).unwrap(), renderer.reply(&prompt, written).unwrap())
}

fn check(folder: &Path, Published { name, plain, thinking, with_system }: Published) {
    println!("{name}");
    let load = |thinking| {
        Renderer::load(
            &folder.join(&name),
            Settings { thinking, ..settings(ToolStyle::Compact) },
            None,
        )
        .unwrap()
    };
    let (usual, free) = (load(false), load(true));
    for (has_system, reasoning) in
        [(false, ""), (true, ""), (false, "No factor."), (true, "No factor.")]
    {
        for renderer in [&usual, &free] {
            let mut conversation = asking(has_system, reasoning);
            let (prompt, reply) = perfectly(renderer, &conversation);
            let (thought, answer) = reply.rsplit_once("</think>").unwrap_or(("", &reply));
            assert_eq!((thought.replace("<think>", "").trim(), answer.trim()), (reasoning, "Yes."));
            assert_eq!(prompt.contains("Be brief."), has_system);
            conversation.messages.extend(asking(false, reasoning).messages);
            assert_eq!(shown(renderer, &conversation).concat().matches("Yes.").count().min(2), 2);
            perfectly(renderer, &conversation);
        }
    }

    // R1's reasoning cannot be turned off, so we close it.
    let closed =
        |prompt: String| prompt + if name == "deepseek_r1_distill" { "\n</think>\n\n" } else { "" };
    assert_eq!(perfectly(&usual, &asking(false, "")).0, closed(plain));
    if let Some(prompt) = with_system {
        assert_eq!(perfectly(&usual, &asking(true, "")).0, closed(prompt));
    }
    // Its reasoning has a channel of its own, which only its tool calls show.
    if name != "gemma4" {
        assert_eq!(perfectly(&usual, &asking(false, "No factor.")).0, thinking);
        assert_eq!(
            free.decode(&free.prompt(&dialogue(&["Is 7 prime?"])).unwrap()).unwrap(),
            thinking
        );
    }

    let calls = vec![call("f", serde_json::json!({"x": 1}))];
    let conversation = calling(vec![tool("f", "Does it", vec![])], calls.clone());
    assert_eq!(usual.parse_calls(&perfectly(&usual, &conversation).1), Ok(calls));
    let first = usual.question(&conversation).unwrap().answer[0];
    assert!(!usual.false_starts().contains(&first));
}

#[test]
#[ignore = "needs Python"]
fn a_perfect_reply_is_read_as_such_with_and_without_a_system_turn_and_thinking() {
    let (python, folder) =
        (std::env::var("DATAPALATE_TEST_PYTHON").unwrap(), TempDir::new().unwrap());
    let mut command = Command::new(python);
    let output = command.arg(fixture("popular_templates.py")).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let all: Vec<Published> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(all.len(), 21);
    all.into_iter().for_each(|published| check(folder.path(), published));
}

#[test]
fn a_system_turn_that_a_template_moves_goes_into_the_first_request() {
    let only_at_the_end = "{% for m in messages if m.role != 'system' %}<|im_start|>{{ m.role }}\n\
        {% if loop.last and m.role == 'user' and messages[0].role == 'system' %}{{ messages[0].content }}{% endif %}\
        {{ m.content }}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";
    let renderer = with_template(only_at_the_end, ToolStyle::Compact).unwrap();
    assert_eq!(
        shown(&renderer, &asking(true, "")),
        [
            "<|im_start|>user\nBe brief.\n\nIs 7 prime?<|im_end|><|im_start|>assistant\n«Yes.<|im_end|>»"
        ]
    );
}
