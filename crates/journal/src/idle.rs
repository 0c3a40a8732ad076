//! Exclusive access to the whole journal.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, FaultKind, text};
use muleteer_os::{create_private_dir, lock_file};

use crate::lock;
use crate::store::unusable;

/// HolderProof that no run is live. While it lasts, nobody can open the journal or claim a run, its holder included.
#[derive(Debug)]
pub struct IdleJournal {
    pub(crate) folder: PathBuf,
    _setup_lock: File,
}

impl IdleJournal {
    /// Fails if a run of the journal in `folder` is live.
    pub fn acquire(folder: &Path) -> Result<Self, Fault> {
        let setup_lock = lock_setup(folder).map_err(|error| unusable(folder, error))?;
        Self::check(folder)?;
        Ok(Self { folder: folder.to_owned(), _setup_lock: setup_lock })
    }

    /// Says whether [`Self::acquire`] would be refused now. Creates nothing.
    pub fn check(folder: &Path) -> Result<(), Fault> {
        let live = run_locks(folder).filter(|path| lock::is_held(path)).count();
        if live == 0 {
            return Ok(());
        }
        let message = format!("the journal is in use by {}", text::counted(live, "live run"));
        Err(Fault::new(FaultKind::Usage, message)
            .hint("wait, or find each with `muleteer status` and end it with `muleteer stop RUN`"))
    }
}

/// Waits until nobody else is opening the journal, claiming a run or holding it idle.
pub(crate) fn lock_setup(folder: &Path) -> io::Result<File> {
    // Transcripts hold the user's code, so the folder is theirs alone.
    create_private_dir(&folder.join("locks"))?;
    lock_file(&folder.join("locks/setup"))
}

/// The lock file of every run, held or not.
pub(crate) fn run_locks(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder.join("locks")).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"run-"))
        .map(|entry| entry.path())
}
