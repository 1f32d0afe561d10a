//! Writes what a command was asked for, and replaces nothing else.

use std::path::{Path, PathBuf};

use datapalate_records::Error;

/// Writes files, unless one would replace something else.
pub fn write_new(files: &[(PathBuf, Vec<u8>)]) -> Result<(), Error> {
    let is_taken = |(path, content): &&(PathBuf, Vec<u8>)| {
        path.exists() && !fs_err::read(path).is_ok_and(|old| old.is_empty() || old == *content)
    };
    if let Some((path, _)) = files.iter().find(is_taken) {
        return Err(Error::Input(format!(
            "{} exists, with other content; remove it, or choose another --out",
            path.display()
        )));
    }
    let is_there =
        |(path, content): &&(PathBuf, Vec<u8>)| fs_err::read(path).is_ok_and(|old| old == *content);
    files.iter().filter(|file| !is_there(file)).try_for_each(|(path, content)| write(path, content))
}

pub fn write(path: &Path, content: &[u8]) -> Result<(), Error> {
    fs_err::create_dir_all(path.with_file_name(""))?;
    Ok(fs_err::write(path, content)?)
}
