//! Brings a store of any released format up to today's.

use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
use std::path::Path;

use rusqlite::{Connection, MAIN_DB};
use rusqlite_migration::{M, Migrations};

use crate::{Error, files, trials};

pub fn up_to_date(mut database: Connection, folder: &Path) -> Result<Connection, Error> {
    // One for each format. Released ones never change.
    let steps = vec![
        M::up(include_str!("1.sql")),
        M::up(include_str!("2.sql")),
        M::up(include_str!("3.sql")),
        M::up_with_hook(include_str!("4.sql"), trials::rekey),
    ];
    let format =
        |database: &Connection| database.pragma_query_value(None, "user_version", |row| row.get(0));
    let found: u32 = format(&database)?;
    if found as usize > steps.len() {
        return Err(Error::Newer { folder: folder.into(), found });
    } else if found as usize == steps.len() {
        return Ok(database);
    }
    let one_at_a_time = match fs_err::File::create(folder.join("migration.lock")) {
        Err(cause) if [PermissionDenied, ReadOnlyFilesystem].contains(&cause.kind()) => None,
        _ if database.is_readonly(MAIN_DB)? => None,
        lock => Some(lock?.into_file()),
    };
    match &one_at_a_time {
        Some(lock) => {
            lock.lock()?;
            if format(&database)? == found && files::is_in_use(folder) {
                return Err(Error::InUse(folder.into()));
            }
        }
        // A store that cannot be written to is read through an upgraded copy.
        None => {
            database = Connection::open("")?;
            database.restore(MAIN_DB, folder.join("store.sqlite"), None::<fn(_)>)?;
        }
    }
    // A table is rebuilt by dropping it.
    database.pragma_update(None, "foreign_keys", false)?;
    Migrations::new(steps).to_latest(&mut database)?;
    database.pragma_update(None, "query_only", one_at_a_time.is_none())?;
    Ok(database)
}
