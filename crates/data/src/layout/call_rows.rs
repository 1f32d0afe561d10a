//! Single-turn rows that consist of a prompt, tools and calls.

use super::turns::Reply;
use super::{Layout, answers, bfcl, calls, chat};
use crate::columns::Columns;
use crate::field::Field;
use crate::{Body, Problem};

pub(super) fn recognises(columns: Columns) -> bool {
    let has_other_answer = columns.has("completion") || answers::preferred(columns).is_some();
    columns.has("calls")
        || !matches!(bfcl::accepted_column(columns), Ok(None))
        || (columns.has("tools") && (xlam_answers(columns).is_some() || !has_other_answer))
}

fn xlam_answers(columns: Columns<'_>) -> Option<Field<'_>> {
    columns
        .column("answers")
        .filter(|_| !columns.is_mapped("completion") && !columns.is_mapped("calls"))
}

pub(super) fn read(columns: Columns) -> Result<(Layout, Body), Problem> {
    columns.require("tools")?;
    let mut reader = chat::read_prompt(columns)?;
    let tools = reader.turns.tools();
    let accepted = bfcl::accepted_column(columns)?;
    let gold = columns.get("calls")?.or_else(|| xlam_answers(columns));
    gold.iter().for_each(|field| columns.note_taken(field));
    let layout = match gold.as_ref().map(|field| &*field.path) {
        Some("gold_calls") | None => Layout::PaperToolCalls,
        Some("answers") => Layout::Xlam,
        Some(_) => Layout::PromptCalls,
    };
    let reply = match layout {
        Layout::PromptCalls => columns.optional_text("completion")?,
        _ => None,
    };
    let calls = match (gold, &accepted) {
        (Some(gold), None) if gold.is_blank() && reply.is_none() => {
            return Err(gold.problem("expected a list of calls, found none; write [] for no call"));
        }
        (Some(gold), _) if !gold.is_empty() => calls::read_all(columns, gold, tools)?,
        (_, Some(accepted)) => bfcl::gold_calls(accepted, tools),
        (Some(gold), None) => calls::read_all(columns, gold, tools)?,
        (None, None) => {
            let missing = columns.missing("calls");
            let field = if columns.is_mapped("calls") {
                missing.field.clone()
            } else {
                Some("gold_calls".into())
            };
            return Err(Problem { field, ..missing });
        }
    };
    let accepted = accepted.filter(|accepted| !accepted.is_empty() || calls.is_empty());
    reader.turns.push_reply(Reply {
        text: reply.unwrap_or_default(),
        calls,
        ..Reply::default()
    })?;
    let (_, conversation) = reader.finish()?;
    Ok((layout, Body::Chat { conversation, accepted, alternatives: Vec::new() }))
}
