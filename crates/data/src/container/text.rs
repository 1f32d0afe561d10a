//! Opens a file as a stream of UTF-8: decompressed, within limits, without a byte-order mark.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Fault;
use crate::file_name::Compression;
use crate::limits::{MAX_DECOMPRESSED_BYTES, MAX_EXPANSION, MAX_ROW_BYTES, row_too_large};

pub(crate) type Text = BufReader<Box<dyn Read + Send>>;

/// How much of a file is looked at to tell how it is written.
pub(super) const SAMPLE_BYTES: usize = 64 << 10;

pub(crate) fn unpacked(
    path: &Path,
    compression: Option<Compression>,
) -> io::Result<Box<dyn Read + Send>> {
    let file = fs_err::File::open(path)?;
    let left = decompressed_limit(file.metadata()?.len());
    Ok(match compression {
        None => Box::new(file),
        Some(Compression::Gzip) => {
            Box::new(Expanding { inner: flate2::read::MultiGzDecoder::new(file), left })
        }
        Some(Compression::Zstd) => Box::new(Expanding { inner: zstd::Decoder::new(file)?, left }),
    })
}

pub(crate) fn open(path: &Path, compression: Option<Compression>) -> io::Result<Text> {
    let bytes = unpacked(path, compression)?;
    // Passing UTF-8 through keeps invalid bytes, so that they are refused and not replaced.
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(BufReader::with_capacity(64 << 10, Box::new(text)))
}

/// The start of the text, and the text as it was.
pub(super) fn sample(mut text: Text) -> Result<(Vec<u8>, Text), Fault> {
    let mut start = Vec::new();
    text.by_ref().take(SAMPLE_BYTES as u64).read_to_end(&mut start).map_err(Fault::whole_file)?;
    Ok((start.clone(), BufReader::new(Box::new(Cursor::new(start).chain(text)))))
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str, String> {
    let fix = "save the file as UTF-8, or if it is compressed, end its name in .gz or .zst";
    match std::str::from_utf8(bytes) {
        Ok(text) if text.contains('\0') => Err(format!("the text holds NUL bytes; {fix}")),
        Ok(text) => Ok(text),
        Err(error) => {
            Err(format!("the byte {:#04X} is not valid UTF-8; {fix}", bytes[error.valid_up_to()]))
        }
    }
}

/// The next line, whose number is `line`, or `None` at the end of the text.
pub(super) fn read_line(text: &mut Text, line: usize) -> Result<Option<String>, Fault> {
    let mut bytes = Vec::new();
    let read = text.take(MAX_ROW_BYTES as u64 + 1).read_until(b'\n', &mut bytes);
    match read.map_err(|error| Fault::ending_at(line, error))? {
        0 => Ok(None),
        count if count > MAX_ROW_BYTES => Err(Fault::ending_at(line, row_too_large())),
        _ => Ok(Some(utf8(&bytes).map_err(|message| Fault::in_row(line, message))?.to_owned())),
    }
}

pub(super) fn with_line_feeds(cell: &str) -> String {
    cell.replace("\r\n", "\n").replace('\r', "\n")
}

/// Counts lines that end in LF, CRLF or CR, in text that arrives in pieces.
#[derive(Default)]
pub(super) struct Lines {
    ended: usize,
    after_return: bool,
}

impl Lines {
    /// The line that the next byte is on, from 1.
    pub fn current(&self) -> usize {
        self.ended + 1
    }

    pub fn pass(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.ended += usize::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
            self.after_return = byte == b'\r';
        }
    }
}

pub(super) fn decompressed_limit(compressed_bytes: u64) -> u64 {
    compressed_bytes
        .saturating_mul(MAX_EXPANSION)
        .clamp(MAX_ROW_BYTES as u64, MAX_DECOMPRESSED_BYTES)
}

pub(super) fn expands_too_far() -> String {
    format!(
        "the file expands beyond the limit of {MAX_EXPANSION} times its size or {} GiB; \
         save it uncompressed, or as smaller shards",
        MAX_DECOMPRESSED_BYTES >> 30
    )
}

struct Expanding<R> {
    inner: R,
    left: u64,
}

impl<R: Read> Read for Expanding<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer).map_err(|error| {
            io::Error::other(format!(
                "cannot decompress the file ({error}); check that it is whole and that its name fits it"
            ))
        })?;
        self.left = self
            .left
            .checked_sub(count as u64)
            .ok_or_else(|| io::Error::other(expands_too_far()))?;
        Ok(count)
    }
}
