//! Excel and OpenDocument workbooks: picks the sheet, and gives its cells as a CSV would have them.

use std::io::{self, Read};
use std::path::Path;

use calamine::{Data, ExcelDateTime, Range, Reader, SheetType, SheetVisible};

use super::expected::Expected;
use super::guard::guarded;
use super::header::{Header, Line, SAMPLE_ROWS, filled};
use super::table::{Grid, Table};
use super::text::with_line_feeds;
use super::{Container, Fault, Style};
use crate::limits::{
    MAX_DOCUMENT_BYTES, MAX_ROW_BYTES, MAX_WORKBOOK_EXPANSION, document_too_large,
};

const FORMAT: &str = "a workbook";

pub(super) fn open(
    path: &Path,
    sheet: Option<&str>,
    expected: &Expected,
) -> Result<impl Container + use<>, Fault> {
    check_size(path).map_err(Fault::whole_file)?;
    let mut sheet = Sheet { cells: pick(path, sheet).map_err(Fault::whole_file)?.1, passed: 0 };
    let rows: Vec<_> = (0..SAMPLE_ROWS).filter_map(|_| sheet.next_line().ok()?).collect();
    let header = Header::find(&rows, expected, "").unwrap_or_default();
    Ok(Table::new(Sheet { passed: 0, ..sheet }, header, expected))
}

/// A workbook is held in memory, and the sizes that its archive states may be false.
fn check_size(path: &Path) -> io::Result<()> {
    let file = fs_err::File::open(path)?;
    let most = file.metadata()?.len().saturating_mul(MAX_WORKBOOK_EXPANSION);
    let mut left = most.clamp(MAX_ROW_BYTES as u64, MAX_DOCUMENT_BYTES as u64);
    // An .xls file is no archive, and damage is for the workbook's reader to report.
    let Ok(mut archive) = zip::ZipArchive::new(io::BufReader::new(file)) else { return Ok(()) };
    for index in 0..archive.len() {
        let Ok(part) = archive.by_index(index) else { continue };
        let mut part = part.take(left);
        let _ = io::copy(&mut part, &mut io::sink());
        left = part.limit();
        if left == 0 {
            return Err(io::Error::other(document_too_large()));
        }
    }
    Ok(())
}

/// The sheet with this name, or else the only one in view that has rows, with its name.
pub(crate) fn pick(path: &Path, name: Option<&str>) -> Result<(String, Range<Data>), String> {
    let mut book = guarded(FORMAT, || calamine::open_workbook_auto(path))?;
    let mut sheets = book.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let mut read = |name: &str| guarded(FORMAT, || book.worksheet_range(name));
    let listing = |names: Vec<&String>| {
        Vec::from_iter(names.iter().map(|name| format!("`{name}`"))).join(", ")
    };
    if let Some(name) = name {
        let found = sheets.iter().find(|sheet| sheet.name.to_lowercase() == name.to_lowercase());
        let all = listing(sheets.iter().map(|sheet| &sheet.name).collect());
        let name = &found.ok_or(format!("no sheet is named `{name}`; use one of {all}"))?.name;
        return Ok((name.clone(), read(name)?));
    }
    let (mut names, mut cells) = (Vec::new(), (String::new(), Range::empty()));
    for sheet in sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        let range = read(&sheet.name)?;
        // One line alone is a note or a header.
        if range.height() > 1 {
            names.push(&sheet.name);
        }
        if range.height() > cells.1.height() {
            cells = (sheet.name.clone(), range);
        }
    }
    if let [first, _, ..] = names[..] {
        return Err(format!(
            "several sheets have rows ({}); name one, as in '{}#{first}'",
            listing(names),
            path.display()
        ));
    }
    Ok(cells)
}

struct Sheet {
    cells: Range<Data>,
    /// How many of its rows have been given out or passed over.
    passed: usize,
}

impl Grid for Sheet {
    fn style(&self) -> Style {
        Style::Sheet
    }

    fn next_line(&mut self) -> Result<Option<Line>, Fault> {
        let (top, left) = self.cells.start().unwrap_or_default();
        while self.passed < self.cells.height() {
            let row = &self.cells[self.passed];
            self.passed += 1;
            let line = top as usize + self.passed;
            // Columns count from A, even where the table starts further right.
            let mut cells = vec![String::new(); left as usize];
            for cell in row {
                if let Data::Error(error) = cell {
                    let place = cells.len() + 1;
                    let message =
                        format!("cell {place} holds the error {error}; correct or clear it");
                    return Err(Fault::in_row(line, message));
                }
                cells.push(text(cell));
            }
            if filled(&cells) > 0 {
                return Ok(Some((line, cells)));
            }
        }
        Ok(None)
    }

    fn advice(&self) -> String {
        "give every column a name, or clear the cells beside the table".into()
    }
}

fn text(cell: &Data) -> String {
    match cell {
        Data::String(text) => with_line_feeds(text),
        // A sheet shows 15 digits, so 0.1 + 0.2 is 0.3.
        Data::Float(number) if number.fract() != 0.0 => {
            format!("{number:.14e}").parse().unwrap_or(*number).to_string()
        }
        Data::DateTime(moment) => moment_text(moment),
        other => other.to_string(),
    }
}

/// As in ISO 8601, whichever way the sheet shows it.
fn moment_text(moment: &ExcelDateTime) -> String {
    if moment.is_duration() || moment.as_f64() < 1.0 {
        let sign = if moment.as_f64() < 0.0 { "-" } else { "" };
        let seconds = (moment.as_f64().abs() * 86_400.0).round() as u64;
        return format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
    match (hour, minute, second) {
        (0, 0, 0) => format!("{year}-{month:02}-{day:02}"),
        _ => format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}"),
    }
}
