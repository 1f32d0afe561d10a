//! Parquet and Arrow, with the schema and metadata that they had.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchReader, UInt64Array,
};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow_select::concat::{concat, concat_batches};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use super::{Failure, Fates, same_count};

pub fn parquet(path: &Path, fates: &Fates) -> Result<Vec<u8>, Failure> {
    let file = ParquetRecordBatchReaderBuilder::try_new(fs_err::File::open(path)?.into_file())?;
    // The writer lists a category's values as they come, which would pass for their order.
    let unordered = |field: &FieldRef| field.as_ref().clone().with_dict_is_ordered(false);
    let fields = Vec::from_iter(file.schema().fields().iter().map(unordered));
    let schema = Schema::new_with_metadata(fields, file.schema().metadata().clone());
    let rows = edited(schema.into(), file.with_batch_size(fates.len()).build()?, fates)?;
    let pairs = BTreeMap::from_iter(rows.schema_ref().metadata());
    let pairs = pairs.into_iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
    let settings = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let settings = settings.set_key_value_metadata(Some(pairs.collect())).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(settings))?;
    writer.write(&rows)?;
    Ok(writer.into_inner()?)
}

pub fn arrow(path: &Path, fates: &Fates) -> Result<Vec<u8>, Failure> {
    let mut file = BufReader::new(fs_err::File::open(path)?);
    if file.fill_buf()?.starts_with(b"ARROW1") {
        let batches = FileReader::try_new(file, None)?;
        let rows = edited(batches.schema(), batches, fates)?;
        let mut writer = FileWriter::try_new(Vec::new(), &rows.schema())?;
        writer.write(&rows)?;
        return Ok(writer.into_inner()?);
    }
    let batches = StreamReader::try_new(file, None)?;
    let rows = edited(batches.schema(), batches, fates)?;
    let mut writer = StreamWriter::try_new(Vec::new(), &rows.schema())?;
    writer.write(&rows)?;
    Ok(writer.into_inner()?)
}

fn edited(
    schema: SchemaRef,
    batches: impl RecordBatchReader,
    fates: &Fates,
) -> Result<RecordBatch, Failure> {
    let rows = concat_batches(&schema, &batches.collect::<Result<Vec<_>, _>>()?)?;
    same_count(rows.num_rows(), fates)?;
    let mut changes: BTreeMap<&str, Vec<(usize, &Value)>> = BTreeMap::new();
    for (at, (row, fate)) in fates.iter().enumerate() {
        for change in fate.changes(row) {
            changes.entry(change.name).or_default().push((at, change.value));
        }
    }
    let mut columns = rows.columns().to_vec();
    for (name, cells) in changes {
        let place = schema.index_of(name)?;
        columns[place] = with_cells(schema.field(place), &columns[place], &cells, fates)?;
    }
    let kept = BooleanArray::from_iter(fates.iter().map(|(_, fate)| Some(!fate.drops())));
    let rows = RecordBatch::try_new(schema, columns)?;
    Ok(arrow_select::filter::filter_record_batch(&with_index(&rows).unwrap_or(rows), &kept)?)
}

/// pandas saves an index that counts in even steps as its range alone, which would not fit the rows
/// that are left. If it has a name or does not count from 0, it becomes a column, as other indices are.
fn with_index(rows: &RecordBatch) -> Option<RecordBatch> {
    let mut metadata = rows.schema().metadata().clone();
    let mut pandas: Value = serde_json::from_str(metadata.get("pandas")?).ok()?;
    let range = pandas.get("index_columns")?.get(0)?.clone();
    let (start, step) = (range["start"].as_i64()?, range["step"].as_i64()?);
    let name = range["name"].as_str().filter(|name| rows.column_by_name(name).is_none());
    let name = name.or(((start, step) != (0, 1)).then_some("__index_level_0__"))?;
    pandas["index_columns"] = json!([name]);
    pandas["columns"].as_array_mut()?.push(json!({
        "name": range["name"], "field_name": name, "pandas_type": "int64", "numpy_type": "int64", "metadata": null,
    }));
    metadata.insert("pandas", pandas.to_string());
    let index = (0..rows.num_rows() as i64).map(|at| start.wrapping_add(at.wrapping_mul(step)));
    let columns = [rows.columns(), &[Arc::new(Int64Array::from_iter_values(index))]].concat();
    let fields =
        [&rows.schema().fields()[..], &[Field::new(name, DataType::Int64, true).into()]].concat();
    RecordBatch::try_new(Schema::new_with_metadata(fields, metadata).into(), columns).ok()
}

/// A value that another row has is taken from there, since a class's name may stand for a number.
fn with_cells(
    field: &Field,
    column: &ArrayRef,
    cells: &[(usize, &Value)],
    fates: &Fates,
) -> Result<ArrayRef, Failure> {
    let old =
        fates.iter().zip(0..).filter_map(|((r, _), at)| Some((r.fields.get(field.name())?, at)));
    let holders: HashMap<&Value, u64> = old.collect();
    let (mut sources, mut fresh) = (Vec::from_iter(0..column.len() as u64), Vec::new());
    for (at, value) in cells {
        sources[*at] = holders.get(value).copied().unwrap_or_else(|| {
            fresh.push(value);
            (column.len() + fresh.len() - 1) as u64
        });
    }
    let plain = match field.data_type() {
        DataType::Dictionary(_, values) => values,
        other => other,
    };
    let mut all = column.clone();
    if !fresh.is_empty() {
        let plain = Arc::new(Field::new("", plain.clone(), true));
        let mut decoder = arrow_json::ReaderBuilder::new_with_field(plain).build_decoder()?;
        decoder.serialize(&fresh)?;
        let added = decoder.flush()?.ok_or("a value has no form in its column")?;
        all = concat(&[column, &arrow_cast::cast(added.column(0), field.data_type())?])?;
    }
    Ok(arrow_select::take::take(&all, &UInt64Array::from(sources), None)?)
}
