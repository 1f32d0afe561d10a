//! `init --kind multi-turn`: trajectories to choose from, and scenarios or recordings to score on.

use datapalate_data::Conversation;
use datapalate_records::Error;
use datapalate_render::Question;
use datapalate_tasks::kinds::multi_turn::played;
use datapalate_tasks::{Checker, Row, Split, Task, TaskFiles, rng, subset};
use rayon::prelude::*;

use crate::conversations::from_like_rows;
use crate::shaping::TYPICAL_ROWS;
use crate::{NewTask, Request};

/// Room for a call, where no row shows how long one is.
const FEWEST_TOKENS: usize = 16;

pub fn init(request: Request) -> Result<NewTask, Error> {
    let mut made = from_like_rows(request, longest_step)?;
    let task = Task::open(&std::path::absolute(&made.folder)?.display().to_string(), None)?;
    let items = Split::ALL.into_iter().flat_map(|split| task.split(split));
    let recordings: Vec<&Conversation> = items.filter_map(Row::conversation).collect();
    if !recordings.is_empty() {
        made.notes.push(format!(
            "{} items are recorded trajectories, whose tools cannot be run. The model must repeat \
             their calls step by step, so give only good ones",
            recordings.len()
        ));
    }
    let is_all_talk = |whole: &&&Conversation| whole.messages.iter().all(|m| m.calls.is_empty());
    if let silent @ 1.. = recordings.iter().filter(is_all_talk).count() {
        made.notes.push(format!("{silent} of them have no call, so never calling passes them"));
    }
    Ok(made)
}

/// Words for the user are not scored, and may be cut off. Calls and reasoning must fit, and a
/// trained model's are as long as the pool's.
fn longest_step(checker: &Checker, rows: &TaskFiles, _: &[Question]) -> Result<usize, Error> {
    let mut all = subset(&rows.pool, TYPICAL_ROWS, &mut rng("typical", &[]));
    all.extend(rows.feedback.iter().chain(&rows.target).chain(&rows.hidden));
    let longest = |row: &Row| {
        let (mut conversation, mut longest) = (played(row), 0);
        while let Some(last) = conversation.messages.last() {
            if !last.calls.is_empty() || !last.reasoning.is_empty() {
                longest = longest.max(checker.renderer.question(&conversation)?.answer.len());
            }
            conversation.messages.pop();
        }
        Ok(longest)
    };
    let lengths = all.into_par_iter().map(longest).collect::<Result<Vec<_>, Error>>()?;
    Ok(lengths.into_iter().fold(FEWEST_TOKENS, usize::max))
}
