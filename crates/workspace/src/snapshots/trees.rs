//! The trees that one pass of a run works in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use muleteer_core::{Edit, Fault};

use super::exit_watch::ExitWatch;
use super::shared_tree::SharedTree;
use super::{EditState, History, Snapshots, locked};

pub(super) type Shared = tokio::sync::Mutex<SharedTree>;

/// Gives the steps that work in one tree the same view of it.
pub struct Trees {
    pub(super) snapshots: Snapshots,
    /// Tells this run from all others.
    run: String,
    by_root: Mutex<HashMap<PathBuf, Weak<Shared>>>,
    /// Keeps the tree that was last used, so that the next step in it reads only what has changed.
    latest: Mutex<Option<Arc<Shared>>>,
    /// For each file of the project: the run's last edits to it, as one, if nobody else's came between.
    own: Mutex<HashMap<PathBuf, Edit>>,
    exit_watch: OnceLock<Option<ExitWatch>>,
}

impl Trees {
    /// For the run whose files are named by `run`, and whose earlier passes left `history`.
    pub fn new(snapshots: Snapshots, run: String, history: &History) -> Arc<Self> {
        let (by_root, latest, own, exit_watch) = Default::default();
        let trees = Self { snapshots, run, by_root, latest, own, exit_watch };
        for entry in history.entries().iter().filter(|entry| entry.state == EditState::Made) {
            trees.remember(&entry.root, &entry.edit);
        }
        Arc::new(trees)
    }

    pub(super) fn at(&self, root: &Path) -> Arc<Shared> {
        let mut by_root = locked(&self.by_root);
        let shared = by_root.get(root).and_then(Weak::upgrade).unwrap_or_else(|| {
            let shared = Arc::new(SharedTree::new(&self.snapshots, root).into());
            by_root.retain(|_, known| known.strong_count() > 0);
            by_root.insert(root.to_owned(), Arc::downgrade(&shared));
            shared
        });
        *locked(&self.latest) = Some(shared.clone());
        shared
    }

    /// Makes sure that the time of a kill will be known. Without it, all that differs afterwards is the step's.
    pub(super) fn watch_for_exit(&self) -> Result<(), Fault> {
        let store = &self.snapshots.store;
        store.open().map_err(self.snapshots.cannot_store())?;
        self.exit_watch.get_or_init(|| ExitWatch::start(&store.exit_mark(&self.run)).ok());
        Ok(())
    }

    pub(super) fn remember(&self, root: &Path, edit: &Edit) {
        if root == self.snapshots.project {
            let mut own = locked(&self.own);
            let earlier = own.get(&edit.path).filter(|earlier| earlier.after == edit.before);
            let before = earlier.map_or(edit.before, |earlier| earlier.before);
            own.insert(edit.path.clone(), Edit::new(edit.path.clone(), before, edit.after));
        }
    }

    /// What the run alone has done to the project's file at `path`, since anybody else last changed it.
    pub(super) fn own_edit(&self, path: &Path) -> Option<Edit> {
        locked(&self.own).get(path).cloned()
    }
}
