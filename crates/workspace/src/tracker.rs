//! Which files an attempt changed.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use muleteer_core::{Change, ChangeKind};

use crate::snapshot::{Snapshot, stamp};
use crate::{Git, blocking};

/// Picks the files that Muleteer itself writes while steps run, which are no command's doing.
pub type Overlook = Arc<dyn Fn(&Path) -> bool + Send + Sync>;

/// Knows which attempts share a tree.
pub struct Trees {
    git: Git,
    overlook: Overlook,
    trees: Mutex<HashMap<PathBuf, Weak<Tree>>>,
}

/// Each attempt at work in a tree holds one reference to it.
#[derive(Default)]
struct Tree {
    arrivals: AtomicU64,
}

/// Follows the changes of one attempt.
pub struct Tracker {
    git: Git,
    overlook: Overlook,
    root: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Let go when the attempt finishes.
    tree: Option<Arc<Tree>>,
    written: BTreeMap<PathBuf, FirstWrite>,
    baseline: Option<Baseline>,
}

struct FirstWrite {
    existed: bool,
    after_a_command: bool,
}

/// The tree as it was before the first command.
struct Baseline {
    snapshot: Snapshot,
    /// The tree's count of arrivals, if no other attempt was in it.
    alone_at: Option<u64>,
}

impl Trees {
    /// No attempt is in any tree yet.
    pub fn new(git: Git) -> Self {
        Self { git, overlook: Arc::new(|_| false), trees: Mutex::default() }
    }

    /// Leaves what `overlook` picks out of the changes that commands made.
    pub fn overlook(&mut self, overlook: Overlook) {
        self.overlook = overlook;
    }

    /// Starts to follow an attempt in the tree at `root`, which is canonical. It does no I/O.
    pub fn track(&self, root: &Path) -> Arc<Tracker> {
        let mut trees = self.trees.lock().unwrap_or_else(PoisonError::into_inner);
        let tree = trees.get(root).and_then(Weak::upgrade).unwrap_or_else(|| {
            let tree = Arc::default();
            trees.retain(|_, known| known.strong_count() > 0);
            trees.insert(root.to_owned(), Arc::downgrade(&tree));
            tree
        });
        tree.arrivals.fetch_add(1, Ordering::SeqCst);
        let state = Mutex::new(State { tree: Some(tree), ..State::default() });
        Arc::new(Tracker {
            git: self.git.clone(),
            overlook: self.overlook.clone(),
            root: root.to_owned(),
            state,
        })
    }
}

impl Tracker {
    /// Notes that a file tool wrote `path`, which is canonical, and whether it `existed` just before.
    pub fn wrote(&self, path: &Path, existed: bool) {
        let mut state = self.state();
        let after_a_command = state.baseline.is_some();
        state.written.entry(path.to_owned()).or_insert(FirstWrite { existed, after_a_command });
    }

    /// Notes that a command is about to run. The first call takes a snapshot.
    pub async fn before_command(&self) {
        let alone_at = {
            let state = self.state();
            if state.baseline.is_some() {
                return;
            }
            state.tree.as_ref().and_then(alone_at)
        };
        let snapshot = Snapshot::take(&self.git, &self.root).await;
        self.state().baseline.get_or_insert(Baseline { snapshot, alone_at });
    }

    /// Leaves the tree, and gives the changes, sorted by path. Call it once every command has ended.
    pub async fn finish(&self) -> Vec<Change> {
        let State { tree, written, baseline } = mem::take(&mut *self.state());
        let ran_commands = baseline.is_some();
        let (mut by_commands, mut approximate) = (BTreeMap::new(), false);
        if let Some(baseline) = baseline {
            let now = Snapshot::take(&self.git, &self.root).await;
            approximate = baseline.alone_at.is_none()
                || baseline.alone_at != tree.as_ref().and_then(alone_at);
            by_commands = blocking(move || baseline.snapshot.changes(&now)).await;
            by_commands.retain(|path, _| !(self.overlook)(path));
        }

        let mut changes = Vec::new();
        for (path, first) in written {
            let existed = match by_commands.remove(&path) {
                Some(kind) if first.after_a_command => kind != ChangeKind::Added,
                _ => first.existed,
            };
            let kind = match (existed, !ran_commands || stamp(&path).is_some()) {
                (false, true) => ChangeKind::Added,
                (true, true) => ChangeKind::Modified,
                (true, false) => ChangeKind::Removed,
                (false, false) => continue,
            };
            changes.push(self.change(&path, kind, false));
        }
        changes.extend(
            by_commands.into_iter().map(|(path, kind)| self.change(&path, kind, approximate)),
        );
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes
    }

    fn change(&self, path: &Path, kind: ChangeKind, approximate: bool) -> Change {
        Change {
            path: path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into_owned(),
            kind,
            approximate,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn alone_at(tree: &Arc<Tree>) -> Option<u64> {
    let arrivals = tree.arrivals.load(Ordering::SeqCst);
    (Arc::strong_count(tree) == 1).then_some(arrivals)
}
