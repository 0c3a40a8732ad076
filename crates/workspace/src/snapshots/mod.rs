//! Snapshots of a tree, and all that is made of them: a step's changes, diffs, undo and apply.
//!
//! A [`Tree`] scans a folder and keeps its files in a [`Store`]. [`Trees`] shares that work among a
//! run's steps, and a [`Tracker`] journals which of them made each change. [`History`] folds those
//! events again, and [`Restore`] writes files back.

mod committed;
mod excerpt;
mod exit_watch;
mod history;
mod merge;
mod patch;
mod redaction;
mod restore;
mod scan;
mod shared_tree;
mod stamp;
mod store;
mod tracker;
mod tree;
mod tree_object;
mod trees;
mod uncovered;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use self::history::{EditState, History, Lineage, RecordedEdit, Selection};
pub use self::patch::{Diff, LineCounts};
pub use self::restore::{Restore, Restored};
pub use self::scan::{MAX_FILE_BYTES, MAX_FILES, Purpose};
pub use self::store::{Store, blob_id};
pub use self::tracker::{Call, Tracker};
pub use self::tree::{Files, Tree};
pub use self::trees::Trees;
use crate::{Destination, Git, SecretFilter};

/// Picks, by their absolute paths, the files that Muleteer itself writes while steps run.
pub type PathPredicate = Arc<dyn Fn(&Path) -> bool + Send + Sync>;

/// The snapshots of one project and its worktrees.
#[derive(Clone)]
pub struct Snapshots {
    /// Where they are kept.
    pub store: Store,
    /// The root of the user's own checkout.
    pub project: PathBuf,
    /// Reads the project's repository, and never writes it.
    pub git: Git,
    /// What they may not hold.
    pub filter: SecretFilter,
    /// What they need not see.
    pub excluded: PathPredicate,
}

impl Snapshots {
    /// Whether the store may hold nothing of the file at `path`.
    fn withholds(&self, path: &Path) -> bool {
        self.filter.withholds(path, Destination::Snapshot)
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
