//! A text, or a pair of texts, with the name of its class.

use crate::columns::Columns;
use crate::{Body, Labelled, Layout, Problem};

pub(super) fn read(columns: Columns) -> Result<(Layout, Body), Problem> {
    let text = columns.require("text")?.filled_text()?;
    let text_pair = columns.optional_text("text_pair")?;
    let label = columns.require("label")?.filled_text()?;
    let named = label.parse().ok().and_then(|index: usize| columns.class_names().get(index));
    let label = named.cloned().unwrap_or(label);
    Ok((Layout::Labelled, Body::Labelled(Labelled { text, text_pair, label })))
}
