//! The SQLite file: opening it, migrating it, and reading events from it.

use std::fmt::Display;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt as _, OpenOptionsExt as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use muleteer_core::{Fault, FaultKind, Record};
use rusqlite::Connection;
use rusqlite_migration::{M, Migrations};

use crate::RunEntry;

const FILE_NAME: &str = "journal.sqlite";
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// The format version is the number of these that have been applied. Append; never edit.
const MIGRATIONS: &[M<'static>] = &[M::up(include_str!("migrations/1-runs-and-events.sql"))];

/// An open journal.
#[derive(Debug)]
pub struct Journal {
    pub(crate) db: Connection,
    pub(crate) folder: PathBuf,
}

/// How far a reader has come in a run's events.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor(pub(crate) i64);

/// Whatever went wrong inside this crate, on its way to becoming a [`Fault`].
pub(crate) type Trouble = Box<dyn std::error::Error>;

impl Journal {
    /// Opens the journal in `folder`, and creates or migrates it as needed.
    pub fn open(folder: &Path) -> Result<Self, Fault> {
        let db = connect(folder).map_err(|trouble| fault(folder, trouble))?;
        Ok(Self { db, folder: folder.to_owned() })
    }

    /// Opens the journal in `folder` if there is one.
    pub fn existing(folder: &Path) -> Result<Option<Self>, Fault> {
        folder.join(FILE_NAME).exists().then(|| Self::open(folder)).transpose()
    }

    /// Gives `visit` each event of `run` after `cursor`, in order, and returns the new cursor.
    pub fn read(
        &self,
        run: &RunEntry,
        mut cursor: Cursor,
        mut visit: impl FnMut(Record),
    ) -> Result<Cursor, Fault> {
        self.guard(|db| {
            let mut select = db.prepare_cached(
                "SELECT id, at, event FROM events WHERE run = ?1 AND id > ?2 ORDER BY id",
            )?;
            let mut rows = select.query((run.id, cursor.0))?;
            while let Some(row) = rows.next()? {
                cursor = Cursor(row.get(0)?);
                let at = Timestamp::from_millisecond(row.get(1)?)?;
                visit(Record { at, event: serde_json::from_str(row.get_ref(2)?.as_str()?)? });
            }
            Ok(cursor)
        })
    }

    /// Runs `work`, and reports its failure as the journal's.
    pub(crate) fn guard<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Trouble>,
    ) -> Result<T, Fault> {
        work(&self.db).map_err(|trouble| fault(&self.folder, trouble))
    }
}

fn connect(folder: &Path) -> Result<Connection, Trouble> {
    // Transcripts hold the user's code, so the folder is theirs alone.
    DirBuilder::new().recursive(true).mode(0o700).create(folder.join("locks"))?;
    // SQLite does not wait its turn when two processes switch a new file to WAL.
    let setup = File::create(folder.join("locks/setup"))?;
    setup.lock()?;

    // The folder may be older than Muleteer, and open to others. SQLite reports any failure.
    let _ = File::options().write(true).create_new(true).mode(0o600).open(folder.join(FILE_NAME));
    let mut db = Connection::open(folder.join(FILE_NAME))?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > MIGRATIONS.len() {
        return Err(too_new(folder, version).into());
    }
    // In WAL mode, NORMAL survives any crash of the process. A power cut may lose the last commits.
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")?;
    if (version as usize) < MIGRATIONS.len() {
        Migrations::from_slice(MIGRATIONS).to_latest(&mut db)?;
    }
    Ok(db)
}

fn too_new(folder: &Path, version: u32) -> Fault {
    let known = MIGRATIONS.len();
    about(
        folder,
        format_args!("its format is version {version}, and this Muleteer knows only up to {known}"),
    )
    .hint("upgrade Muleteer; the journal has not been changed")
}

fn fault(folder: &Path, trouble: Trouble) -> Fault {
    match trouble.downcast::<Fault>() {
        Ok(fault) => *fault,
        Err(cause) => about(folder, cause).hint(
            "check that the disk has room and the folder is writable; \
             if the file is damaged, move it aside and Muleteer will start a new one",
        ),
    }
}

fn about(folder: &Path, cause: impl Display) -> Fault {
    Fault::new(
        FaultKind::Journal,
        format!("cannot use the journal {}: {cause}", folder.join(FILE_NAME).display()),
    )
}
