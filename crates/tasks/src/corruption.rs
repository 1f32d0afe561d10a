//! Spoils a share of a pool, and records the truth.
//!
//! Faults of meaning and faults of form strike independently. If a row could have only one fault,
//! mending a visible one would prove the row clean, and rules alone would match the expert.

use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::{Kind, Label, Operator, Rng, Row};

/// Corrupts each row with probability `share`, unless no operator applies to it. Operators borrow
/// material from `donors`, which may be the rows themselves.
pub fn corrupt(
    kind: &dyn Kind,
    rows: &[Row],
    donors: &[Row],
    share: f64,
    rng: &mut Rng,
) -> (Vec<Row>, Vec<Label>) {
    let family =
        |of_form| kind.operators().iter().filter(move |operator| operator.of_form == of_form);
    let weight = |of_form| family(of_form).map(|operator| operator.weight).sum::<f64>();
    // The two families' chances of sparing a row multiply to 1 − share.
    let spared = |of_form| (1.0 - share).powf(weight(of_form) / (weight(true) + weight(false)));

    let corrupter = kind.corrupter(donors);
    let corrupt_one = |truth: &Row| {
        let due: Vec<bool> = [false, true]
            .into_iter()
            .filter(|of_form| !rng.random_bool(spared(*of_form)))
            .collect();
        let (mut row, mut operators) = (kind.with_one_answer(truth), Vec::new());
        // If what is due does not apply, the other family steps in. Otherwise rows of some shapes,
        // and so of some lengths, would be clean more often.
        let stand_ins = due.iter().map(|of_form| (!of_form, true));
        for (of_form, is_stand_in) in due.iter().map(|of_form| (*of_form, false)).chain(stand_ins) {
            if is_stand_in && !operators.is_empty() {
                break;
            }
            let outcomes: Vec<(&Operator, Row)> = family(of_form)
                .filter_map(|operator| Some((operator, corrupter(operator.name, &row, rng)?)))
                .filter(|(_, changed)| !kind.is_right(changed, truth))
                .collect();
            if let Ok((operator, changed)) = outcomes.choose_weighted(rng, |(o, _)| o.weight) {
                operators.push(operator.name.to_owned());
                row = changed.clone();
            }
        }
        (row, Label { operators, truth: truth.clone() })
    };
    rows.iter().map(corrupt_one).unzip()
}
