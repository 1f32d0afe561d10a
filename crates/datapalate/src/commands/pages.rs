//! The pages that commands leave in the store, and the ones that `--out` asks for.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use datapalate_lab::Lab;
use datapalate_records::Error;
use datapalate_records::comparison::Plan;
use datapalate_report::{Report, Shown};
use datapalate_store::Finding;
use serde::Serialize;
use serde_json::json;

use crate::writing::write;

/// A result, with where it is kept.
#[derive(Serialize)]
pub struct Kept<T> {
    #[serde(flatten)]
    pub result: T,
    /// Its name in the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The file of its page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<String>,
}

impl<T: Clone> Kept<T> {
    /// Stores a result that belongs to no run, and leaves its page.
    pub(super) fn new(
        lab: &Lab,
        result: T,
        finding: fn(Box<T>) -> Finding,
        plan: Option<&Plan>,
        shown: Shown,
    ) -> Self {
        let warn = |cause: &_| {
            lab.progress.note(&format!(
                "warning: this result could not be stored, so it has no report: {cause}"
            ))
        };
        let id =
            lab.store.put_finding(&finding(result.clone().into()), plan).inspect_err(warn).ok();
        Self { result, report: id.as_ref().and_then(|id| leave_page(lab, id, shown)), id }
    }

    pub(super) fn stored(lab: &Lab, id: &str, result: T, shown: Shown) -> Self {
        Self { result, id: Some(id.into()), report: leave_page(lab, id, shown) }
    }
}

/// Returns its file. A result is worth more than its page, so a failure here only warns.
pub(super) fn leave_page(lab: &Lab, id: &str, shown: Shown) -> Option<String> {
    let path = lab.store.folder().join("reports").join(format!("{id}.html"));
    let page = Report::new(&lab.store, &[id.into()], shown).and_then(|report| report.html());
    let warn = |cause: &_| {
        lab.progress.note(&format!("warning: the report on {id} could not be written: {cause}"))
    };
    page.and_then(|page| write(&path, page.as_bytes())).inspect_err(warn).ok()?;
    Some(path.display().to_string())
}

/// Every report of one format starts with the same bytes.
const SIGNATURE: usize = 28;

#[derive(Args, Clone, Default)]
pub struct Out {
    /// The page, as .html; a summary, as .md; or the leaderboard alone, as .csv or .json
    #[arg(long, alias = "report", value_name = "FILE")]
    pub out: Option<PathBuf>,
}

impl Out {
    /// Writes the report, if one was asked for, and returns its file.
    pub(super) fn write(&self, report: &Report) -> Result<Option<String>, Error> {
        let Some(path) = &self.out else { return Ok(None) };
        let content = rendered(report, path)?;
        refuse_foreign(path, &content, "--out")?;
        write(path, &content)?;
        Ok(Some(path.display().to_string()))
    }
}

/// Refuses to replace a file that does not open as the new report does.
pub(super) fn refuse_foreign(path: &Path, opening: &[u8], flag: &str) -> Result<(), Error> {
    let (mut old, name) = (Vec::new(), path.display());
    if path.exists() && !path.is_file() {
        return Err(Error::Input(format!("{name} is not a file; choose another {flag}")));
    } else if path.exists() {
        fs_err::File::open(path)?.take(SIGNATURE as u64).read_to_end(&mut old)?;
    }
    match opening.starts_with(&old) {
        true => Ok(()),
        false => Err(Error::Input(format!(
            "{name} exists, and is not a report; remove it, or choose another {flag}"
        ))),
    }
}

fn rendered(report: &Report, path: &Path) -> Result<Vec<u8>, Error> {
    Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("html" | "htm") => report.html()?.into(),
        Some("md" | "markdown") => report.markdown()?.into(),
        Some("csv" | "json") if report.has_only_findings() => {
            return Err(Error::Input(
                "a .csv or .json report holds the leaderboard, and there are no runs for one. End \
                 --out in .html or .md, or use `runs show ID --json`"
                    .into(),
            ));
        }
        Some("csv") => report.leaderboard.csv()?,
        Some("json") => format!("{:#}\n", json!(report.leaderboard)).into(),
        _ => return Err(Error::Input("--out must end in .html, .md, .csv or .json".into())),
    })
}
