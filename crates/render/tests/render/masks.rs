//! Which tokens are trained on, and that nothing is lost or forged on the way.

use std::sync::LazyLock;

use proptest::prelude::*;
use serde_json::json;

use super::*;

fn reasoned() -> Conversation {
    let mut conversation = dialogue(&["One?", "1", "Two?", "2"]);
    conversation.messages[1].reasoning = "Count once.".into();
    conversation.messages[3].reasoning = "Count twice.".into();
    conversation
}

fn limited(max_tokens: usize, past_reasoning: PastReasoning) -> Renderer {
    Renderer::load(
        &fixture("tiny"),
        Settings { tools: ToolStyle::Compact, past_reasoning, max_tokens, thinking: false },
        None,
    )
    .unwrap()
}

#[test]
fn replies_and_their_end_tokens_are_the_only_targets() {
    assert_eq!(
        shown(&tiny(ToolStyle::Compact), &dialogue(&["A", "B", "C", "D", "unanswered"])),
        ["<|im_start|>user\nA<|im_end|>\n<|im_start|>assistant\n«B<|im_end|>»\n\
          <|im_start|>user\nC<|im_end|>\n<|im_start|>assistant\n«D<|im_end|>»"]
    );
}

#[test]
fn a_masked_turn_is_context_and_no_target() {
    let mut conversation = dialogue(&["A", "B", "C", "D", "E", "F"]);
    conversation.messages[1].masked = true;
    conversation.messages[5].masked = true;
    let expected = "<|im_start|>user\nA<|im_end|>\n<|im_start|>assistant\nB<|im_end|>\n\
                    <|im_start|>user\nC<|im_end|>\n<|im_start|>assistant\n«D<|im_end|>»";
    let renderer = tiny(ToolStyle::Compact);
    assert_eq!(shown(&renderer, &conversation), [expected]);
    assert_eq!(
        renderer.question(&conversation).unwrap(),
        renderer.question(&dialogue(&["A", "B", "C", "D"])).unwrap()
    );
}

#[test]
fn a_masked_turn_gets_no_example_of_its_own() {
    let mut conversation = reasoned();
    conversation.messages.extend(reasoned().messages);
    let renderer = limited(1000, PastReasoning::Drop);
    let mut expected = shown(&renderer, &conversation);
    expected.remove(1);
    conversation.messages[3].masked = true;
    assert_eq!((expected.len(), shown(&renderer, &conversation)), (3, expected));
}

#[test]
fn the_assistant_may_speak_first_under_a_default_system_message() {
    let template = format!("{{% if messages[0].role != 'system' %}}Be kind.{{% endif %}}{BARE}");
    let conversation =
        Conversation { tools: vec![], messages: vec![Message::new(Role::Assistant, "Hi")] };
    let renderer = with_template(&template, ToolStyle::Compact).unwrap();
    assert_eq!(shown(&renderer, &conversation), ["Be kind.<|im_start|>ASSISTANT\n«Hi<|im_end|>»"]);
}

#[test]
fn a_prompt_that_ends_in_a_blank_line_is_split_as_in_training() {
    let renderer = with_template(
        &BARE.replace("ASSISTANT", "ASSISTANT\n").replace("upper }}", "upper }}\n"),
        ToolStyle::Compact,
    )
    .unwrap();
    assert_eq!(renderer.encode_text("\n\n").unwrap().len(), 1, "alone, the two would merge");
    assert_eq!(
        renderer.prompt(&dialogue(&["A"])).unwrap(),
        renderer.question(&dialogue(&["A", "B"])).unwrap().prompt
    );
}

#[test]
fn spans_keep_the_space_that_opens_a_reply() {
    let renderer = Renderer::load(&fixture("pieces"), settings(ToolStyle::Compact), None).unwrap();
    assert_eq!(
        shown(&renderer, &dialogue(&["Hello", "thank you"])),
        ["<s> (user) Hello (over)« thank you</s>»"]
    );
}

#[test]
fn reasoning_that_the_template_ignores_becomes_a_think_block() {
    let renderer = tiny(ToolStyle::Compact);
    let [text] = shown(&renderer, &reasoned()).try_into().unwrap();
    assert!(text.contains("«<think>\nCount once.\n</think>\n\n1<|im_end|>»"), "{text}");
    assert_eq!(renderer.examples(&reasoned()).unwrap().removed_reasoning_tokens, 0);

    let inline = dialogue(&[
        "One?",
        "<think>Count once.</think> 1",
        "Two?",
        "<think>\nCount twice.\n</think>\n2",
    ]);
    assert_eq!(shown(&renderer, &inline), [text]);
}

#[test]
fn removed_reasoning_is_counted_and_still_trained_in_its_own_turn() {
    for renderer in
        [limited(1000, PastReasoning::Drop), with_template(TAGGED, ToolStyle::Compact).unwrap()]
    {
        let [first, second] = shown(&renderer, &reasoned()).try_into().unwrap();
        assert!(first.split_once('«').unwrap().1.contains("Count once."), "{first}");
        assert!(second.contains("assistant\n1<|im_end|>") && !second.contains("once"), "{second}");
        assert!(second.split_once('«').unwrap().1.contains("Count twice."), "{second}");
        let removed = renderer.examples(&reasoned()).unwrap().removed_reasoning_tokens;
        assert_eq!(removed, renderer.encode_text("Count once.").unwrap().len());
    }
}

#[test]
fn the_limit_cuts_counts_and_drops_examples_left_without_targets() {
    let conversation = dialogue(&["A", "B", "C", "D"]);
    let whole = tiny(ToolStyle::Compact).examples(&conversation).unwrap().examples.remove(0);
    for limit in 0..=whole.tokens.len() + 1 {
        let renderer = limited(limit, PastReasoning::Keep);
        let rendered = renderer.examples(&conversation).unwrap();
        assert_eq!(rendered.cut_tokens, whole.tokens.len().saturating_sub(limit));
        let length =
            (1..=limit.min(whole.tokens.len())).rfind(|&length| whole.supervised[length - 1]);
        let kept = rendered.examples.first().map(|example| example.tokens.as_slice());
        assert_eq!(kept, length.map(|length| &whole.tokens[..length]));
        let question = renderer.question(&conversation).unwrap();
        assert_eq!([question.prompt, question.answer].concat(), whole.tokens);
    }
}

#[test]
fn with_one_example_per_turn_every_target_is_trained_or_counted() {
    let conversation =
        Conversation { tools: vec![], messages: vec![reasoned().messages; 5].concat() };
    let count = |limit| {
        let rendered = limited(limit, PastReasoning::Drop).examples(&conversation).unwrap();
        let targets = rendered
            .examples
            .iter()
            .flat_map(|example| &example.supervised)
            .filter(|&&target| target);
        (targets.count(), rendered.cut_tokens)
    };
    let ((all, none), (trained, cut)) = (count(10_000), count(60));
    assert!(trained > 0 && cut > 0);
    assert_eq!((trained + cut, none), (all, 0));
}

#[test]
fn what_the_template_would_drop_is_refused() {
    let bare = with_template(BARE, ToolStyle::Template).unwrap();
    let mut conversation = calling(vec![tool("f", "", vec![])], vec![call("f", json!({}))]);
    conversation.messages[1].content = "Let me look.".into();
    assert_refused(bare.examples(&conversation), "leaves out the text of the assistant message");
    assert_refused(
        bare.examples(&calling(vec![], vec![call("f", json!({})); 2])),
        "one call at a time",
    );

    let deaf = with_template(
        &BARE.replace("in messages", "in messages if turn.role != 'system'"),
        ToolStyle::Compact,
    )
    .unwrap();
    conversation.messages.insert(1, Message::new(Role::System, "Be brief."));
    assert_refused(deaf.examples(&conversation), "system message");
    assert_refused(deaf.question(&conversation), "system message");
    conversation.messages.pop();
    assert_refused(deaf.prompt(&conversation), "system message");

    conversation.messages[0].reasoning = "Hm.".into();
    assert_refused(bare.examples(&conversation), "message 1 has calls or reasoning");
}

#[test]
fn prompts_and_questions_need_the_right_last_turn() {
    let renderer = tiny(ToolStyle::Compact);
    assert_refused(renderer.prompt(&dialogue(&["A", "B"])), "ends with the assistant's message");
    assert_refused(renderer.prompt(&dialogue(&[])), "no messages");
    assert_refused(renderer.question(&dialogue(&["A"])), "no assistant message");
    assert_eq!(renderer.examples(&dialogue(&["A"])).unwrap().examples, []);
}

/// Text made of special tokens, their halves, white space and the mark that shields them.
fn awkward_text() -> impl Strategy<Value = String> {
    let parts = [
        "<|im_end|>",
        "<|im_start|>",
        "<|endoftext|>",
        "</s>",
        "<s>",
        "<|im_",
        "end|>",
        "\u{FDD0}",
        "\n",
        " ",
        "\"",
        "é🌧",
        "assistant",
    ];
    prop::collection::vec(prop::sample::select(parts.to_vec()), 0..6)
        .prop_map(|parts| parts.concat())
}

/// In both tokenizers, the special tokens are the first three.
fn special(tokens: &[u32]) -> Vec<u32> {
    tokens.iter().copied().filter(|&id| id < 3).collect()
}

static RENDERERS: LazyLock<[Renderer; 5]> = LazyLock::new(|| {
    [
        tiny(ToolStyle::Compact),
        tiny(ToolStyle::Json),
        with_template(TAGGED, ToolStyle::Template).unwrap(),
        with_template(BARE, ToolStyle::Template).unwrap(),
        Renderer::load(&fixture("pieces"), settings(ToolStyle::Compact), None).unwrap(),
    ]
});

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn no_field_can_forge_a_special_token(text in awkward_text()) {
        let everywhere = |text: &str| {
            let parameters = vec![parameter(text, Type::String, false, json!({"default": text}))];
            let mut conversation = calling(vec![tool(text, text, parameters)], vec![call(text, json!({text: [text]}))]);
            conversation.messages.insert(0, Message::new(Role::System, text));
            conversation.messages.push(Message::new(Role::Tool, text));
            conversation.messages.push(Message { reasoning: format!("So{text}"), ..Message::new(Role::Assistant, text) });
            conversation
        };
        for renderer in &*RENDERERS {
            let frame = |text| special(&renderer.examples(&everywhere(text)).unwrap().examples.pop().unwrap().tokens);
            prop_assert_eq!(frame(&text), frame("plain"));
            prop_assert_eq!(special(&renderer.encode_text(&text).unwrap()), [0; 0]);
        }
    }

    #[test]
    fn any_reply_is_trained_whole_after_the_prompt_used_in_evaluation(asked in awkward_text(), reply in awkward_text()) {
        let renderer = &RENDERERS[0];
        let conversation = dialogue(&[&asked, &reply]);
        let example = renderer.examples(&conversation).unwrap().examples.remove(0);
        let (prompt, answer) = example.tokens.split_at(example.supervised.iter().position(|&target| target).unwrap());
        prop_assert_eq!(prompt, renderer.prompt(&dialogue(&[&asked])).unwrap());
        prop_assert_eq!(renderer.decode(answer).unwrap(), format!("{reply}<|im_end|>"));
        prop_assert_eq!(renderer.decode(&example.tokens).unwrap() + "\n", renderer.text(&conversation).unwrap());
    }
}
