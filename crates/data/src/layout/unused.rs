//! Columns that a row's layout does not read, and those of them that it may be wrong to lose.

use serde_json::Value;

use super::keys::is_among;
use super::{logs, verdicts};
use crate::columns::Columns;
use crate::field::Field;
use crate::map::{same_name, words};
use crate::{Body, Problem};

/// Text of this many bytes is more than a label, an id or an address.
const LONG_TEXT: usize = 256;
/// Their names say that they are about the row, and no part of it.
const METADATA: [&str; 2] = ["meta", "metadata"];
/// What a question is often about or made of, however short. Each may be a plural, or numbered.
const MATERIAL: &str = "document doc table article paragraph passage context story hypothesis \
    premise sentence text text_pair claim evidence statement fact scenario background dialogue \
    history question prompt instruction input system schema option choice ending sol";
/// These are that at the end of any name, as in `retrieved_context`.
const MATERIAL_ENDINGS: &str = "context passage paragraph hypothesis premise";
/// Where a log keeps its response.
const REPLIES: &str = "response response_body output model_output completion candidate";
/// They stand for turns or files that a vendor keeps.
const ELSEWHERE: &str = "previous_response_id cached_content";
/// Beside a query, one of these words, perhaps before one of the next, names more of its documents.
const SIDES: &str = "neg negative pos positive";
const DOCUMENTS: &str = "doc document text passage ctx context";
const GRADES: &str = "label score relevance grade rank";
const FILE_ENDINGS: &str = "url uri path file filename name data byte base";
const MEDIA: [&str; 6] = ["image", "img", "picture", "photo", "audio", "video"];
const MEDIA_ENDINGS: [&str; 13] = [
    "png", "jpg", "jpeg", "gif", "webp", "bmp", "tiff", "wav", "mp3", "flac", "ogg", "mp4", "webm",
];
const LOST: &str = "this may be part of what the row asks, and would be lost";

/// The unused columns' names. A row that asks something is refused if one may be part of that.
pub(crate) fn unused(columns: Columns, body: &Body) -> Result<Vec<String>, Problem> {
    let mut unused = columns.unused();
    unused.retain(|field| !METADATA.iter().any(|name| same_name(name, &field.path)));
    if let Some(kept) = kept(body) {
        // A verdict counts until it is set aside by its own name.
        columns.unread().iter().try_for_each(|field| verdicts::refuse(columns, field, body))?;
        for field in unused.iter().filter(|field| !is_decided(columns, &field.path)) {
            refuse_loss(columns, field, body, &kept)?;
        }
    }
    Ok(unused.into_iter().map(|field| field.path).collect())
}

/// Whether the map has put another column in this one's place. A question is not replaced by the
/// text that it is about, only by another wording, such as `question_fr`.
fn is_decided(columns: Columns, column: &str) -> bool {
    let name = column.to_lowercase();
    match columns.is_mapped("prompt").then(|| columns.get("prompt")) {
        Some(Ok(Some(prompt))) if is_among(&name, "question instruction") => {
            words(&prompt.path).iter().any(|word| *word == name || word == "prompt")
        }
        _ => columns.is_superseded(if name == "passage" { "context" } else { column }),
    }
}

/// The texts that are read, if the row is one that asks something.
fn kept(body: &Body) -> Option<Vec<&String>> {
    Some(match body {
        Body::Chat { conversation, .. } => {
            conversation.messages.iter().map(|message| &message.content).collect()
        }
        Body::Choice(choice) => {
            choice.options.iter().chain([&choice.system, &choice.question]).collect()
        }
        Body::Retrieval(triplet) => {
            let documents = triplet.negatives.iter().chain(&triplet.other_positives);
            documents.chain([&triplet.query, &triplet.positive]).collect()
        }
        _ => return None,
    })
}

fn refuse_loss(
    columns: Columns,
    field: &Field,
    body: &Body,
    kept: &[&String],
) -> Result<(), Problem> {
    let (column, mut lost) = (&field.path, texts(&field.value));
    lost.retain(|text| !kept.iter().any(|kept_text| kept_text.contains(text)));
    let (words, stem) = (words(column), stem(column));
    let (name, last) = (stem.join("_"), stem.last().map_or("", String::as_str));
    // A number or a truth value is a label, whatever its column is called.
    let is_label = field.number().is_some() || field.flag().is_some();
    // An object is a record about the row, unless its name says otherwise.
    let decoded = field.clone().decoded().unwrap_or_else(|_| field.clone());
    let is_record = decoded.value.is_object();
    let is_medium = stem.first().is_some_and(|first| MEDIA.contains(&first.as_str()))
        && (stem.len() == 1 || is_among(last, FILE_ENDINGS));
    let holds_file = field.value.get("bytes").is_some()
        || (!is_record && lost.iter().any(|text| names_media(text)));
    let is_long = !is_record && lost.iter().map(|text| text.len()).sum::<usize>() >= LONG_TEXT;
    // Trainers keep a row under `text` once more, written out.
    let is_whole = |text: &&str| kept.iter().all(|kept_text| text.contains(kept_text.trim()));
    let is_alpaca = ["instruction", "input"].iter().all(|name| columns.cell(name).is_some());
    let is_copy = name == "text" && (is_alpaca || lost.iter().all(is_whole));
    let is_material = (is_among(&name, MATERIAL) && !is_copy) || is_among(last, MATERIAL_ENDINGS);
    let has_documents = is_among(last, &format!("{SIDES} {DOCUMENTS}"))
        && stem.iter().any(|word| is_among(word, SIDES));
    let has_text = !is_label && !lost.is_empty();
    let is_kept = |text: &String| kept.iter().any(|kept_text| kept_text.contains(text));
    let has_reply = is_among(&name, REPLIES)
        && !columns.is_mapped("completion")
        && !logs::said_in(field).iter().all(is_kept);
    let fault = match body {
        _ if (is_medium && !is_label) || holds_file => {
            "only text can be trained on; remove the rows that need other media"
        }
        _ if is_among(&words.join("_"), ELSEWHERE) => {
            "the earlier part of the conversation is not in the row; write it in"
        }
        Body::Chat { .. } if has_reply => {
            "this reply would be lost, since the messages already end with the assistant's; if it goes on from that one, join the two"
        }
        Body::Retrieval(_) if has_text && has_documents => {
            "these documents would be lost; move them into the lists of positives and negatives"
        }
        Body::Retrieval(triplet)
            if !triplet.other_positives.is_empty()
                && decoded.value.is_array()
                && is_among(&name, GRADES) =>
        {
            "this may say which documents answer the query; give each a 0 or a 1 under `labels`"
        }
        _ if !(is_long || (is_material && has_text)) => return Ok(()),
        Body::Retrieval(_) => &format!("{LOST}; move it into the text that is read"),
        _ if name == "instruction" && !columns.is_mapped("prompt") => {
            &format!("{LOST}; make it the system turn with --map system={column}")
        }
        _ if columns.has("prompt") && !columns.has("messages") => &format!(
            "{LOST}; put it before the prompt with --map context={column} or after it with --map \
             input={column}"
        ),
        _ => &format!("{LOST}; move it into the text that is read"),
    };
    Err(field.problem(format!("{fault}, or set the column aside with --ignore {column}")))
}

/// A name's words, without a plural's ending or what numbers it, as in `sentence2` and `text_b`.
fn stem(column: &str) -> Vec<String> {
    let mut words = words(column.trim_end_matches(|letter: char| letter.is_ascii_digit()));
    words.pop_if(|last| last.len() == 1);
    if let Some(last) =
        words.last_mut().filter(|last| last.ends_with('s') && !is_among(last, "hypothesis pos"))
    {
        last.pop();
    }
    words
}

fn names_media(text: &str) -> bool {
    let ending = text.rsplit_once('.').map_or("", |(_, ending)| ending);
    MEDIA.iter().any(|medium| text.starts_with(&format!("data:{medium}/")))
        || MEDIA_ENDINGS.iter().any(|media| media.eq_ignore_ascii_case(ending))
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text.trim()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(members) => members.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}
