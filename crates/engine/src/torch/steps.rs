//! A job's steps, as the file that the worker streams.

use std::io::{BufWriter, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::refuse_empty;
use crate::native::check::{check_mask, rows};
use crate::{Error, Example, Lesson, Objective, Triplet};

/// Returns the loss's name, and the number of steps.
pub fn write(objective: &Objective, path: &Path) -> Result<(&'static str, usize), Error> {
    let lesson = |Lesson { teacher, student }: &Lesson| {
        Ok(json!({"teacher": example(teacher)?, "student": example(student)?}))
    };
    let triplet = |row: &Triplet| {
        refuse_empty([&row.query, &row.positive].into_iter().chain(&row.negatives))
            .map(|()| json!(row))
    };
    Ok(match objective {
        Objective::CrossEntropy(steps) => ("cross-entropy", lines(steps, example, path)?),
        Objective::Contrastive(steps) => ("contrastive", lines(steps, triplet, path)?),
        Objective::Classification { steps, .. } => {
            ("classification", lines(steps, |row| Ok(json!(row)), path)?)
        }
        Objective::Distillation(steps) => ("distillation", lines(steps, lesson, path)?),
    })
}

/// With the positions whose next token is supervised.
pub fn example(example: &Example) -> Result<Value, Error> {
    check_mask(example)?;
    let positions: Vec<usize> = example.targets().map(|(at, _)| at).collect();
    Ok(json!({"tokens": example.tokens, "positions": positions}))
}

fn lines<Row>(
    steps: &[Vec<Row>],
    to_json: impl Fn(&Row) -> Result<Value, Error>,
    path: &Path,
) -> Result<usize, Error> {
    rows(steps).map(drop)?;
    let mut file = BufWriter::new(fs_err::File::create(path)?);
    for step in steps {
        writeln!(file, "{}", step.iter().map(&to_json).collect::<Result<Value, _>>()?)?;
    }
    file.flush()?;
    Ok(steps.len())
}
