//! Marks that leave a turn out of the loss.

use datapalate_data::{Conversation, Message, Role};
use serde_json::{Value, json};

use crate::nothing_lost::trusted;
use crate::{assert_refused, chat};

/// Two exchanges, with `mark` on the message at `place`.
fn marked(place: usize, key: &str, mark: Value) -> Value {
    let turns =
        [("user", "Spell ewe."), ("assistant", "you"), ("user", "No."), ("assistant", "ewe")];
    let mut row =
        json!({"messages": turns.map(|(role, text)| json!({"role": role, "content": text}))});
    row["messages"][place][key] = mark;
    row
}

fn masks(conversation: Conversation) -> Vec<bool> {
    conversation.messages.iter().map(|message| message.masked).collect()
}

#[test]
fn every_trainers_mark_is_honoured() {
    for (key, off, on) in [
        ("weight", json!(0), json!(1)),
        ("loss", json!(false), json!(true)),
        ("train", json!("False"), json!("True")),
        ("training", json!(false), json!(null)),
        ("trainable", json!(false), json!(true)),
        ("masked", json!(true), json!(false)),
        ("loss_weight", json!(0.0), json!(1.0)),
        ("loss_mask", json!(0), json!(1)),
        ("step_loss_mask", json!("0"), json!("")),
        ("loss_scale", json!(0), json!(1)),
    ] {
        let row = marked(1, key, off.clone());
        assert_eq!(masks(chat(&row, &[])), [false, true, false, false], "{key}");
        assert_eq!(masks(chat(&row, &["--ignore *"])), [false, true, false, false], "{key}");
        assert_eq!(masks(chat(&row, &[&format!("--ignore {key}")])), [false; 4], "{key}");
        assert_eq!(masks(chat(&marked(1, key, on), &[])), [false; 4], "{key}");
        assert_eq!(masks(chat(&marked(0, key, off), &[])), [false; 4], "{key}");
    }
}

#[test]
fn a_mark_that_cannot_be_honoured_is_refused() {
    let part =
        json!([{"type": "text", "text": "y", "train": false}, {"type": "text", "text": "ou"}]);
    for (row, field, cause) in [
        (marked(1, "weight", json!(0.5)), "messages[1].weight", "0 or 1"),
        (marked(1, "loss_mask", json!([0, 1])), "messages[1].loss_mask", "part of a turn"),
        (marked(1, "content", part), "messages[1].content[0].train", "part of a turn"),
        (marked(0, "masked", json!(false)), "messages[0].masked", "not the assistant's"),
    ] {
        assert!(trusted(&row).is_ok(), "{row}");
        assert_refused(row, field, cause);
    }
    let mut row = marked(1, "weight", json!(0));
    row["messages"][3]["loss"] = json!(false);
    assert_refused(row, "messages[3].loss", "teaches nothing");
    let mut row = marked(1, "weight", json!(1));
    row["loss_mask"] = json!([0, 0, 0, 1]);
    assert_refused(row, "loss_mask", "mark each turn");
}

#[test]
fn the_pieces_of_one_turn_share_their_mark() {
    let row = |loss: bool| {
        json!({"messages": [
            {"role": "user", "content": "Ring."},
            {"role": "assistant", "content": "Ringing.", "loss": false},
            {"role": "tool_call", "content": {"name": "ring"}, "loss": loss},
            {"role": "tool", "content": {"weight": 7}},
            {"role": "assistant", "content": "Rung."},
        ]})
    };
    assert_eq!(masks(chat(&row(false), &[])), [false, true, false, false]);
    assert_refused(row(true), "messages[1].loss", "part of a turn");
}

#[test]
fn a_turn_without_a_mask_is_saved_without_one() {
    let saved = json!({"role": "user", "content": "Hi", "reasoning": "", "calls": []});
    assert_eq!(json!(Message::new(Role::User, "Hi")), saved);
    assert_eq!(serde_json::from_value::<Message>(saved).unwrap(), Message::new(Role::User, "Hi"));
}
