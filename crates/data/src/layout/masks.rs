//! The marks with which trainers leave a turn out of the loss.

use crate::columns::Columns;
use crate::field::Field;
use crate::{Problem, Role};

/// True or 1 under one of these trains on the turn, and false or 0 does not.
pub(super) const KEYS: [&str; 21] = [
    "weight",
    "loss",
    "train",
    "training",
    "trainable",
    "loss_weight",
    "loss_mask",
    "step_loss_mask",
    "loss_scale",
    "has_loss",
    "compute_loss",
    "calculate_loss",
    "learn",
    "should_train",
    "is_trainable",
    "train_detail",
    "training_detail",
    "masked",
    "is_masked",
    "ignore_loss",
    "no_loss",
];
/// Those of them that say it the other way round.
const INVERTED: [&str; 4] = ["masked", "is_masked", "ignore_loss", "no_loss"];
pub(super) const WITHIN_A_TURN: &str =
    "this masks only a part of a turn, and a turn is trained on whole or not at all";

/// Whether the mark under one of [`KEYS`] asks for training, if it plainly says yes or no.
pub(super) fn trains(key: &str, mark: &Field) -> Option<bool> {
    let is_set = mark.flag().or_else(|| {
        mark.number().filter(|number| [0.0, 1.0].contains(number)).map(|number| number == 1.0)
    })?;
    Some(is_set != INVERTED.contains(&key))
}

/// The path of the mark that masks an assistant's message, if one does.
pub(super) fn of_turn(
    columns: Columns,
    role: Role,
    message: &Field,
    content: Option<&Field>,
) -> Result<Option<String>, Problem> {
    let mut own = marks(columns, message)?;
    // Among a message's metadata, anything but a plain no may be a measurement.
    let metadata = message.get(&["metadata", "meta"]).filter(|_| role == Role::Assistant);
    own.extend(KEYS.into_iter().filter(|key| !columns.ignores(key)).filter_map(|key| {
        let mark = metadata.as_ref()?.get(&[key])?;
        (trains(key, &mark) == Some(false)).then_some(Mark { key, path: mark.path, trains: false })
    }));
    let mask = own.iter().find(|mark| !mark.trains).map(|mark| mark.path.clone());
    let is_trained = role == Role::Assistant && mask.is_none();
    let refuse_contrary = |marks: &[Mark], fault: &str| {
        let Some(Mark { key, path, .. }) = marks.iter().find(|mark| mark.trains != is_trained)
        else {
            return Ok(());
        };
        let fault = match role {
            Role::Assistant => fault,
            _ => "this asks to train on a turn that is not the assistant's, which no recipe does",
        };
        columns.doubt(Problem::in_field(path, with_remedy(fault, key)))
    };
    refuse_contrary(&own, "another mark on this turn says the opposite")?;
    // A tool's result may be any JSON, in which `weight` is just a word.
    let parts = content.filter(|content| role != Role::Tool && content.value.is_array());
    for part in parts.iter().flat_map(|parts| parts.one_or_many()) {
        refuse_contrary(&marks(columns, &part)?, WITHIN_A_TURN)?;
    }
    Ok(mask.filter(|_| role == Role::Assistant))
}

struct Mark {
    key: &'static str,
    path: String,
    trains: bool,
}

fn marks(columns: Columns, object: &Field) -> Result<Vec<Mark>, Problem> {
    let mut marks = Vec::new();
    for key in KEYS {
        let Some(mark) = object.get(&[key]).filter(|it| !it.is_empty() && !columns.ignores(key))
        else {
            continue;
        };
        let fault = match (trains(key, &mark), mark.number()) {
            (Some(trains), _) => {
                marks.push(Mark { key, path: mark.path, trains });
                continue;
            }
            (None, Some(_)) => "a turn's weight can only be 0 or 1",
            (None, None) if mark.value.is_string() => "expected true, false, 0 or 1",
            (None, None) => WITHIN_A_TURN,
        };
        columns.doubt(mark.problem(with_remedy(fault, key)))?;
    }
    Ok(marks)
}

fn with_remedy(fault: &str, key: &str) -> String {
    format!("{fault}; correct it, or set every such mark aside with --ignore {key}")
}
