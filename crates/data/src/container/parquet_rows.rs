//! Parquet, through the `parquet` crate's row reader.

use std::path::Path;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::record::reader::RowIter;
use serde_json::{Map, Value};

use super::columnar::{RowSize, bytes_value, float_value, insert_once};
use super::expected::Expected;
use super::features::{self, Features};
use super::guard::guarded;
use super::text::{decompressed_limit, expands_too_far};
use super::{Container, Fault, NextRow, Style};
use crate::limits::{MAX_NESTING, too_deep};

const FORMAT: &str = "Parquet";

/// Values decoded at a time from each column. The default, 1,024, is a lot of long trajectories.
const BATCH_SIZE: usize = 128;

pub(super) struct ParquetRows {
    rows: RowIter<'static>,
    number: usize,
    features: Features,
}

impl ParquetRows {
    pub(super) fn open(path: &Path, expected: &Expected) -> Result<Self, Fault> {
        let file = fs_err::File::open(path).map_err(Fault::whole_file)?;
        let limit = decompressed_limit(file.metadata().map_err(Fault::whole_file)?.len());
        let reader = guarded(FORMAT, || SerializedFileReader::new(file.into_file()))
            .map_err(Fault::whole_file)?;
        let sizes = reader
            .metadata()
            .row_groups()
            .iter()
            .map(|group| group.total_byte_size().unsigned_abs());
        if sizes.fold(0, u64::saturating_add) > limit {
            return Err(Fault::whole_file(expands_too_far()));
        }
        let mut pairs =
            reader.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let metadata =
            pairs.find(|pair| pair.key == features::KEY).and_then(|p| p.value.as_deref());
        Ok(Self {
            features: Features::of(path, metadata, expected),
            rows: RowIter::from_file_into(Box::new(reader)).with_batch_size(BATCH_SIZE),
            number: 0,
        })
    }
}

impl Container for ParquetRows {
    fn style(&self) -> Style {
        Style::Parquet
    }

    fn next_row(&mut self) -> NextRow {
        self.number += 1;
        let number = self.number;
        let converted = guarded(FORMAT, || -> parquet::errors::Result<_> {
            Ok(self.rows.next().transpose()?.map(|row| {
                let columns = row.get_column_iter().map(|(name, field)| (name.clone(), field));
                self.features.finish(Conversion::default().object(columns, 1)?)
            }))
        });
        let fields = converted.map_err(|message| Fault::ending_at(number, message))?;
        let fields = fields.transpose().map_err(|message| Fault::in_row(number, message))?;
        Ok(fields.map(|fields| (number, fields)))
    }
}

/// Turns one row into JSON, counting its size.
#[derive(Default)]
struct Conversion {
    size: RowSize,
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
            insert_once(&mut object, key, self.value(field, depth)?)?;
        }
        Ok(object)
    }

    fn value(&mut self, field: &Field, depth: usize) -> Result<Value, String> {
        self.size.add(match field {
            Field::Str(text) => text.len(),
            Field::Bytes(bytes) => bytes.len(),
            _ => 1,
        })?;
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
            Field::Bytes(bytes) => bytes_value(bytes.data()),
            Field::Float(number) => float_value(*number),
            other => other.to_json_value(),
        })
    }
}
