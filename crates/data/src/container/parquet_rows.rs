//! Parquet, through the `parquet` crate's row reader.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::record::reader::RowIter;
use serde_json::{Map, Value, json};

use super::text::{decompressed_limit, expands_too_far};
use super::{Container, Fault, NextRow};
use crate::limits::{MAX_NESTING, MAX_ROW_BYTES, row_too_large, too_deep};

/// Values decoded at a time from each column. The default, 1,024, is a lot of long trajectories.
const BATCH_SIZE: usize = 128;

pub(super) struct ParquetRows {
    rows: RowIter<'static>,
    number: usize,
}

impl ParquetRows {
    pub(super) fn open(path: &Path) -> Result<Self, Fault> {
        let file = fs_err::File::open(path).map_err(Fault::whole_file)?;
        let limit = decompressed_limit(file.metadata().map_err(Fault::whole_file)?.len());
        let reader =
            guarded(|| SerializedFileReader::new(file.into_file())).map_err(Fault::whole_file)?;
        let sizes = reader
            .metadata()
            .row_groups()
            .iter()
            .map(|group| group.total_byte_size().unsigned_abs());
        if sizes.fold(0, u64::saturating_add) > limit {
            return Err(Fault::whole_file(expands_too_far()));
        }
        Ok(Self {
            rows: RowIter::from_file_into(Box::new(reader)).with_batch_size(BATCH_SIZE),
            number: 0,
        })
    }
}

impl Container for ParquetRows {
    fn next_row(&mut self) -> NextRow {
        self.number += 1;
        let number = self.number;
        let converted = guarded(|| {
            let row = self.rows.next().transpose()?;
            Ok(row.map(|row| Conversion::default().group(row.get_column_iter(), 1)))
        });
        let fields = converted.map_err(|message| Fault::ending_at(number, message))?;
        let fields = fields.transpose().map_err(|message| Fault::in_row(number, message))?;
        Ok(fields.map(|fields| (number, fields)))
    }
}

/// The `parquet` crate panics on some damaged files. That is bad input, and is reported as such.
fn guarded<T>(read: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T, String> {
    thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !GUARDED.get() {
                report(info);
            }
        }));
    });
    GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    GUARDED.set(false);
    let cause = match outcome {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "its contents do not fit its schema".into(),
    };
    Err(format!(
        "cannot read this as Parquet ({cause:.120}); check that the file is whole and not a Git LFS \
         pointer, or write it again"
    ))
}

/// Turns one row into JSON, counting its size.
#[derive(Default)]
struct Conversion {
    bytes: usize,
}

impl Conversion {
    /// A struct has a member for every key that any row has, null where this row has none. Keeping
    /// those would merge all the file's tool schemas, and give every call every argument.
    fn group<'a>(
        &mut self,
        members: impl Iterator<Item = (&'a String, &'a Field)>,
        depth: usize,
    ) -> Result<Map<String, Value>, String> {
        let filled = members.filter(|(_, field)| **field != Field::Null);
        self.object(filled.map(|(key, field)| (key.clone(), field)), depth)
    }

    fn object<'a>(
        &mut self,
        members: impl Iterator<Item = (String, &'a Field)>,
        depth: usize,
    ) -> Result<Map<String, Value>, String> {
        let mut object = Map::new();
        for (key, field) in members {
            if object.contains_key(&key) {
                return Err(format!("the name `{key:.60}` appears twice; keep one of them"));
            }
            object.insert(key, self.value(field, depth)?);
        }
        Ok(object)
    }

    fn value(&mut self, field: &Field, depth: usize) -> Result<Value, String> {
        self.bytes += match field {
            Field::Str(text) => text.len(),
            Field::Bytes(bytes) => bytes.len(),
            _ => 1,
        };
        if self.bytes > MAX_ROW_BYTES {
            return Err(row_too_large());
        }
        Ok(match field {
            _ if depth >= MAX_NESTING && !field.is_primitive() => return Err(too_deep()),
            Field::Group(row) => self.group(row.get_column_iter(), depth + 1)?.into(),
            Field::ListInternal(list) => list
                .elements()
                .iter()
                .map(|item| self.value(item, depth + 1))
                .collect::<Result<_, _>>()?,
            Field::MapInternal(map) => {
                let key = |key: &Field| match key {
                    Field::Str(text) => text.clone(),
                    other => other.to_string(),
                };
                self.object(
                    map.entries().iter().map(|(name, field)| (key(name), field)),
                    depth + 1,
                )?
                .into()
            }
            // Old writers leave text unmarked. Other bytes become something that cannot pass for text.
            Field::Bytes(bytes) => {
                bytes.as_utf8().map_or_else(|_| json!({"bytes": bytes.len()}), Value::from)
            }
            // Widening would turn 0.1 into 0.10000000149011612.
            Field::Float(number) => {
                number.to_string().parse::<f64>().map_or(Value::Null, Value::from)
            }
            other => other.to_json_value(),
        })
    }
}
