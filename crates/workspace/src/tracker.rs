//! Which files an attempt changed, and how.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use muleteer_core::{Change, ChangeKind, Changes};

use crate::diff::{Differ, Edit, MAX_FILES};
use crate::originals::{Index, Originals};
use crate::snapshot::{Snapshot, stamp};
use crate::{Censor, Content, Git, blocking};

/// How much of what file tools wrote is held in memory, for one attempt's diffs.
const MAX_HELD_BYTES: usize = 16 << 20;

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
    written: BTreeMap<PathBuf, Written>,
    held_bytes: usize,
    baseline: Option<Baseline>,
}

/// What file tools did to one file.
struct Written {
    /// Before the first write.
    existed: bool,
    /// Whether the first write came after one.
    after_a_command: bool,
    /// Never empty. A new one begins wherever something else had changed the file between two writes.
    edits: Vec<Edit>,
}

/// One changed file.
struct Finding {
    path: PathBuf,
    kind: ChangeKind,
    approximate: bool,
    /// A command may have changed it before any file tool did.
    predates_edits: bool,
    edits: Vec<Edit>,
}

/// The tree as it was before the first command.
struct Baseline {
    snapshot: Snapshot,
    originals: Originals,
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
    /// Notes that a file tool wrote `after` to `path`, which is canonical and held `before`.
    pub fn wrote(&self, path: &Path, before: Content, after: &[u8]) {
        let State { written, held_bytes, baseline, .. } = &mut *self.state();
        let file = written.entry(path.to_owned()).or_insert(Written {
            existed: before != Content::Absent,
            after_a_command: baseline.is_some(),
            edits: Vec::new(),
        });
        let mut edit = Edit { before, after: Content::of(after) };
        if let Some(last) = file.edits.pop_if(|last| last.after == edit.before) {
            *held_bytes -= last.before.weight() + last.after.weight();
            edit.before = last.before;
        }
        let weight = edit.before.weight() + edit.after.weight();
        if *held_bytes + weight <= MAX_HELD_BYTES {
            *held_bytes += weight;
        } else {
            edit = Edit { before: Content::Unknown, after: Content::Unknown };
        }
        file.edits.push(edit);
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
        let (git, root) = (&self.git, self.root.clone());
        let (snapshot, index) = tokio::join!(Snapshot::take(git, &root), Index::list(git, &root));
        let baseline = blocking(move || {
            let originals = Originals::keep(&root, &snapshot, &index);
            Baseline { snapshot, originals, alone_at }
        });
        let baseline = baseline.await;
        self.state().baseline.get_or_insert(baseline);
    }

    /// Leaves the tree, and gives the changes. Call it once every command has ended.
    pub async fn finish(&self, censor: impl Censor) -> Changes {
        let State { tree, written, baseline, .. } = mem::take(&mut *self.state());
        let (mut findings, originals) = match baseline {
            None => (find(written, None, false), None),
            Some(Baseline { snapshot, originals, alone_at: then }) => {
                let now = Snapshot::take(&self.git, &self.root).await;
                let approximate = then.is_none() || then != tree.as_ref().and_then(alone_at);
                let mut by_commands = blocking(move || snapshot.changes(&now)).await;
                by_commands.retain(|path, _| !(self.overlook)(path));
                (find(written, Some(by_commands), approximate), Some(originals))
            }
        };
        let change = |found: &Finding| Change {
            path: (found.path.strip_prefix(&self.root).unwrap_or(&found.path))
                .to_string_lossy()
                .into_owned(),
            kind: found.kind,
            approximate: found.approximate,
        };
        findings.sort_by_cached_key(|found| change(found).path);
        let files: Vec<Change> = findings.iter().map(change).collect();
        if files.is_empty() {
            return Changes::default();
        }

        // What the agent wrote itself comes before what a build or a generator left.
        let mut findings: Vec<_> =
            files.iter().map(|file| file.path.clone()).zip(findings).collect();
        findings.sort_by_key(|(_, found)| found.edits.is_empty());
        findings.truncate(MAX_FILES);
        let mut recalled = None;
        if let Some(originals) = originals {
            let early = findings.iter().filter(|(_, found)| found.predates_edits);
            let paths = early.map(|(_, found)| found.path.clone()).collect();
            recalled = Some(originals.recall(&self.git, &self.root, paths).await);
        }
        let patches = blocking(move || {
            let mut differ = Differ::new(censor);
            let patch = |(name, mut found): (String, Finding)| {
                if let Some(recalled) = &mut recalled {
                    found.span_commands(recalled.remove(&found.path));
                }
                (name, differ.patch(&found.path, &found.edits))
            };
            findings.into_iter().map(patch).collect()
        });
        Changes { files, patches: patches.await, worktree: None }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Finding {
    /// Makes its edits one, from the `original` if that is known to what the commands left.
    fn span_commands(&mut self, original: Option<Content>) {
        let first = self.edits.drain(..).next().map(|edit| edit.before);
        let before = match self.kind {
            ChangeKind::Added => Content::Absent,
            _ => original.or(first).unwrap_or(Content::Unknown),
        };
        self.edits.push(Edit { before, after: Content::at(&self.path) });
    }
}

/// The net change to each file. `by_commands` is absent if none ran.
fn find(
    written: BTreeMap<PathBuf, Written>,
    by_commands: Option<BTreeMap<PathBuf, ChangeKind>>,
    approximate: bool,
) -> Vec<Finding> {
    let ran_commands = by_commands.is_some();
    let (mut by_commands, mut findings) = (by_commands.unwrap_or_default(), Vec::new());
    for (path, Written { existed, after_a_command, edits }) in written {
        let seen = by_commands.remove(&path).filter(|_| after_a_command);
        let existed = seen.map_or(existed, |kind| kind != ChangeKind::Added);
        let kind = match (existed, !ran_commands || stamp(&path).is_some()) {
            (false, true) => ChangeKind::Added,
            (true, true) => ChangeKind::Modified,
            (true, false) => ChangeKind::Removed,
            (false, false) => continue,
        };
        findings.push(Finding {
            path,
            kind,
            approximate: false,
            predates_edits: seen.is_some(),
            edits,
        });
    }
    findings.extend(by_commands.into_iter().map(|(path, kind)| Finding {
        path,
        kind,
        approximate,
        predates_edits: true,
        edits: Vec::new(),
    }));
    findings
}

fn alone_at(tree: &Arc<Tree>) -> Option<u64> {
    let arrivals = tree.arrivals.load(Ordering::SeqCst);
    (Arc::strong_count(tree) == 1).then_some(arrivals)
}
