//! The database's format and its migrations.

use rusqlite::{Connection, ErrorCode};

use crate::{Error, OpenError};

/// The format version is the number of these that have run. Released ones are never edited.
const MIGRATIONS: [&str; 1] = [concat!(
    include_str!("migrations/1.sql"),
    include_str!("migrations/phone.sql"),
    include_str!("migrations/agents.sql")
)];

pub(super) fn migrate(db: &mut Connection) -> Result<(), OpenError> {
    let found: usize =
        db.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(explain)?;
    if found > MIGRATIONS.len() {
        return Err(OpenError::NewerDatabase { found, known: MIGRATIONS.len() });
    }
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;",
    )
    .map_err(explain)?;
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(found) {
        let step = db.transaction().map_err(explain)?;
        step.execute_batch(migration).map_err(explain)?;
        step.pragma_update(None, "user_version", index + 1).map_err(explain)?;
        step.commit().map_err(explain)?;
    }
    Ok(())
}

fn explain(error: rusqlite::Error) -> OpenError {
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            OpenError::DamagedDatabase(error.to_string())
        }
        _ => Error::from(error).into(),
    }
}
