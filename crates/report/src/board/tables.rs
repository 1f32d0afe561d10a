//! The leaderboard as cells, Markdown and CSV.

use datapalate_records::{Error, duration};

use super::{Board, Cost, Interval, Leaderboard, Place, Standing};
use crate::scores_table::as_text;
use crate::words::{MARKDOWN_OPENING, escaped, or_absent};

type Cell = fn(&Standing) -> Option<String>;

const COLUMNS: [(&str, Cell); 10] = [
    ("place", |row| row.place.map(place)),
    ("agent", |row| Some(row.name.clone())),
    ("target", |row| Some(or_absent(row.target, |target| target.to_string()))),
    ("hidden", |row| row.hidden.map(|hidden| hidden.to_string())),
    ("Spearman", |row| row.spearman.map(|spearman| format!("{spearman:.2}"))),
    ("runs", |row| (row.runs > 0).then(|| row.runs.to_string())),
    ("failed", |row| (row.failed > 0).then(|| row.failed.to_string())),
    ("unscored", |row| (row.unscored > 0).then(|| row.unscored.to_string())),
    ("cost", |row| cost(&row.cost)),
    ("marks", |row| Some(marks(row)).filter(|all| !all.is_empty())),
];

fn place(Place { best, worst }: Place) -> String {
    if best == worst { best.to_string() } else { format!("{best}–{worst}") }
}

fn cost(Cost { seconds, agent_tokens, dollars }: &Cost) -> Option<String> {
    let parts = [
        seconds.map(duration),
        agent_tokens.map(|tokens| format!("{:.0}k tokens", (tokens / 1e3).ceil())),
        dollars.map(|dollars| format!("${dollars:.2}")),
    ];
    Some(Vec::from_iter(parts.into_iter().flatten()).join(", ")).filter(|all| !all.is_empty())
}

fn marks(standing: &Standing) -> String {
    Vec::from_iter(standing.marks.iter().map(|mark| mark.name())).join(", ")
}

impl Board {
    /// What its results hold for, in a line.
    pub fn about(&self) -> Option<String> {
        let conditions = self.conditions.as_ref()?;
        Some(crate::words::conditions(conditions))
    }

    /// The names of the columns that say anything, and a row for each agent and reference.
    pub fn table(&self) -> (Vec<&'static str>, Vec<Vec<String>>) {
        let is_used =
            |(_, cell): &(&str, Cell)| self.standings().any(|standing| cell(standing).is_some());
        let (names, cells): (Vec<_>, Vec<Cell>) = COLUMNS.into_iter().filter(is_used).unzip();
        let row = |standing| cells.iter().map(|cell| cell(standing).unwrap_or_default()).collect();
        (names, self.standings().map(row).collect())
    }
}

impl Leaderboard {
    pub fn markdown(&self) -> String {
        let mut lines = vec![MARKDOWN_OPENING.to_owned()];
        for board in self.boards() {
            lines.push(format!("\n## {}\n", escaped(&board.task)));
            lines.extend(board.about().map(|about| escaped(&about) + "\n"));
            let (names, rows) = board.table();
            lines.push(format!("| {} |\n{}|", names.join(" | "), "|---".repeat(names.len())));
            for (row, place) in rows.iter().zip(0..) {
                let cell = |(text, name): (&String, &&str)| match *name {
                    "agent" if place < board.agents.len() => escaped(text),
                    "agent" => format!("*{text}*"),
                    _ => text.clone(),
                };
                lines.push(format!(
                    "| {} |",
                    Vec::from_iter(row.iter().zip(&names).map(cell)).join(" | ")
                ));
            }
        }
        lines.extend(self.notes.iter().map(|note| format!("\n{}", escaped(note))));
        lines.join("\n") + "\n"
    }

    /// One row for each agent and reference of each board, with numbers unrounded.
    pub fn csv(&self) -> Result<Vec<u8>, Error> {
        let mut table = csv::Writer::from_writer(Vec::new());
        let header = "task,task_version,data_seed,task_fingerprint,recipe_fingerprint,engine,name,role,\
                      place_best,place_worst,target,target_low,target_high,hidden,hidden_low,hidden_high,\
                      spearman,spearman_low,spearman_high,runs,seconds,agent_tokens,dollars,marks,failed,unscored";
        table.write_record(header.split(',')).map_err(std::io::Error::other)?;
        for board in self.boards() {
            for (standing, at) in board.standings().zip(0..) {
                let role = if at < board.agents.len() { "agent" } else { "reference" };
                table.write_record(record(board, standing, role)).map_err(std::io::Error::other)?;
            }
        }
        Ok(table.into_inner().map_err(|error| error.into_error())?)
    }
}

fn record(board: &Board, standing: &Standing, role: &str) -> Vec<String> {
    let conditions = board.conditions.as_ref().map(|conditions| {
        [
            conditions.task_version.to_string(),
            conditions.data_seed.to_string(),
            conditions.task_fingerprint.clone(),
            conditions.recipe_fingerprint.clone(),
            as_text(&conditions.engine),
        ]
    });
    let parts = |interval: Option<Interval>| {
        interval.map_or([None; 3], |interval| [Some(interval.score), interval.low, interval.high])
    };
    let numbers = (standing
        .place
        .map_or([None; 2], |place| [place.best, place.worst].map(|at| Some(at as f64)))
        .into_iter())
    .chain([standing.target, standing.hidden, standing.spearman].into_iter().flat_map(parts))
    .chain([(standing.runs > 0).then_some(standing.runs as f64)])
    .chain([standing.cost.seconds, standing.cost.agent_tokens, standing.cost.dollars]);
    ([as_text(&board.task)].into_iter().chain(conditions.unwrap_or_default()))
        .chain([as_text(&standing.name), role.into()])
        .chain(numbers.map(|number| number.map(|value| value.to_string()).unwrap_or_default()))
        .chain([marks(standing), standing.failed.to_string(), standing.unscored.to_string()])
        .collect()
}
