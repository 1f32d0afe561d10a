//! Exports of annotation tools, where what was rejected or cancelled is no label.

use super::class::{Label, class_of, multi_label};
use super::lookup::is_present;
use crate::Problem;
use crate::columns::Columns;
use crate::field::Field;
use crate::labels::NEST;

/// What the tool's own columns say of the row, or `None` if that leaves it to the label's column.
pub(super) fn label(columns: Columns) -> Result<Option<Label>, Problem> {
    let is_open = !columns.is_decided("label");
    if let Some(answer) = prodigy_answer(columns) {
        columns.note_taken(&answer);
        if answer.value.as_str() != Some("accept") {
            return Ok(Some(Label::Lacking("were rejected or ignored by their annotator")));
        }
    }
    // Beside Prodigy's chosen options, `label` is only the heading that the annotator saw.
    if is_open && let Some(chosen) = columns.column("accept").filter(|f| f.value.is_array()) {
        columns.note_taken(&chosen);
        columns.take("options");
        return class_of(&chosen, columns.class_names()).map(Some);
    }
    let annotations = columns.column("annotations").or_else(|| columns.column("completions"));
    match annotations.filter(|_| is_open && !is_present(columns, "label")) {
        Some(annotations) => annotated(columns, annotations),
        None => Ok(None),
    }
}

fn prodigy_answer(columns: Columns<'_>) -> Option<Field<'_>> {
    columns.column("answer").filter(|answer| {
        !columns.claims("answer")
            && matches!(answer.value.as_str(), Some("accept" | "reject" | "ignore"))
    })
}

/// Label Studio's annotations, each with its results, or doccano's, each with a `label`.
fn annotated(columns: Columns, field: Field) -> Result<Option<Label>, Problem> {
    let Ok(field) = field.decoded() else { return Ok(None) };
    let Ok(annotations) = field.items("a list") else { return Ok(None) };
    let is_one = |annotation: &Field| annotation.get(&["result", "label"]).is_some();
    if !annotations.iter().all(is_one) || (annotations.is_empty() && columns.column(NEST).is_none())
    {
        return Ok(None);
    }
    columns.note_taken(&field);
    let mut agreed = None;
    for annotation in &annotations {
        let is_set = |key| annotation.get(&[key]).is_some_and(|flag| flag.flag() == Some(true));
        if is_set("was_cancelled") || is_set("skipped") {
            continue;
        }
        match (&agreed, chosen(annotation, columns.class_names())?) {
            (Some(Label::Class(one)), Some(Label::Class(other))) if *one != other => {
                return Err(field.problem(format!(
                    "the annotations disagree (`{one:.40}` and `{other:.40}`); keep one of them, or \
                     remove the row"
                )));
            }
            (_, label) => agreed = label.or(agreed),
        }
    }
    Ok(agreed.or(Some(Label::Lacking("have no annotation, or only cancelled ones"))))
}

fn chosen(annotation: &Field, names: &[String]) -> Result<Option<Label>, Problem> {
    let Some(results) = annotation.get(&["result"]) else {
        return class_of(&annotation.require(&["label"])?, names).map(Some);
    };
    let results_list = results.items("a list of results")?;
    let choices = |result: &&Field| result.value["value"].get("choices").is_some();
    match Vec::from_iter(results_list.iter().filter(choices))[..] {
        [] if results_list.is_empty() => Ok(None),
        [] => Err(results
            .problem("no result has `choices`; export a project that gives each text one class")),
        [result] => class_of(&result.require(&["value"])?, names).map(Some),
        ref several => {
            let all = several.iter().map(|result| result.value["value"]["choices"].clone());
            Err(multi_label(&results.holding(all.collect())))
        }
    }
}
