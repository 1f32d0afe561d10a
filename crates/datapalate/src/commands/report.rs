//! `report`, and the page that other commands leave in the store.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use datapalate_lab::Error;
use datapalate_report::{Leaderboard, Report, Shown};
use datapalate_store::{Sort, Store};
use serde_json::json;

use super::Output;
use crate::context::{Context, log};
use crate::text::Text;

/// Every report of one format starts with the same bytes.
const SIGNATURE: usize = 28;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  datapalate report --out report.html\n  datapalate report study-1 comparison-2 --out board.md"
)]
pub struct Show {
    /// Runs, studies, comparisons or calibrations [default: all in the store]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    out: Out,
}

#[derive(Args)]
pub struct Out {
    /// The page, as .html, or the leaderboard alone, as .md, .csv or .json
    #[arg(long, alias = "report", value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Show {
    pub fn execute(self, context: &Context) -> Result<Output, Error> {
        let store = context.store()?;
        let report = Report::new(&store, &self.ids, context.shown)?;
        let mut text = describe(&report.leaderboard);
        if !report.findings().is_empty() {
            text.gap().line(format!("Only the page shows {}.", report.findings().join(", ")));
        }
        self.out.add(&report, Output::new(&report.leaderboard, &text)?)
    }
}

fn describe(leaderboard: &Leaderboard) -> Text {
    let mut text = Text::default();
    for board in leaderboard.boards() {
        let (names, rows) = board.table();
        text.line(format!(
            "{}{}",
            board.task,
            board.about().map(|own| format!(". {own}")).unwrap_or_default()
        ));
        text.table(names, rows);
    }
    leaderboard.notes.iter().for_each(|note| _ = text.line(note));
    text
}

impl Out {
    /// Writes the report, if one was asked for, and names it in the output.
    pub fn add(&self, report: &Report, output: Output) -> Result<Output, Error> {
        let Some(path) = &self.out else { return Ok(output) };
        let content = rendered(report, path)?;
        let mut old = Vec::new();
        if path.exists() && !path.is_file() {
            return Err(Error::Input(format!(
                "{} is not a file; choose another --out",
                path.display()
            )));
        } else if path.exists() {
            fs_err::File::open(path)?.take(SIGNATURE as u64).read_to_end(&mut old)?;
        }
        if !content.starts_with(&old) {
            return Err(Error::Input(format!(
                "{} exists, and is not a report; remove it, or choose another --out",
                path.display()
            )));
        }
        write(path, &content)?;
        Ok(output.naming_report(path))
    }
}

fn rendered(report: &Report, path: &Path) -> Result<Vec<u8>, Error> {
    Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("html" | "htm") => report.html()?.into(),
        Some("md" | "markdown") => report.leaderboard.markdown().into(),
        Some("csv") => report.leaderboard.csv()?,
        Some("json") => format!("{:#}\n", json!(report.leaderboard)).into(),
        _ => return Err(Error::Input("--out must end in .html, .md, .csv or .json".into())),
    })
}

fn write(path: &Path, content: &[u8]) -> Result<(), Error> {
    fs_err::create_dir_all(path.with_file_name(""))?;
    Ok(fs_err::write(path, content)?)
}

impl Output {
    fn naming_report(mut self, path: &Path) -> Self {
        self.text += &format!("\nThe report is in {}\n", path.display());
        self.json["report"] = path.display().to_string().into();
        self
    }

    /// Leaves the page for `id` in the store. A result is worth more than its page, so a failure
    /// here only warns.
    pub fn with_report(self, store: &Store, id: &str, shown: Shown) -> Self {
        let path = store.folder().join("reports").join(format!("{id}.html"));
        let page = Report::new(store, &[id.into()], shown).and_then(|report| report.html());
        match page.and_then(|page| write(&path, page.as_bytes())) {
            Ok(()) => self.naming_report(&path),
            Err(cause) => {
                log(&format!("warning: the report on {id} could not be written: {cause}"));
                self
            }
        }
    }

    /// Stores a result that belongs to no run, and leaves its page.
    pub fn kept_as(mut self, sort: Sort, store: &Store, shown: Shown) -> Self {
        match store.put_finding(sort, &self.json) {
            Ok(id) => {
                self.json["id"] = id.as_str().into();
                self.with_report(store, &id, shown)
            }
            Err(cause) => {
                log(&format!(
                    "warning: this result could not be stored, so it has no report: {cause}"
                ));
                self
            }
        }
    }
}
