//! The leaderboard as cells, Markdown and CSV.

use datapalate_records::{Error, duration};

use super::{Board, Cost, Interval, Leaderboard, Place, Standing};
use crate::scores_table::as_text;
use crate::words::or_absent;

type Cell = fn(&Standing) -> Option<String>;

const COLUMNS: [(&str, Cell); 10] = [
    ("place", |own| own.place.map(place)),
    ("agent", |own| Some(own.name.clone())),
    ("target", |own| Some(or_absent(own.target, |own| own.to_string()))),
    ("hidden", |own| own.hidden.map(|own| own.to_string())),
    ("Spearman", |own| own.spearman.map(|own| format!("{own:.2}"))),
    ("runs", |own| (own.runs > 0).then(|| own.runs.to_string())),
    ("failed", |own| (own.failed > 0).then(|| own.failed.to_string())),
    ("unscored", |own| (own.unscored > 0).then(|| own.unscored.to_string())),
    ("cost", |own| cost(&own.cost)),
    ("marks", |own| Some(marks(own)).filter(|all| !all.is_empty())),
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

fn marks(own: &Standing) -> String {
    Vec::from_iter(own.marks.iter().map(|mark| mark.name())).join(", ")
}

impl Board {
    /// What its results hold for, in a line.
    pub fn about(&self) -> Option<String> {
        let own = self.conditions.as_ref()?;
        Some(crate::words::conditions(own))
    }

    /// The names of the columns that say anything, and a row for each agent and reference.
    pub fn table(&self) -> (Vec<&'static str>, Vec<Vec<String>>) {
        let is_used = |(_, cell): &(&str, Cell)| self.standings().any(|own| cell(own).is_some());
        let (names, cells): (Vec<_>, Vec<Cell>) = COLUMNS.into_iter().filter(is_used).unzip();
        let row = |own| cells.iter().map(|cell| cell(own).unwrap_or_default()).collect();
        (names, self.standings().map(row).collect())
    }
}

impl Leaderboard {
    pub fn markdown(&self) -> String {
        let mut lines = vec!["<!-- A leaderboard from datapalate -->".to_owned()];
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
            for (own, at) in board.standings().zip(0..) {
                let role = if at < board.agents.len() { "agent" } else { "reference" };
                table.write_record(record(board, own, role)).map_err(std::io::Error::other)?;
            }
        }
        Ok(table.into_inner().map_err(|error| error.into_error())?)
    }
}

fn record(board: &Board, own: &Standing, role: &str) -> Vec<String> {
    let conditions = board.conditions.as_ref().map(|own| {
        [
            own.task_version.to_string(),
            own.data_seed.to_string(),
            own.task_fingerprint.clone(),
            own.recipe_fingerprint.clone(),
            as_text(&own.engine),
        ]
    });
    let parts =
        |own: Option<Interval>| own.map_or([None; 3], |own| [Some(own.score), own.low, own.high]);
    let numbers = (own
        .place
        .map_or([None; 2], |own| [own.best, own.worst].map(|at| Some(at as f64)))
        .into_iter())
    .chain([own.target, own.hidden, own.spearman].into_iter().flat_map(parts))
    .chain([(own.runs > 0).then_some(own.runs as f64)])
    .chain([own.cost.seconds, own.cost.agent_tokens, own.cost.dollars]);
    ([as_text(&board.task)].into_iter().chain(conditions.unwrap_or_default()))
        .chain([as_text(&own.name), role.into()])
        .chain(numbers.map(|number| number.map(|own| own.to_string()).unwrap_or_default()))
        .chain([marks(own), own.failed.to_string(), own.unscored.to_string()])
        .collect()
}

/// On one line, and with nothing that Markdown would make a tag, a link or a cell of.
fn escaped(text: &str) -> String {
    let mut plain = String::new();
    for sign in text.chars() {
        plain.extend("\\`*_[]<>|&~#$@".contains(sign).then_some('\\'));
        plain.push(if sign.is_control() { ' ' } else { sign });
    }
    plain.replace("://", "\\://").replace("www.", "www\\.")
}
