//! The trees that one pass of a run works in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use muleteer_core::{Edit, Fault};
use muleteer_os::blocking;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::exit_watch::ExitWatch;
use super::shared_tree::SharedTree;
use super::{EditState, History, Snapshots};

pub(super) type TreeHandle = tokio::sync::Mutex<SharedTree>;

/// Gives the steps that work in one tree the same view of it.
pub struct Trees {
    pub(super) snapshots: Snapshots,
    /// The name of the run's exit mark in the store.
    run: String,
    by_root: Mutex<HashMap<PathBuf, Weak<TreeHandle>>>,
    /// Keeps the tree that was last used, so that the next step in it reads only what has changed.
    latest: Mutex<Option<Arc<TreeHandle>>>,
    /// For each file of the project, the run's latest unbroken series of edits, as one edit.
    own: Mutex<HashMap<PathBuf, Edit>>,
    exit_watch: OnceCell<Option<ExitWatch>>,
}

impl Trees {
    /// `run` must be a file name that is unique to the run. `history` is that of its earlier
    /// passes.
    pub fn new(snapshots: Snapshots, run: String, history: &History) -> Arc<Self> {
        let (by_root, latest, own, exit_watch) = Default::default();
        let trees = Self { snapshots, run, by_root, latest, own, exit_watch };
        for entry in history.entries().iter().filter(|entry| entry.state == EditState::Made) {
            trees.remember(&entry.root, &entry.edit);
        }
        Arc::new(trees)
    }

    pub(super) fn at(&self, root: &Path) -> Arc<TreeHandle> {
        let mut by_root = self.by_root.lock();
        let shared = by_root.get(root).and_then(Weak::upgrade).unwrap_or_else(|| {
            let shared = Arc::new(SharedTree::new(&self.snapshots, root).into());
            by_root.retain(|_, known| known.strong_count() > 0);
            by_root.insert(root.to_owned(), Arc::downgrade(&shared));
            shared
        });
        *self.latest.lock() = Some(shared.clone());
        shared
    }

    /// Makes sure that the time of a kill is recorded. Without that time, every later change counts
    /// as the step's.
    pub(super) async fn watch_for_exit(&self) -> Result<(), Fault> {
        let start = || {
            let (store, run) = (self.snapshots.store.clone(), self.run.clone());
            // Opening the store waits for any `prune` that is sweeping it.
            blocking(move || store.open().map(|()| ExitWatch::start(&store.exit_mark(&run)).ok()))
        };
        self.exit_watch
            .get_or_try_init(start)
            .await
            .map(drop)
            .map_err(self.snapshots.cannot_store())
    }

    pub(super) fn remember(&self, root: &Path, edit: &Edit) {
        if root == self.snapshots.project {
            let mut own = self.own.lock();
            let earlier = own.get(&edit.path).filter(|earlier| earlier.after == edit.before);
            let before = earlier.map_or(edit.before, |earlier| earlier.before);
            own.insert(edit.path.clone(), Edit::new(edit.path.clone(), before, edit.after));
        }
    }

    /// The run's change to the project's file at `path`, since anybody else last changed it.
    pub(super) fn own_edit(&self, path: &Path) -> Option<Edit> {
        self.own.lock().get(path).cloned()
    }
}
