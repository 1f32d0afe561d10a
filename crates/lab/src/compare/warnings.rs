//! Why a comparison may say less than was hoped, and what to do about it.

use datapalate_records::comparison::{Entry, Options, References};

use super::pair::are_unlike;

/// Scores within this of 0 or 100 leave no room for a difference.
const MARGIN: f64 = 5.0;
/// The share of outputs cut off from which the length limit may decide a verdict.
const OFTEN_CUT_OFF: f64 = 0.1;

pub fn warnings(
    entries: &[Entry],
    References { base, random }: &References,
    options: &Options,
) -> Vec<String> {
    let mut warnings = Vec::new();
    if entries.iter().all(|entry| entry.scores.len() == 1) {
        warnings.push(
            "With one seed nothing tells the noise of training, so there is no interval and no \
             verdict. Use --seeds 3."
                .into(),
        );
    }
    if entries.iter().all(|entry| entry.mean < MARGIN) {
        let is_harmed = |entry: &Entry| entry.combined.soft.score < base.combined.soft.score;
        let advice = match entries.iter().all(is_harmed) {
            true => {
                "Training made the right answers less likely, so it may have diverged: lower the learning rate, or check the rows"
            }
            false => "Look at the soft score, or use easier items, more training or a larger model",
        };
        warnings.push(format!("Scores sit at the floor, where no difference can show. {advice}."));
    }
    if entries.iter().all(|entry| entry.mean > 100.0 - MARGIN) {
        warnings.push(
            "Scores sit at the ceiling, where no difference can show. Use harder items.".into(),
        );
    }
    let sizes = || entries.iter().map(|entry| entry.supervised_tokens);
    let (least, most) = (sizes().min().unwrap_or(0), sizes().max().unwrap_or(0));
    // A proof has its control for that.
    if are_unlike(least, most) && !options.is_proof {
        warnings.push(format!(
            "The datasets have from {least} to {most} supervised tokens, so size may be the cause of \
             a difference. --equal-tokens rules that out."
        ));
    }
    if let Some(random) = random
        .as_ref()
        .filter(|random| sizes().any(|size| are_unlike(size, random.supervised_tokens)))
    {
        warnings.push(format!(
            "Random has {} supervised tokens, so a lead over it may be one of size.",
            random.supervised_tokens
        ));
    }
    for Entry { name, combined, .. } in
        entries.iter().filter(|entry| entry.combined.cut_off > OFTEN_CUT_OFF)
    {
        warnings.push(format!(
            "{name}: {:.0}% of the outputs ran into the recipe's max_new_tokens. If long answers \
             are wanted, raise it.",
            100.0 * combined.cut_off
        ));
    }
    warnings
}
