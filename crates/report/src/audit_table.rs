//! Every row's scores from an audit, for the user's own tools.

use datapalate_records::Error;
use datapalate_records::audit::AuditedRow;

use crate::scores_table::as_text;

pub fn audit_csv(rows: &[AuditedRow]) -> Result<Vec<u8>, Error> {
    let mut table = csv::Writer::from_writer(Vec::new());
    let mut write = |cells: [&str; 10]| table.write_record(cells).map_err(std::io::Error::other);
    write([
        "line",
        "suspicion",
        "flagged",
        "action",
        "checked",
        "reasons",
        "answer",
        "suggestion",
        "request",
        "file",
    ])?;
    // A label such as -1 is a number, and no formula.
    let cell = |text: &str| if text.parse::<i64>().is_ok() { text.into() } else { as_text(text) };
    for row in rows {
        write([
            &row.line.to_string(),
            &row.suspicion.to_string(),
            &row.flagged.to_string(),
            row.action.word(),
            &row.checked.to_string(),
            &Vec::from_iter(row.reasons.iter().map(ToString::to_string)).join(" | "),
            &cell(&row.answer),
            &cell(row.suggestion.as_deref().unwrap_or_default()),
            &cell(&row.request),
            &cell(row.file.as_deref().unwrap_or_default()),
        ])?;
    }
    Ok(table.into_inner().map_err(|error| error.into_error())?)
}
