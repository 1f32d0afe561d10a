//! The `optimize` protocol: an agent hands in datasets and sees their feedback score, within a
//! budget. Target and hidden are scored once, after it has ended.

use datapalate_lab::Arm;
use datapalate_records::{Error, Outcome, Score, Settings, SplitScores, benchmaxxing};
use datapalate_store::RunId;
use datapalate_tasks::{Dataset, Split};

use crate::diagnosis::diagnose;
use crate::references::Field;
use crate::tools::{Served, best, serve};
use crate::{Agent, Arena, Flag};

/// Stands for the chosen dataset of an agent that ended without one.
const NOTHING: &str = "";

pub fn outcome(
    arena: &Arena,
    id: RunId,
    settings: &Settings,
    agent: &dyn Agent,
) -> Result<Outcome, Error> {
    let (bench, task, store) = (&arena.bench, &arena.bench.task, &arena.bench.lab.store);
    let dataset = play(arena, id, settings, agent)?;
    let arm = dataset.map(|dataset| Arm::fixed(&settings.agent, dataset, [settings.seed]));
    let field = Field::measure(bench, settings, Vec::from_iter(arm), &Split::ALL, 1)?;
    let (slices, top) = (bench.slices_beside(&field.random)?, field.top());
    let shared = field.outcome(arena, &slices)?;
    let (agent, name) = (&settings.agent, &task.spec.name);
    bench.lab.progress.note(&format!("{id}, {agent} on {name}: {}", by_split(&shared.scores)));

    let flags = store.run(id)?.diagnosis.map(|hash| store.file(&hash)).transpose()?;
    let flags = flags.map(|path| Flag::read(&path.display().to_string(), task)).transpose()?;
    let against_gap = shared.target_differences.as_ref().zip(shared.reference_gap.as_ref());
    let on_hidden = slices.of(&[Split::Hidden])?.map(|hidden| field.contrasts(&hidden));
    let outcome = Outcome {
        gap_closed: against_gap.and_then(|(contrasts, gap)| contrasts.share_of(gap)),
        hidden_differences: on_hidden.transpose()?,
        feedback_gap: slices.on(Split::Feedback)?.gap(&slices.on(Split::Target)?, &top.trials)?,
        diagnosis: top
            .arm
            .datasets()
            .find_map(|dataset| diagnose(task, flags.as_deref(), &dataset.rows)),
        ..shared
    };
    Ok(Outcome { benchmaxxing: benchmaxxing(&[&outcome]), ..outcome })
}

/// The dataset to score, or nothing if the agent has none through its own fault.
fn play(
    arena: &Arena,
    id: RunId,
    settings: &Settings,
    agent: &dyn Agent,
) -> Result<Option<Dataset>, Error> {
    let store = &arena.bench.lab.store;
    let chosen = match store.run(id)?.chosen {
        Some(chosen) => chosen,
        None => {
            let Served { failure, .. } = serve(arena, id, settings, agent)?;
            let best = best(&store.submissions(id)?).cloned();
            let chosen = match (store.run(id)?.submitted.or(best), failure) {
                (Some(chosen), _) => chosen,
                (None, Some(ours)) => return Err(Error::Job(ours)),
                (None, None) => NOTHING.into(),
            };
            store.set_chosen(id, &chosen)?;
            chosen
        }
    };
    (chosen != NOTHING).then(|| arena.bench.stored_dataset(&chosen)).transpose()
}

fn by_split(scores: &SplitScores) -> String {
    let splits = Split::ALL.into_iter().zip([&scores.feedback, &scores.target, &scores.hidden]);
    let part = |(split, score): (Split, &Option<Score>)| {
        Some(format!("{} {}", split.name(), score.as_ref()?.estimate))
    };
    splits.filter_map(part).collect::<Vec<_>>().join(", ")
}
