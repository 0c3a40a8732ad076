//! What a repository held before the run's first git command that could change it.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::repository::Repository;
use super::stash;

/// All of this is the user's. Who changed a file in the working tree is for the caller to know.
pub(super) struct Baseline {
    /// The commits of `HEAD` and of the branches.
    pub(super) tips: Vec<String>,
    pub(super) stash: Vec<String>,
    /// The id of each staged file's content.
    pub(super) staged: HashMap<PathBuf, String>,
}

/// The baseline of each working tree.
#[derive(Default)]
pub(crate) struct Baselines(Mutex<HashMap<PathBuf, Arc<Baseline>>>);

impl Baselines {
    pub(super) fn of(&self, repository: &Repository) -> io::Result<Arc<Baseline>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(baseline) = known.get(&repository.top) {
            return Ok(Arc::clone(baseline));
        }
        let mut tips = repository.lines(&["rev-parse", "--branches"])?;
        tips.extend(repository.resolve("HEAD"));
        let staged = repository.changes(&[])?.into_iter().filter(|change| change.staged);
        let staged = staged.map(|change| (change.path, change.in_index)).collect();
        let baseline = Arc::new(Baseline { tips, stash: stash::entries(repository)?, staged });
        known.insert(repository.top.clone(), Arc::clone(&baseline));
        Ok(baseline)
    }
}
