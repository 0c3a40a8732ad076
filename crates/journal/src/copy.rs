//! A whole journal as one file, and putting one back.

use std::path::{Path, PathBuf};

use muleteer_core::{Fault, FaultKind};
use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};

use crate::IdleJournal;
use crate::damage::{check_not_emptied, check_pages};
use crate::runs::select;
use crate::store::{
    BoxError, FILE_NAME, create_private, explain, migrate, open_existing, unusable,
};

/// A copy of a journal, every page of which has been found sound.
#[derive(Debug)]
pub struct JournalCopy {
    file: PathBuf,
    /// How many runs the copy lists.
    pub runs: usize,
}

impl JournalCopy {
    /// Copies the journal in `folder` to the new `file`, as it stands at one instant. Runs go on meanwhile.
    pub fn take(folder: &Path, file: &Path) -> Result<Self, Fault> {
        let take = || {
            create_private(file);
            let (source, mut copy) = (folder.join(FILE_NAME), open_existing(file)?);
            check_not_emptied(folder)?;
            if source.exists() {
                copy_pages(&open_existing(&source)?, &mut copy)?;
            }
            copy.execute_batch("PRAGMA journal_mode = DELETE")?;
            Self::examine(file, copy)
        };
        take().map_err(|cause| explain(folder, cause))
    }

    /// Accepts `file`, which came from elsewhere, and brings it up to this version's format.
    pub fn check(file: &Path) -> Result<Self, Fault> {
        let check = || {
            let db = open_existing(file)?;
            if layout(&db)?.is_empty() {
                return Err("it has no tables".into());
            }
            Self::examine(file, db)
        };
        check().map_err(|cause| Fault::new(FaultKind::Journal, cause.to_string()))
    }

    fn examine(file: &Path, mut db: Connection) -> Result<Self, BoxError> {
        check_pages(&db)?;
        migrate(&mut db)?;
        let mut model = Connection::open_in_memory()?;
        migrate(&mut model)?;
        if layout(&db)? != layout(&model)? {
            return Err("its tables are not those of a journal".into());
        }
        Ok(Self { file: file.to_owned(), runs: select(&db, "TRUE", ())?.len() })
    }
}

impl IdleJournal {
    /// Makes the journal hold what `copy` does, in one transaction, so that its readers see one or the other.
    pub fn restore(&self, copy: &JournalCopy) -> Result<(), Fault> {
        let file = self.folder.join(FILE_NAME);
        create_private(&file);
        let restore = || copy_pages(&open_existing(&copy.file)?, &mut open_existing(&file)?);
        restore().map_err(|cause| {
            unusable(&self.folder, cause).hint("nothing was changed; check that the disk has room")
        })
    }
}

/// In one step, since a write to `from` between two steps would start the copy again.
fn copy_pages(from: &Connection, to: &mut Connection) -> Result<(), BoxError> {
    match Backup::new(from, to)?.step(-1)? {
        StepResult::Done => Ok(()),
        _ => Err("another program has locked it".into()),
    }
}

/// The kind and name of each table, index, view and trigger.
fn layout(db: &Connection) -> Result<Vec<String>, BoxError> {
    let mut select = db.prepare(
        "SELECT type || ' ' || name FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*' ORDER BY 1",
    )?;
    Ok(select.query_map((), |row| row.get(0))?.collect::<Result<_, _>>()?)
}
