//! Takes a table through Arrow's C stream interface, and saves it for the usual readers.
#![allow(unsafe_code)]

use std::error::Error;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatchReader;
use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_ipc::writer::StreamWriter;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// `stream` is what a table's `__arrow_c_stream__` returned.
#[pyfunction]
pub fn write_table(stream: &Bound<PyCapsule>, path: PathBuf) -> PyResult<()> {
    let pointer = stream.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: the Arrow PyCapsule interface gives this name only to a capsule that holds such a
    // stream. It is moved out, and the capsule is left with one that has been released.
    let taken = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
    let written = stream.py().detach(|| write(taken, &path).map_err(|cause| cause.to_string()));
    written.map_err(|cause| PyValueError::new_err(format!("the table cannot be read: {cause}")))
}

/// As a stream, in which each batch may have its own categories.
fn write(stream: FFI_ArrowArrayStream, path: &Path) -> Result<(), Box<dyn Error>> {
    let batches = RecordBatchStreamReader::try_new(stream)?;
    let mut file = StreamWriter::try_new_buffered(fs_err::File::create(path)?, &batches.schema())?;
    for batch in batches {
        file.write(&batch?)?;
    }
    Ok(file.finish()?)
}
