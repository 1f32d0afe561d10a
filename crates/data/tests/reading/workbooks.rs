use std::io::Write;

use crate::labelled::{outcomes, refusal};
use crate::{folder, read_file, read_path};

const CELLS: &[u8] = include_bytes!("fixtures/cells.xlsx");
const SHEETS: &[u8] = include_bytes!("fixtures/sheets.xlsx");

#[test]
fn cells_are_read_under_a_title_from_the_one_sheet_in_view_with_rows() {
    let mut rows = read_file("cells.XLSX", CELLS, &[]);
    let error = rows.remove(7).unwrap_err();
    assert!(error.line == Some(12) && error.message.contains("#DIV/0!"), "{error}");
    let rows = Vec::from_iter(rows.into_iter().map(Result::unwrap));
    assert_eq!(rows[0].line, 5);
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row.fields["Completion"].as_str().unwrap())),
        ["Two\nlines", "42", "0.3", "true", "2020-02-29", "2020-02-29 13:05:00", "07:30:00", "007"]
    );
}

#[test]
fn one_of_several_sheets_must_be_named() {
    let folder = folder(&[("book.xlsx", SHEETS)]);
    let read = |name: &str, pairs: &[&str]| read_path(&folder.path().join(name), pairs);
    let several = refusal(read("book.xlsx", &[]));
    assert!(several.contains("`Named`, `Bare #2`") && several.contains("book.xlsx#Named"));
    assert!(refusal(read("book.xlsx#Other", &[])).contains("use one of `Named`"));
    assert_eq!(outcomes(read("book.xlsx#named", &["label=label"])), ["Green plums > sour"]);
    assert!(refusal(read("book.xlsx#Bare #2", &[])).contains("no header"));
    let numbered = read("book.xlsx#Bare #2", &["text=1", "label=2"]);
    assert_eq!(outcomes(numbered), ["Ripe figs > sweet", "Limes > sour"]);
}

#[test]
fn a_workbook_that_expands_too_far_is_refused() {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file("xl/sharedStrings.xml", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(&vec![b' '; 33 << 20]).unwrap();
    let bytes = archive.finish().unwrap().into_inner();
    assert!(refusal(read_file("book.xlsx", bytes, &[])).contains("expands"));
}

#[test]
fn a_damaged_workbook_is_a_problem_and_no_panic() {
    let is_refused = |&at: &usize| {
        let mut bytes = SHEETS.to_vec();
        bytes[at] ^= 0x06;
        let folder = folder(&[("book.xlsx", &bytes)]);
        read_path(&folder.path().join("book.xlsx#Named"), &[]).iter().any(Result::is_err)
    };
    assert!((0..SHEETS.len()).step_by(61).filter(is_refused).count() > 10);
}
