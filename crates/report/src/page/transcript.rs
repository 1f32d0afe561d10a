//! A run's messages, calls and results.

use datapalate_records::Error;
use datapalate_records::trajectory::{Entry, Event, Speaker};
use datapalate_store::{RunId, Store};
use maud::{Markup, html};

use super::parts::{SHORT_TEXT, cut, fitting, quoted};
use crate::guard::Guard;
use crate::words::{clipped, plain};

const LONGEST_TEXT: usize = 8000;

/// Its start and its end, if not all of it fits in `bytes`.
pub fn entries(store: &Store, id: RunId, bytes: usize, guard: &mut Guard) -> Result<Markup, Error> {
    let all = store.trajectory(id)?;
    let all = Vec::from_iter(
        all.iter().filter(|own| !matches!(own.event, Event::Usage(_) | Event::State { .. })),
    );
    let most = (bytes / 2 / all.len().max(1)).clamp(SHORT_TEXT, LONGEST_TEXT);
    let start = fitting(all.iter().map(|own| entry(own, most, guard)), bytes / 2);
    let left = bytes - start.iter().map(|own| own.0.len()).sum::<usize>();
    let end = fitting(all[start.len()..].iter().rev().map(|own| entry(own, most, guard)), left);
    let remedy = format!("`datapalate runs show {id} --trajectory` has them all.");
    Ok(html! {
        @for own in &start { (own) }
        (cut(all.len() - start.len() - end.len(), "event", &remedy))
        @for own in end.iter().rev() { (own) }
    })
}

fn entry(Entry { time, event }: &Entry, most: usize, guard: &mut Guard) -> Markup {
    let clock = time.get(11..19).unwrap_or(time);
    let mut said = |who: &str, text: &str| {
        quoted(&format!("{clock} {}", clipped(&guard.text(who), 80)), &guard.text(text), most)
    };
    html! { .entry { @match event {
        Event::Message { role, text, reasoning } => {
            @if !reasoning.is_empty() { (said("reasoning", reasoning)) }
            @if !text.is_empty() { (said(match role { Speaker::System => "system", Speaker::User => "user", Speaker::Assistant => "agent" }, text)) }
        },
        Event::ToolCall { name, arguments, .. } => (said(&format!("calls {name}"), &plain(arguments))),
        Event::ToolResult { result, is_error, .. } => (said(if *is_error { "error" } else { "result" }, &plain(result))),
        Event::Output { stream, text } => (said(stream, text)),
        Event::Note { text } => (said("note", text)),
        Event::Attempt { number } => b { "Attempt " (number) },
        Event::End(ending) => (said("end", &ending.to_string())),
        Event::Usage(_) | Event::State { .. } => {},
    } } }
}
