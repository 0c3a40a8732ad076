//! A damaged journal is moved aside whole, and whoever finds it is told so.

use std::error::Error;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use muleteer_core::Fault;
use rusqlite::{Connection, ErrorCode, ffi};

use crate::RunEntry;
use crate::idle::{IdleJournal, run_locks};
use crate::store::{BoxError, FILE_NAME, open_existing, unusable};

/// The prefix of the name of a journal that was set aside.
const ASIDE: &str = "journal-damaged-";

/// What a check of every page finds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Integrity {
    Absent,
    Sound {
        bytes: u64,
    },
    /// SQLite's first complaint.
    Damaged(String),
}

impl Integrity {
    /// Checks the journal in `folder`, and changes nothing.
    pub fn of(folder: &Path) -> Result<Self, Fault> {
        let Ok(file) = folder.join(FILE_NAME).metadata() else { return Ok(Self::Absent) };
        let examine = || {
            check_not_emptied(folder)?;
            check_pages(&open_existing(&folder.join(FILE_NAME))?)
        };
        match examine() {
            Ok(()) => Ok(Self::Sound { bytes: file.len() }),
            Err(error) if is_damage(&*error) => Ok(Self::Damaged(error.to_string())),
            Err(error) => Err(unusable(folder, error).hint("make it a file that you can write")),
        }
    }
}

/// The journals in `folder` that were set aside, oldest first.
pub fn damaged_journals(folder: &Path) -> Vec<PathBuf> {
    let is_one = |name: &str| name.starts_with(ASIDE) && name.ends_with(".sqlite");
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| entry.file_name().to_str().is_some_and(is_one))
        .map(|entry| entry.path())
        .collect();
    found.sort();
    found
}

impl IdleJournal {
    /// Moves the journal aside if it is damaged, and says where to.
    pub fn set_aside_if_damaged(&self) -> Result<Option<PathBuf>, Fault> {
        // Another process may have done so already, and started a new one.
        let Integrity::Damaged(_) = Integrity::of(&self.folder)? else { return Ok(None) };
        let name = format!("{ASIDE}{}.sqlite", Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f"));
        // The file itself goes last: a new journal must never meet the old one's log.
        for suffix in ["-shm", "-wal", ""] {
            let [from, to] = [FILE_NAME, &name].map(|it| self.folder.join(format!("{it}{suffix}")));
            match fs::rename(from, to) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    let cause = format!("it is damaged, and cannot be set aside: {error}");
                    return Err(unusable(&self.folder, cause).hint("make its folder writable"));
                }
                _ => {}
            }
        }
        run_locks(&self.folder).for_each(|lock| drop(fs::remove_file(lock)));
        Ok(Some(self.folder.join(name)))
    }
}

/// The fault for damage that was met in use. The journal is set aside, unless a run still writes to it.
pub(crate) fn report(folder: &Path, cause: &dyn Error) -> Fault {
    let damaged = unusable(folder, format_args!("it is damaged ({cause})"));
    match IdleJournal::acquire(folder).and_then(|idle| idle.set_aside_if_damaged()) {
        Ok(Some(aside)) => Fault {
            message: format!("{damaged}, and has been set aside as {}", aside.display()),
            ..damaged
        }
        .hint(
            "bring your runs back with `muleteer backup restore BACKUP --only journal`, \
             or repeat the command to go on with an empty journal",
        ),
        Ok(None) => damaged.hint("run `muleteer doctor`"),
        Err(obstacle) => Fault { message: format!("{damaged}; {obstacle}"), ..damaged }
            .hint("when that has changed, run `muleteer status`, which will set it aside"),
    }
}

/// The fault for one event that cannot be parsed. Other runs are sound, so nothing is set aside.
pub(crate) fn of_event(folder: &Path, run: &RunEntry, cause: &dyn Error) -> Fault {
    unusable(folder, format_args!("an event of run {} is damaged ({cause})", run.name)).hint(
        "bring it back with `muleteer backup restore BACKUP --only journal`, \
         or start the run again with `--fresh`",
    )
}

pub(crate) fn is_damage(error: &(dyn Error + 'static)) -> bool {
    std::iter::successors(Some(error), |&error| error.source())
        .filter_map(|error| error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code())
        .any(|code| matches!(code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

/// SQLite takes an empty file for a new one. The locks of its runs show that it is not.
pub(crate) fn check_not_emptied(folder: &Path) -> Result<(), BoxError> {
    let is_empty = folder.join(FILE_NAME).metadata().is_ok_and(|file| file.len() == 0);
    if is_empty && run_locks(folder).next().is_some() {
        return Err(damage("the file is empty".to_owned()));
    }
    Ok(())
}

pub(crate) fn check_pages(db: &Connection) -> Result<(), BoxError> {
    let report: String = db.query_row("PRAGMA integrity_check(1)", (), |row| row.get(0))?;
    match report.lines().last() {
        Some("ok") => Ok(()),
        complaint => Err(damage(complaint.unwrap_or_default().to_owned())),
    }
}

fn damage(how: String) -> BoxError {
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(how)).into()
}
