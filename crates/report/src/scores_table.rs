//! `scores.csv`, in DataSense-Bench's layout.

use std::collections::HashMap;

use datapalate_records::Error;
use datapalate_tasks::GROUPS;

use crate::RunReport;

/// Scores are fractions. The published layout cannot show a failed run; here its scores are empty.
pub fn scores_csv(runs: &[RunReport]) -> Result<Vec<u8>, Error> {
    let mut table =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    let mut write = |cells: [&str; 7]| table.write_record(cells).map_err(std::io::Error::other);
    write(["task", "agent", "run", "group", "score", "n_evaluations", "cases_per_evaluation"])?;
    let mut counts: HashMap<[String; 2], usize> = HashMap::new();
    for (run, rank) in runs.iter().filter_map(|run| Some((run, run.outcome.rank.as_ref()?))) {
        let names = [&run.settings.conditions.task, &run.settings.agent].map(|name| as_text(name));
        let number = counts.entry(names.clone()).and_modify(|count| *count += 1).or_insert(1);
        for group in 1..=GROUPS {
            let score =
                rank.groups.get(group - 1).map(|group| (group.estimate.score / 100.0).to_string());
            let [run, group, evaluations, items] =
                [*number, group, rank.train_seeds * rank.eval_repeats, rank.items]
                    .map(|count| count.to_string());
            write([
                &names[0],
                &names[1],
                &run,
                &group,
                &score.unwrap_or_default(),
                &evaluations,
                &items,
            ])?;
        }
    }
    Ok(table.into_inner().map_err(|error| error.into_error())?)
}

/// A spreadsheet would run a cell that starts like a formula.
pub fn as_text(name: &str) -> String {
    if name.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        format!("'{name}")
    } else {
        name.to_owned()
    }
}
