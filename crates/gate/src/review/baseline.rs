//! What a repository held before the run's first git command that could change it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::repository::Repository;
use super::stash;

/// The user's commits, stash and staged files. The caller knows who changed files in the working
/// tree.
pub(super) struct Baseline {
    /// The commits of `HEAD` and of the branches.
    pub(super) tips: Vec<String>,
    pub(super) stash: Vec<String>,
    /// The id of each staged file's content.
    pub(super) staged: HashMap<PathBuf, String>,
    /// The files with changes of the user's that the run has staged since. The index and `HEAD` then
    /// hold those changes, and no longer tell them from what was committed before.
    staged_by_run: Mutex<HashSet<PathBuf>>,
}

impl Baseline {
    pub(super) fn note_staged(&self, file: &Path) {
        self.staged_by_run.lock().insert(file.to_owned());
    }

    pub(super) fn was_staged_by_run(&self, file: &Path) -> bool {
        self.staged_by_run.lock().contains(file)
    }
}

/// The baseline of each working tree.
#[derive(Default)]
pub(crate) struct Baselines(Mutex<HashMap<PathBuf, Arc<Baseline>>>);

impl Baselines {
    pub(super) fn of(&self, repository: &Repository) -> io::Result<Arc<Baseline>> {
        let mut known = self.0.lock();
        if let Some(baseline) = known.get(&repository.top) {
            return Ok(Arc::clone(baseline));
        }
        let mut tips = repository.lines(&["rev-parse", "--branches"])?;
        tips.extend(repository.resolve("HEAD"));
        let staged = repository.changes(&[])?.into_iter().filter(|change| change.staged);
        let staged = staged.map(|change| (change.path, change.in_index)).collect();
        let (stash, staged_by_run) = (stash::entries(repository)?, Mutex::default());
        let baseline = Arc::new(Baseline { tips, stash, staged, staged_by_run });
        known.insert(repository.top.clone(), Arc::clone(&baseline));
        Ok(baseline)
    }
}
