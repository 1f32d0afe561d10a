//! The shape that a tool-call row must have.

use datapalate_data::{Body, Conversation, Layout, Problem, Role};

use super::{CATEGORIES, IRRELEVANCE, ToolRow};
use crate::Row;
use crate::kinds::{saved_group, wrong_body};

const PAPER_FIELDS: [&str; 10] = [
    "query",
    "tools",
    "gold_calls",
    "category",
    "id",
    "meta",
    "metadata",
    "system",
    "gold_bfcl",
    "meta_index",
];

pub fn admit(read: &datapalate_data::Row) -> Result<Row, Problem> {
    let Body::Chat { conversation, .. } = &read.body else {
        return Err(wrong_body("a request with tools and calls", read));
    };
    // The paper's own layout is held to the paper's rules. Others may carry any extra column.
    let strict = read.layout == Layout::PaperToolCalls;
    let field = |paper: &'static str| {
        if strict || paper == "tools" { Some(paper.to_owned()) } else { None }
    };
    let refuse =
        |paper, message: String| Err(Problem { field: field(paper), ..Problem::new(message) });

    let is_known = |key: &&String| PAPER_FIELDS.iter().any(|known| key.eq_ignore_ascii_case(known));
    if let Some(extra) = read.fields.keys().find(|key| !is_known(key)).filter(|_| strict) {
        let message =
            "a row has query, tools, gold_calls and category; put anything else under `meta`";
        return Err(Problem::in_field(extra, message));
    }
    check_turns(conversation)?;
    let parts = ToolRow::of_body(&read.body);
    if parts.query.trim().is_empty() {
        return refuse("query", "the request is blank; write one, or remove the row".into());
    }
    if parts.tools.is_empty() {
        return refuse(
            "tools",
            "expected at least one tool, found none; list the tools on offer, or use the \
             `chat` kind"
                .into(),
        );
    }
    let mut names = std::collections::HashSet::new();
    if let Some(twice) = parts.tools.iter().find(|tool| !names.insert(&tool.name)) {
        return refuse(
            "tools",
            format!("two tools are named `{}`; rename or remove one", twice.name),
        );
    }
    if let Some(call) = parts.calls.iter().find(|call| !names.contains(&call.name)) {
        let message = format!(
            "`{}` is called but is not among the tools; list it, or mend the call",
            call.name
        );
        return refuse("gold_calls", message);
    }

    let stated = read.category.as_ref().map(|category| category.trim().to_lowercase());
    let category =
        match stated.filter(|name| CATEGORIES.contains(&name.trim_start_matches("live_"))) {
            Some(known) => known,
            None if strict => {
                let (known, found) =
                    (CATEGORIES.join(", "), read.category.as_deref().unwrap_or("nothing"));
                return refuse("category", format!("expected one of {known}; found {found}"));
            }
            None => parts.category().to_owned(),
        };
    if category.ends_with(IRRELEVANCE) != parts.calls.is_empty() {
        let message = format!(
            "the category is `{category}` and there are {} calls; a row has no call exactly when \
             its category is `{IRRELEVANCE}`",
            parts.calls.len()
        );
        return refuse("gold_calls", message);
    }
    Ok(Row { category, group: saved_group(read), ..parts.into_row(read.id.clone()) })
}

fn check_turns(conversation: &Conversation) -> Result<(), Problem> {
    let roles: Vec<Role> = conversation.messages.iter().map(|message| message.role).collect();
    let fault =
        match (roles.strip_prefix(&[Role::System]).unwrap_or(&roles), conversation.messages.last())
        {
            ([Role::User, Role::Assistant], Some(reply)) => {
                // Prose in place of calls is how other layouts write "no call". Beside calls it would be lost.
                let has_text =
                    !(reply.content.trim().is_empty() && reply.reasoning.trim().is_empty());
                match (reply.calls.is_empty(), has_text) {
                    (false, true) => {
                        "the reply has text or reasoning beside its calls, and this kind trains on \
                     calls alone"
                            .into()
                    }
                    (true, true) if spells_out_a_call(conversation, &reply.content) => {
                        "the reply spells a call out as text, which would be taken for no call; \
                     save it under `tool_calls`"
                            .into()
                    }
                    _ => return Ok(()),
                }
            }
            _ => format!("expected one request and one reply, found {} messages", roles.len()),
        };
    Err(Problem::in_field(
        "messages",
        format!("{fault}; the `chat` kind takes whole conversations"),
    ))
}

/// Prose may name a tool, but not in quotes, or beside the signs of JSON, XML, Python or ReAct.
fn spells_out_a_call(conversation: &Conversation, reply: &str) -> bool {
    let has_signs = ["{", "</", "=", "Action:"].iter().any(|sign| reply.contains(sign));
    let is_spelt = |name: &String| {
        let marks =
            [format!("{name}("), format!("{name}["), format!("\"{name}\""), format!("'{name}'")];
        (has_signs && reply.contains(name)) || marks.iter().any(|mark| reply.contains(mark))
    };
    conversation.tools.iter().map(|tool| &tool.name).any(is_spelt)
}
