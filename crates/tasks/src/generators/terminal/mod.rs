//! Generates `terminal`: tasks in Harbor's layout, and a pool of trajectories through others.

mod policies;
mod skills;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::collections::HashSet;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use self::policies::{POLICIES, Policy};
use self::skills::{Case, Skill, Skills};
use crate::{Error, Label, Rng, Row, TaskFiles, rng};

const POOL_ROWS_PER_SKILL: usize = 170;
const TASKS_PER_SKILL: usize = 9;
/// These go to the tasks, and the other names to the pool.
const HELD_OUT_NAMES: usize = 20;

pub fn generate(seed: u64) -> Result<TaskFiles, Error> {
    let (Skills { mut names, skills }, recordings) = (skills::load()?, policies::recordings()?);
    let mut rng = rng("terminal", &[seed]);
    names.shuffle(&mut rng);
    let (held_out, trained) = names.split_at(HELD_OUT_NAMES);

    let (mut files, mut played) = (TaskFiles::default(), Vec::new());
    for skill in &skills {
        for (case, number) in cases(skill, held_out, TASKS_PER_SKILL, &mut rng).iter().zip(1..) {
            let id = format!("{}-{number}", skill.name);
            files.target.push(case.exercise().into_row(id, &skill.name));
        }
        for case in cases(skill, trained, POOL_ROWS_PER_SKILL, &mut rng) {
            let drawn = POLICIES.choose_weighted(&mut rng, |(_, share)| *share);
            played.push((case, drawn.map_or(Policy::Direct, |(policy, _)| *policy)));
        }
    }
    played.shuffle(&mut rng);
    for ((case, policy), number) in played.into_iter().zip(1..) {
        let row = |policy: Policy| {
            let unrecorded = || Error::Input(format!("`{}` is not recorded", case.skill.name));
            Ok::<_, Error>(Row {
                id: Some(format!("pool-{number:04}")),
                category: case.skill.name.clone(),
                group: None,
                body: policy.trajectory(&case, &recordings).ok_or_else(unrecorded)?.into(),
            })
        };
        files.pool.push(row(policy)?);
        files.labels.push(Label { operators: policy.habits(), truth: row(Policy::Direct)? });
    }
    Ok(files)
}

/// Each wording in turn, and no instruction twice.
fn cases<'a>(skill: &'a Skill, names: &'a [String], count: usize, rng: &mut Rng) -> Vec<Case<'a>> {
    let (mut cases, mut asked) = (Vec::new(), HashSet::new());
    while cases.len() < count {
        let ask = &skill.asks[cases.len() % skill.asks.len()];
        let [a, b] = [(); 2].map(|()| names[rng.random_range(0..names.len())].as_str());
        let case = Case { skill, ask, names: [a, b] };
        if a != b && asked.insert(case.fill(ask)) {
            cases.push(case);
        }
    }
    cases
}
