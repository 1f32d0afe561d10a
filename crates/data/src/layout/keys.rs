//! The keys of a message, a part or a call: each is read, known to be harmless, or refused.

use serde_json::Value;

use crate::Problem;
use crate::columns::Columns;
use crate::field::Field;
use crate::map::words;

/// They say how a turn was made or sent, and not what was said in it.
const HARMLESS: &str = "type name tool_name function_name status is_error model model_name \
    provider object created usage metrics meta extra extra_content cache_control cache_point \
    finish_reason stop_reason stop_sequence annotations citations provider_specific_fields \
    encrypted_content reasoning_effort content_type phase eot end_turn turn language lang country \
    state hashed_ip header redacted toxic caller is_copied_context subagent_trajectory_ref";
/// The last words of the names of ids, times and counts.
const HARMLESS_ENDINGS: &str = "id ids uuid identifier index idx hash signature at time timestamp \
    date ms seconds latency duration cost tokens count logprobs metadata";
/// Switches that clients write on every message, and that change nothing while they are off.
const SWITCHES: [&str; 6] = ["prefix", "partial", "ipython", "refusal", "example", "thought"];

/// Whether `name` is one of the words of `list`.
pub(super) fn is_among(name: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

pub(super) fn is_harmless(key: &str) -> bool {
    let words = words(key);
    let is_receipt = words.last().is_some_and(|last| is_among(last, HARMLESS_ENDINGS));
    is_among(&words.join("_"), HARMLESS) || (is_receipt && !names_attachment(key))
}

/// Even the id of one stands for something that the turn is about.
pub(super) fn names_attachment(name: &str) -> bool {
    words(name).iter().any(|word| is_among(word, "image audio video file attachment"))
}

/// Refuses a key that holds something and would be lost. `read` are the keys that are read, and
/// each of `either` is keys of which only the first with something in it is.
pub(super) fn refuse_unknown(
    columns: Columns,
    object: &Field,
    either: &[&[&str]],
    read: &[&str],
) -> Result<(), Problem> {
    for (key, member) in object.members("an object")? {
        let is_chosen = |keys: &&[&str]| {
            keys.contains(&key) && object.filled(keys).is_some_and(|it| it.value == member.value)
        };
        let is_off = SWITCHES.contains(&key) && member.flag() == Some(false);
        if !(read.contains(&key) || either.iter().any(is_chosen) || is_off || is_harmless(key)) {
            refuse_loss(columns, key, &member)?;
        }
    }
    Ok(())
}

/// Refuses a member that is not read, unless it is empty or was set aside.
pub(super) fn refuse_loss(columns: Columns, key: &str, member: &Field) -> Result<(), Problem> {
    if member.is_empty() || is_padding(&member.value) || columns.sets_aside(key) {
        return Ok(());
    }
    Err(member.problem(format!(
        "`{key:.40}` is not a key that is read, so what it holds would be lost; move that into one \
         that is, or set the key aside with --ignore {key:.40}"
    )))
}

/// Columnar storage gives every row the members that any row has, as null.
fn is_padding(value: &Value) -> bool {
    value.as_object().map_or(value.is_null(), |members| members.values().all(is_padding))
}
