//! Chooses a plan on the trusted rows.
//!
//! They also teach, so each is judged by findings that were made without it. They may be few or
//! faulty, so another plan takes the usual one's place only if it leads by more than chance.

use std::collections::HashMap;

use datapalate_records::Error;
use datapalate_records::audit::Tried;
use datapalate_stats::summary;
use rayon::prelude::*;

use crate::belief::Panel;
use crate::finding::LIKELY;
use crate::plan::Attempt;
use crate::trainer::Trainer;
use crate::{Examination, Plan};

/// With fewer trusted rows, a lead is an accident.
const FEWEST_ITEMS: usize = 10;
const BARS: [f32; 4] = [0.85, LIKELY, 0.15, 0.0];

pub fn chosen(
    examination: &Examination,
    usual: Plan,
    trainer: &Trainer,
) -> Result<(Plan, Vec<Tried>), Error> {
    let Examination { trusted, panel, .. } = examination;
    if trusted.len() < FEWEST_ITEMS {
        return Ok((usual, Vec::new()));
    }
    // Regressions try a plan in a moment. Where there are none, it takes a training, whose seed adds noise.
    let (folds, mut plans, errors) = match panel {
        Some(_) => {
            let both = |bar| [true, false].map(|mends| Plan { bar, mends, ..usual });
            let all = BARS.into_iter().flat_map(both).chain([Plan { keeps_copies: true, ..usual }]);
            (4, Vec::from_iter(all), 1.0)
        }
        None => (2, vec![Plan { bar: 0.15, ..usual }], 2.0),
    };
    plans.retain(|plan| *plan != usual);
    let plans = [vec![usual, Plan::NOTHING], plans].concat();

    let mut scores = vec![Vec::new(); plans.len()];
    for fold in 0..folds {
        let held = trusted.len() * fold / folds..trusted.len() * (fold + 1) / folds;
        let taught = [&trusted[..held.start], &trusted[held.end..]].concat();
        let (findings, asked) = (examination.findings_from(&taught)?, &trusted[held]);
        let (mut attempts, mut places): (Vec<Attempt>, _) = Default::default();
        for actions in plans.iter().map(|plan| plan.actions(examination.own(), &findings)) {
            let place = attempts.iter().position(|other| other.actions == actions);
            Vec::push(&mut places, place.unwrap_or(attempts.len()));
            attempts.extend(place.is_none().then_some(Attempt { fold, actions, asked }));
        }
        let found = match panel {
            _ if attempts.len() == 1 => vec![vec![0.0; asked.len()]],
            Some(panel) => trainer.step("trying plans", || by_regression(panel, &attempts))?,
            None => trainer.scores(examination.own(), &attempts)?,
        };
        scores.iter_mut().zip(places).for_each(|(all, place)| all.extend(&found[place]));
    }

    let weights = weights(examination);
    let lead = |plan: usize, over: usize| {
        let pairs = scores[plan].iter().zip(&scores[over]).zip(&weights);
        let leads = Vec::from_iter(pairs.map(|((a, b), weight): ((&f64, _), _)| weight * (a - b)));
        let mean = summary(&leads)?.mean;
        let squares: f64 = leads.iter().map(|lead| (lead - mean).powi(2)).sum();
        Ok::<_, Error>((mean, (squares / (leads.len() * (leads.len() - 1)) as f64).sqrt()))
    };
    let (mut best, mut tried) = ((usual, 0.0), Vec::new());
    for (at, plan) in plans.iter().enumerate() {
        let ((gain, _), (mean, error)) = (lead(at, 1)?, lead(at, 0)?);
        tried.push(Tried { plan: plan.describe(), gain });
        // To act on rows that are probably right takes more.
        let needed = error * (errors + f64::from(plan.bar < LIKELY));
        if mean > needed + 1e-9 && mean > best.1 {
            best = (*plan, mean);
        }
    }
    Ok((best.0, tried))
}

fn by_regression(panel: &Panel, attempts: &[Attempt]) -> Result<Vec<Vec<f64>>, Error> {
    attempts.par_iter().map(|attempt| panel.scores(&attempt.actions, attempt.asked)).collect()
}

/// Of the trusted rows, such that each category counts the same, as in the task's score.
fn weights(examination: &Examination) -> Vec<f64> {
    let categories = examination.trusted.iter().map(|at| &examination.row(*at).category);
    let mut sizes: HashMap<&String, usize> = HashMap::new();
    categories.clone().for_each(|category| *sizes.entry(category).or_default() += 1);
    let all = examination.trusted.len() as f64;
    categories.map(|category| all / (sizes[category] * sizes.len()) as f64).collect()
}
