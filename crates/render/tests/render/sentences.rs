//! Plain texts, for an encoder and for a chat model.

use datapalate_render::{Renderer, Settings, ToolStyle};
use serde_json::json;

use super::{assert_refused, dialogue, fixture, settings};

/// Its tokenizer pads and cuts on its own, as published ones do, and has no chat template.
fn encoder(max_tokens: usize, lower_case: bool) -> Renderer {
    let special = |id: u32, content: &str| {
        json!({"id": id, "content": content, "special": true, "normalized": false,
               "single_word": false, "lstrip": false, "rstrip": false})
    };
    let tokenizer = json!({
        "truncation": {"max_length": 3, "strategy": "LongestFirst", "stride": 0},
        "padding": {"strategy": {"Fixed": 9}, "direction": "Right", "pad_id": 0,
                    "pad_type_id": 0, "pad_token": "[UNK]"},
        "added_tokens": [special(0, "[UNK]"), special(1, "[CLS]"), special(2, "[SEP]")],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 3, "##b": 4, "[": 5, "]": 6, "SEP": 7},
        },
    });
    let folder = tempfile::tempdir().unwrap();
    let write = |name, json: String| fs_err::write(folder.path().join(name), json).unwrap();
    write("tokenizer.json", tokenizer.to_string());
    write("sentence_bert_config.json", json!({"do_lower_case": lower_case}).to_string());
    Renderer::load_encoder(folder.path(), Settings { max_tokens, ..settings(ToolStyle::Json) })
        .unwrap()
}

fn tokens(renderer: &Renderer, text: &str) -> (Vec<u32>, usize) {
    let mut rendered = renderer.sentence(text).unwrap();
    let example = rendered.examples.pop().unwrap();
    assert!(!example.supervised[0] && example.supervised[1..].iter().all(|target| *target));
    (example.tokens, rendered.cut_tokens)
}

#[test]
fn an_encoder_frames_a_text_and_cuts_only_the_text() {
    assert_eq!(tokens(&encoder(9, false), "ab A a"), (vec![1, 3, 4, 0, 3, 2], 0));
    assert_eq!(tokens(&encoder(9, true), "ab A a"), (vec![1, 3, 4, 3, 3, 2], 0));
    assert_eq!(tokens(&encoder(3, false), "ab A a"), (vec![1, 3, 2], 3));
    assert_eq!(tokens(&encoder(9, false), ""), (vec![1, 2], 0));
    assert_eq!(tokens(&encoder(9, false), "[SEP]"), (vec![1, 5, 7, 6, 2], 0));
    assert_ne!(encoder(9, false).fingerprint(), encoder(9, true).fingerprint());
    assert_ne!(encoder(9, false).fingerprint(), encoder(8, false).fingerprint());
}

#[test]
fn an_encoder_takes_no_conversation() {
    assert_refused(encoder(9, false).examples(&dialogue(&["a", "ab"])), "encoder");
}

#[test]
fn a_chat_model_reads_the_text_alone() {
    let settings = Settings { max_tokens: 4, ..settings(ToolStyle::Json) };
    let renderer = Renderer::load(&fixture("tiny"), settings, None).unwrap();
    let text = "More words than will ever fit.";
    let all = renderer.encode_text(text).unwrap();
    assert_eq!(tokens(&renderer, text), (all[..4].to_vec(), all.len() - 4));
}

#[test]
fn a_pair_is_framed_as_one_and_its_longer_text_gives_way() {
    let pair = |limit, first, second| {
        let mut rendered = encoder(limit, false).sentence_pair(first, second).unwrap();
        (rendered.examples.remove(0).tokens, rendered.cut_tokens)
    };
    assert_eq!(pair(20, "ab", "a [SEP]"), (vec![1, 3, 4, 2, 3, 5, 7, 6, 2], 0));
    assert_eq!(pair(7, "a a a a a", "["), (vec![1, 3, 3, 3, 2, 5, 2], 2));
    assert_eq!(pair(7, "[", "a a a a a"), (vec![1, 5, 2, 3, 3, 3, 2], 2));
    assert_eq!(pair(8, "a a a a a", "[ [ [ ["), (vec![1, 3, 3, 3, 2, 5, 5, 2], 4));
}
