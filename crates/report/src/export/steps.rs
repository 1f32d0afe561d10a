//! A run's events, gathered into the turns of a conversation.

use datapalate_records::trajectory::{Entry, Event, Speaker};
use datapalate_records::{Error, Spent};
use datapalate_store::{RunId, Store};
use serde_json::{Value, json};

use crate::RunReport;
use crate::guard::Guard;
use crate::words::plain;

const NO_RESULT: &str = "[the run ended before this call did]";

pub struct Trajectory {
    pub run: String,
    pub task: String,
    pub agent: String,
    pub spent: Spent,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub speaker: Speaker,
    pub time: Option<String>,
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<Call>,
}

pub struct Call {
    /// Numbered afresh, since a run that was resumed may use one of its own twice.
    pub id: String,
    given_id: String,
    pub name: String,
    /// An object.
    pub arguments: Value,
    result: Option<String>,
}

impl Call {
    pub fn result(&self) -> &str {
        self.result.as_deref().unwrap_or(NO_RESULT)
    }
}

impl Step {
    fn new(speaker: Speaker, time: Option<String>, text: String) -> Self {
        Self { speaker, time, text, reasoning: String::new(), calls: Vec::new() }
    }
}

impl Trajectory {
    /// Of the last attempt. Nothing if no agent said or did anything in it.
    pub fn read(store: &Store, id: RunId, run: &RunReport) -> Result<Option<Self>, Error> {
        let mut steps = steps(store.trajectory(id)?);
        let method = run.outcome.rank.as_ref().and_then(|rank| rank.method.clone());
        steps.extend(
            method
                .filter(|text| !text.is_empty())
                .map(|text| Step::new(Speaker::Assistant, None, text)),
        );
        if steps.iter().all(|step| step.speaker != Speaker::Assistant) {
            return Ok(None);
        }
        // A program reads its task from the workspace, and so is told nothing.
        if steps[0].speaker == Speaker::Assistant {
            let file = store.run_folder(id).join("workspace/TASK.md");
            if !file.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
                return Ok(None);
            }
            let task = String::from_utf8_lossy(&fs_err::read(file)?).into_owned();
            steps.insert(0, Step::new(Speaker::User, None, task));
        }
        let (task, agent) = (run.settings.conditions.task.clone(), run.settings.agent.clone());
        Ok(Some(Self { run: run.id.clone(), task, agent, spent: run.spent.clone(), steps }))
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.steps.iter().flat_map(|step| &step.calls)
    }

    pub fn clean(&mut self, guard: &mut Guard) {
        guard.enter(&self.run);
        [&mut self.task, &mut self.agent].into_iter().for_each(|text| guard.clean(text));
        for Step { text, reasoning, calls, .. } in &mut self.steps {
            [text, reasoning].into_iter().for_each(|text| guard.clean(text));
            for Call { name, arguments, result, .. } in calls {
                result.iter_mut().chain([name]).for_each(|text| guard.clean(text));
                guard.clean_arguments(arguments);
            }
        }
    }
}

/// Notes are left out: they are for the user, and one may quote an evaluation item.
fn steps(entries: Vec<Entry>) -> Vec<Step> {
    let (mut steps, mut calls, mut is_printing): (Vec<Step>, usize, bool) = (Vec::new(), 0, false);
    for Entry { time, event } in entries {
        let was_printing = std::mem::take(&mut is_printing);
        match event {
            Event::Attempt { .. } => steps.clear(),
            Event::Message { role, text, reasoning } => {
                steps.push(Step { reasoning, ..Step::new(role, Some(time), text) });
            }
            // What a program prints is what it says.
            Event::Output { stream, text } if stream == "stdout" => {
                match steps.last_mut().filter(|_| was_printing) {
                    Some(last) => last.text += &text,
                    None => steps.push(Step::new(Speaker::Assistant, Some(time), text)),
                }
                is_printing = true;
            }
            // No format has room for a call without a name.
            Event::ToolCall { id, name, arguments } if !name.is_empty() => {
                calls += 1;
                let arguments = match arguments {
                    Value::Object(_) => arguments,
                    Value::Null => json!({}),
                    other => json!({"input": other}),
                };
                let call = Call {
                    id: format!("call-{calls}"),
                    given_id: id,
                    name,
                    arguments,
                    result: None,
                };
                let is_open = |last: &&mut Step| {
                    last.speaker == Speaker::Assistant
                        && last.calls.iter().all(|call| call.result.is_none())
                };
                match steps.last_mut().filter(is_open) {
                    Some(last) => last.calls.push(call),
                    None => steps.push(Step {
                        calls: vec![call],
                        ..Step::new(Speaker::Assistant, Some(time), String::new())
                    }),
                }
            }
            Event::ToolResult { id, result, is_error } => {
                let mut all = steps.iter_mut().rev().flat_map(|step| step.calls.iter_mut().rev());
                if let Some(call) = all.find(|call| call.given_id == id) {
                    call.result =
                        Some(plain(&if is_error { json!({"error": result}) } else { result }));
                }
            }
            _ => is_printing = was_printing,
        }
    }
    steps.retain(|step| {
        !(step.text.trim().is_empty() && step.reasoning.is_empty() && step.calls.is_empty())
    });
    steps
}
