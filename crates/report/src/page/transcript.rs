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
        all.iter()
            .filter(|recorded| !matches!(recorded.event, Event::Usage(_) | Event::State { .. })),
    );
    let most = (bytes / 2 / all.len().max(1)).clamp(SHORT_TEXT, LONGEST_TEXT);
    let start = fitting(all.iter().map(|recorded| entry(recorded, most, guard)), bytes / 2);
    let left = bytes - start.iter().map(|markup| markup.0.len()).sum::<usize>();
    let end =
        fitting(all[start.len()..].iter().rev().map(|recorded| entry(recorded, most, guard)), left);
    let remedy = format!("`datapalate runs show {id} --trajectory` has them all.");
    Ok(html! {
        @for markup in &start { (markup) }
        (cut(all.len() - start.len() - end.len(), "event", &remedy))
        @for markup in end.iter().rev() { (markup) }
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
