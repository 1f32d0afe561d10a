//! Columns that a row's layout does not read, and those of them that it may be wrong to lose.

use serde_json::Value;

use crate::columns::Columns;
use crate::field::Field;
use crate::map::same_name;
use crate::{Body, Problem};

/// Text of this many bytes is more than a label, an id or an address.
const LONG_TEXT: usize = 256;
/// Their names say that they are about the row, and no part of it.
const METADATA: [&str; 2] = ["meta", "metadata"];
/// What a question is often about, however short. Each may also be a plural.
const MATERIAL: [&str; 7] =
    ["document", "table", "article", "paragraph", "passage", "context", "story"];
const MEDIA: [&str; 6] = ["image", "img", "picture", "photo", "audio", "video"];
const MEDIA_ENDINGS: [&str; 13] = [
    "png", "jpg", "jpeg", "gif", "webp", "bmp", "tiff", "wav", "mp3", "flac", "ogg", "mp4", "webm",
];
const LOST: &str = "this may be part of what the row asks, and would be lost";

/// The unused columns' names. A row that asks something is refused if one may be part of that.
pub(crate) fn unused(columns: Columns, body: &Body) -> Result<Vec<String>, Problem> {
    let mut unused = columns.unused();
    unused.retain(|field| !METADATA.iter().any(|name| same_name(name, &field.path)));
    let has_prompt =
        columns.has("prompt") && !columns.has("messages") && !matches!(body, Body::Retrieval(_));
    for field in unused.iter().filter(|field| !is_decided(columns, &field.path)) {
        refuse_loss(field, body, has_prompt)?;
    }
    Ok(unused.into_iter().map(|field| field.path).collect())
}

fn is_decided(columns: Columns, column: &str) -> bool {
    columns.is_superseded(if same_name(column, "passage") { "context" } else { column })
}

fn refuse_loss(field: &Field, body: &Body, has_prompt: bool) -> Result<(), Problem> {
    let kept: Vec<&String> = match body {
        Body::Chat { conversation, .. } => {
            conversation.messages.iter().map(|message| &message.content).collect()
        }
        Body::Choice(choice) => choice.options.iter().chain([&choice.question]).collect(),
        Body::Retrieval(triplet) => {
            triplet.negatives.iter().chain([&triplet.query, &triplet.positive]).collect()
        }
        _ => return Ok(()),
    };
    let (column, mut lost) = (&field.path, texts(&field.value));
    lost.retain(|text| !kept.iter().any(|kept_text| kept_text.contains(text)));
    let is_named = |names: &[&str]| {
        let singular = column.strip_suffix(['s', 'S']).unwrap_or(column);
        // A number or a truth value is a label, whatever its column is called.
        !field.value.is_number()
            && !field.value.is_boolean()
            && names.iter().any(|name| same_name(name, singular))
    };
    // An object is a record about the row, unless its name says otherwise.
    let is_record = field.clone().decoded().is_ok_and(|field| field.value.is_object());
    let holds_file = field.value.get("bytes").is_some()
        || (!is_record && lost.iter().any(|text| names_media(text)));
    let is_long = !is_record && lost.iter().map(|text| text.len()).sum::<usize>() >= LONG_TEXT;
    let fault = if is_named(&MEDIA) || holds_file {
        "only text can be trained on; remove the rows that need other media"
    } else if is_long || (is_named(&MATERIAL) && !lost.is_empty()) {
        &match has_prompt {
            true => format!("{LOST}; put it before the prompt with --map context={column}"),
            false => format!("{LOST}; move it into the text that is read"),
        }
    } else {
        return Ok(());
    };
    Err(field.problem(format!("{fault}, or set the column aside with --ignore {column}")))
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
