//! The sheet that was read, with its values and their types. Formulas and styles are not kept.

use std::collections::HashMap;
use std::path::Path;

use calamine::Data;
use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Workbook};

use super::{Failure, Fates, cell_text};
use crate::container::workbook::pick;
use crate::file_name::split_sheet;

pub fn rewritten(path: &Path, fates: &Fates) -> Result<Vec<u8>, Failure> {
    let (path, name) = split_sheet(path);
    let (name, cells) = pick(&path, name.as_deref())?;
    let mut book = Workbook::new();
    // So that the same rows give the same bytes.
    let made = ExcelDateTime::from_ymd(2000, 1, 1)?;
    book.set_properties(&DocProperties::new().set_creation_datetime(&made));
    let sheet = book.add_worksheet().set_name(name)?;
    let by_line = HashMap::<_, _>::from_iter(fates.iter().map(|pair| (pair.0.line, pair)));
    let (top, left) = cells.start().unwrap_or_default();
    let mut next = top;
    for (old, line) in cells.rows().zip(top as usize + 1..) {
        let changes = match by_line.get(&line) {
            Some((_, fate)) if fate.drops() => continue,
            Some((row, fate)) => fate.changes(row),
            None => Vec::new(),
        };
        for (cell, place) in old.iter().zip(left as usize..) {
            let change = changes.iter().find(|change| change.place == place);
            let column = u16::try_from(place)?;
            match change.map_or(cell.clone(), |change| like(cell, cell_text(change.value))) {
                Data::Empty => continue,
                Data::Int(number) => sheet.write_number(next, column, number as f64),
                Data::Float(number) => sheet.write_number(next, column, number),
                Data::Bool(flag) => sheet.write_boolean(next, column, flag),
                Data::DateTime(moment) => {
                    let (days, (year, month, day, ..)) =
                        (moment.as_f64(), moment.to_ymd_hms_milli());
                    let (days, shown) = match moment.is_duration() || days < 1.0 {
                        true => (days, "[hh]:mm:ss"),
                        // Some workbooks count their days from 1904.
                        false => (
                            ExcelDateTime::from_ymd(year, month, day)?.to_excel() + days.fract(),
                            if days.fract() == 0.0 { "yyyy-mm-dd" } else { "yyyy-mm-dd hh:mm:ss" },
                        ),
                    };
                    let format = Format::new().set_num_format(shown);
                    sheet.write_number_with_format(next, column, days, &format)
                }
                other => sheet.write_string(next, column, other.to_string()),
            }?;
        }
        next += 1;
    }
    Ok(book.save_to_buffer()?)
}

/// The text as a cell of the old one's type, if it can be.
fn like(old: &Data, text: String) -> Data {
    match (old, text.parse::<i32>(), text.parse::<bool>()) {
        (Data::Int(_) | Data::Float(_), Ok(number), _) if number.to_string() == text => {
            Data::Int(number.into())
        }
        (Data::Bool(_), _, Ok(flag)) => Data::Bool(flag),
        _ => Data::String(text),
    }
}
