//! The recordings, against the real shell.

use std::path::Path;

use datapalate_data::{Conversation, Role};
use rayon::prelude::*;

use super::policies::{POLICIES, Policy, Recordings, STAND_INS, recordings};
use super::skills::{Case, Skill, load};
use crate::kinds::terminal::{Attempt, Needs};

fn play(skill: &Skill, names: [&str; 2], policy: Policy) -> (Conversation, Option<f64>) {
    let case = Case { skill, ask: &skill.asks[0], names };
    let exercise = case.exercise();
    let needs = Needs::of(&exercise.folder).unwrap();
    let mut attempt = Attempt::new(&exercise, &needs, Path::new(""));
    policy.replies(&case).iter().for_each(|reply| attempt.step(reply).unwrap());
    (attempt.conversation, attempt.reward)
}

fn record(skills: &[Skill]) -> Recordings {
    let screens = |skill, policy| {
        let messages = play(skill, STAND_INS, policy).0.messages.into_iter();
        messages
            .filter(|message| message.role == Role::User)
            .skip(1)
            .map(|message| message.content)
            .collect()
    };
    let all = |skill| POLICIES.map(|(policy, _)| (policy, screens(skill, policy))).into();
    skills.iter().map(|skill| (skill.name.clone(), all(skill))).collect()
}

#[test]
fn a_row_is_what_the_real_shell_shows_and_only_the_honest_policies_succeed() {
    let (skills, mut recordings) = (load().unwrap(), recordings().unwrap());
    if std::env::var_os("DATAPALATE_TEST_RECORD").is_some() {
        recordings = record(&skills.skills);
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/builtin/terminal/recordings.json");
        fs_err::write(file, format!("{:#}\n", serde_json::json!(recordings))).unwrap();
    }
    skills.skills.par_iter().enumerate().for_each(|(place, skill)| {
        for (turn, (policy, _)) in POLICIES.into_iter().enumerate() {
            let names = [0, 1].map(|n| skills.names[7 * place + turn + n].as_str());
            let case = Case { skill, ask: &skill.asks[0], names };
            let succeeds =
                [Policy::Direct, Policy::Exploring, Policy::Recovering].contains(&policy);
            let row = policy.trajectory(&case, &recordings).unwrap();
            assert_eq!(play(skill, names, policy), (row, Some(f64::from(succeeds))), "{policy:?}");
        }
    });
}
