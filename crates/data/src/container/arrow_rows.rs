//! Arrow's IPC files and streams, which Feather and `datasets.save_to_disk` write.

use std::io::{BufRead, BufReader};
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, RecordBatch, RecordBatchReader, downcast_dictionary_array,
    downcast_integer_array, downcast_temporal_array,
};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, DataType, Fields};
use serde_json::{Map, Value, json};

use super::columnar::{RowSize, bytes_value, float_value, insert_once};
use super::expected::Expected;
use super::features::{self, Features};
use super::guard::guarded;
use super::text::{decompressed_limit, expands_too_far};
use super::{Container, Fault, NextRow, Style};
use crate::limits::{MAX_NESTING, too_deep};

const FORMAT: &str = "Arrow";

type Batches = Box<dyn RecordBatchReader + Send>;

pub(super) struct ArrowRows {
    batches: Batches,
    batch: RecordBatch,
    /// How many rows of the batch, and of the file, have been given out.
    index: usize,
    number: usize,
    features: Features,
    /// How many more bytes the rows may hold.
    left: u64,
}

impl ArrowRows {
    pub(super) fn open(path: &Path, expected: &Expected) -> Result<Self, Fault> {
        let file = fs_err::File::open(path).map_err(Fault::whole_file)?;
        let left = decompressed_limit(file.metadata().map_err(Fault::whole_file)?.len());
        let mut file = BufReader::new(file);
        let batches = guarded(FORMAT, || -> Result<Batches, ArrowError> {
            Ok(match file.fill_buf()?.starts_with(b"ARROW1") {
                true => Box::new(FileReader::try_new(file, None)?),
                false => Box::new(StreamReader::try_new(file, None)?),
            })
        })
        .map_err(Fault::whole_file)?;
        let schema = batches.schema();
        let metadata = schema.metadata().get(features::KEY).map(String::as_str);
        let features = Features::of(path, metadata, expected);
        let batch = guarded(FORMAT, || Ok::<_, ArrowError>(RecordBatch::new_empty(schema.clone())))
            .map_err(Fault::whole_file)?;
        Ok(Self { batches, batch, index: 0, number: 0, features, left })
    }
}

impl Container for ArrowRows {
    fn style(&self) -> Style {
        Style::Arrow
    }

    fn next_row(&mut self) -> NextRow {
        self.number += 1;
        let number = self.number;
        let ending = |message| Fault::ending_at(number, message);
        while self.index == self.batch.num_rows() {
            let next = guarded(FORMAT, || self.batches.next().transpose()).map_err(ending)?;
            let Some(batch) = next else { return Ok(None) };
            (self.batch, self.index) = (batch, 0);
        }
        let (batch, mut size) = (&self.batch, RowSize::default());
        let row = guarded(FORMAT, || {
            let fields = batch.schema_ref().fields();
            Ok::<_, ArrowError>(group(fields, batch.columns(), self.index, 1, &mut size))
        });
        self.index += 1;
        let left = self.left.checked_sub(size.bytes as u64 + 1);
        self.left = left.ok_or_else(|| ending(expands_too_far()))?;
        let fields = row.map_err(ending)?.and_then(|row| self.features.finish(row));
        Ok(Some((number, fields.map_err(|message| Fault::in_row(number, message))?)))
    }
}

fn group(
    fields: &Fields,
    columns: &[ArrayRef],
    index: usize,
    depth: usize,
    size: &mut RowSize,
) -> Result<Map<String, Value>, String> {
    let mut object = Map::new();
    for (field, column) in fields.iter().zip(columns) {
        insert_once(&mut object, field.name().clone(), value(column, index, depth, size)?)?;
    }
    Ok(object)
}

fn value(array: &dyn Array, at: usize, depth: usize, size: &mut RowSize) -> Result<Value, String> {
    size.add(1)?;
    let mut list = |items: ArrayRef| {
        (0..items.len()).map(|index| value(&items, index, depth + 1, size)).collect()
    };
    match array.data_type() {
        kind if kind.is_null() || array.is_null(at) => Ok(Value::Null),
        kind if kind.is_nested() && depth >= MAX_NESTING => Err(too_deep()),
        DataType::List(_) => list(array.as_list::<i32>().value(at)),
        DataType::LargeList(_) => list(array.as_list::<i64>().value(at)),
        DataType::ListView(_) => list(array.as_list_view::<i32>().value(at)),
        DataType::LargeListView(_) => list(array.as_list_view::<i64>().value(at)),
        DataType::FixedSizeList(..) => list(array.as_fixed_size_list().value(at)),
        DataType::Struct(fields) => {
            let mut members = group(fields, array.as_struct().columns(), at, depth + 1, size)?;
            // As in Parquet, these are the keys that only other rows have.
            members.retain(|_, member| !member.is_null());
            Ok(members.into())
        }
        DataType::Map(..) => {
            let (entries, mut object) = (array.as_map().value(at), Map::new());
            for index in 0..entries.len() {
                let key = value(entries.column(0), index, depth + 1, size)?;
                let key = key.as_str().map_or_else(|| key.to_string(), String::from);
                insert_once(&mut object, key, value(entries.column(1), index, depth + 1, size)?)?;
            }
            Ok(object.into())
        }
        DataType::Dictionary(..) => downcast_dictionary_array!(
            array => array.key(at).map_or(Ok(Value::Null), |key| value(array.values(), key, depth, size)),
            _ => Ok(Value::Null)
        ),
        _ => {
            let scalar = scalar(array, at);
            size.add(scalar.as_str().map_or(0, str::len)).map(|()| scalar)
        }
    }
}

fn scalar(array: &dyn Array, at: usize) -> Value {
    // What has no form in JSON becomes something that cannot pass for text.
    let opaque = || json!({"type": array.data_type().to_string()});
    match array.data_type() {
        DataType::Boolean => array.as_boolean().value(at).into(),
        DataType::Utf8 => array.as_string::<i32>().value(at).into(),
        DataType::LargeUtf8 => array.as_string::<i64>().value(at).into(),
        DataType::Utf8View => array.as_string_view().value(at).into(),
        DataType::Binary => bytes_value(array.as_binary::<i32>().value(at)),
        DataType::LargeBinary => bytes_value(array.as_binary::<i64>().value(at)),
        DataType::BinaryView => bytes_value(array.as_binary_view().value(at)),
        DataType::Float16 => float_value(array.as_primitive::<Float16Type>().value(at).into()),
        DataType::Float32 => float_value(array.as_primitive::<Float32Type>().value(at)),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(at).into(),
        DataType::Decimal128(..) => {
            array.as_primitive::<Decimal128Type>().value_as_string(at).into()
        }
        kind if kind.is_integer() => downcast_integer_array!(
            array => array.value(at).into(),
            _ => opaque()
        ),
        kind => downcast_temporal_array!(
            array => match kind {
                DataType::Date32 | DataType::Date64 => array.value_as_date(at).map(|day| day.to_string()),
                DataType::Timestamp(..) => array.value_as_datetime(at).map(|time| time.to_string()),
                _ => array.value_as_time(at).map(|time| time.to_string()),
            }
            .map_or_else(opaque, Value::from),
            _ => opaque()
        ),
    }
}
