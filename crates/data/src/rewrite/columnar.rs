//! Parquet and Arrow, with the schema and metadata that they had.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchReader, UInt64Array};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, Field};
use arrow_select::concat::{concat, concat_batches};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowWriter};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::Value;

use super::{Failure, Fates, same_count};

pub fn parquet(path: &Path, fates: &Fates) -> Result<Vec<u8>, Failure> {
    let file = ParquetRecordBatchReaderBuilder::try_new(fs_err::File::open(path)?.into_file())?;
    let mut metadata = file.metadata().file_metadata().key_value_metadata().cloned();
    metadata.iter_mut().for_each(|all| all.retain(|pair| pair.key != ARROW_SCHEMA_META_KEY));
    let rows = edited(file.with_batch_size(fates.len()).build()?, fates)?;
    let settings = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let settings = settings.set_key_value_metadata(metadata).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(settings))?;
    writer.write(&rows)?;
    Ok(writer.into_inner()?)
}

pub fn arrow(path: &Path, fates: &Fates) -> Result<Vec<u8>, Failure> {
    let mut file = BufReader::new(fs_err::File::open(path)?);
    if file.fill_buf()?.starts_with(b"ARROW1") {
        let rows = edited(FileReader::try_new(file, None)?, fates)?;
        let mut writer = FileWriter::try_new(Vec::new(), &rows.schema())?;
        writer.write(&rows)?;
        return Ok(writer.into_inner()?);
    }
    let rows = edited(StreamReader::try_new(file, None)?, fates)?;
    let mut writer = StreamWriter::try_new(Vec::new(), &rows.schema())?;
    writer.write(&rows)?;
    Ok(writer.into_inner()?)
}

fn edited(batches: impl RecordBatchReader, fates: &Fates) -> Result<RecordBatch, Failure> {
    let schema = batches.schema();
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
    Ok(arrow_select::filter::filter_record_batch(&RecordBatch::try_new(schema, columns)?, &kept)?)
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
