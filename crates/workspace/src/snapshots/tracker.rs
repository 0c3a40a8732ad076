//! Tells which step changed which file, and journals it.
//!
//! The tree is looked at before and after each call that may change files. A change belongs to the
//! calls that were under way when it was made. If there were none, it is the user's.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Instant;

use muleteer_core::{AttemptEvent, Changes, Edit, Fault, Host, OpenCalls, StepId, TreeReport};
use tokio::sync::OwnedMutexGuard;

use super::exit_watch::ExitWatch;
use super::{History, Purpose, Snapshots, Standing, Tree};
use crate::blocking;

type AsyncMutex<T> = tokio::sync::Mutex<T>;

/// The trees that one pass of a run works in.
pub struct Trees {
    snapshots: Snapshots,
    /// Tells this run from all others.
    run: String,
    trees: Mutex<HashMap<PathBuf, Weak<AsyncMutex<Shared>>>>,
    /// Keeps the tree that was last used, so that the next step in it reads only what has changed.
    latest: Mutex<Option<Arc<AsyncMutex<Shared>>>>,
    /// For each file of the project: the run's last edits to it, as one, if nobody else's came between.
    own: Mutex<HashMap<PathBuf, Edit>>,
    exit_watch: OnceLock<Option<ExitWatch>>,
}

/// One tree, and what the steps in it are doing.
struct Shared {
    tree: Tree,
    /// When the last whole scan began.
    scanned: Option<Instant>,
    calls: Vec<OpenCall>,
    unreported: Vec<Edit>,
    /// The edits of each step that has an attempt here, and whether a file tool made each.
    edits: HashMap<StepId, Vec<(Edit, bool)>>,
}

struct OpenCall {
    step: StepId,
    /// The files that it writes, with their `before`. Absent for a command.
    writes: Option<Vec<Edit>>,
    /// What a command says, which may name the files that it changes.
    text: String,
    /// Dead once its [`Call`] has been dropped.
    running: Weak<()>,
}

/// A call that may change files. Keep it for as long as the call, or any process of it, runs.
#[derive(Default)]
pub struct Call {
    _running: Arc<()>,
    _turns: Vec<OwnedMutexGuard<()>>,
}

/// Follows the changes of one attempt. The default follows nothing, for calls that are no step's.
#[derive(Default)]
pub struct Tracker(Option<Attempt>);

struct Attempt {
    trees: Arc<Trees>,
    shared: Arc<AsyncMutex<Shared>>,
    root: PathBuf,
    step: StepId,
    host: Arc<dyn Host>,
    declared: Vec<PathBuf>,
}

impl Trees {
    /// For the run whose files are named by `run`, and whose earlier passes left `history`.
    pub fn new(snapshots: Snapshots, run: String, history: &History) -> Arc<Self> {
        let (trees, latest, own, exit_watch) = Default::default();
        let trees = Self { snapshots, run, trees, latest, own, exit_watch };
        for entry in history.entries().iter().filter(|entry| entry.standing == Standing::Made) {
            trees.remember(&entry.root, &entry.edit);
        }
        Arc::new(trees)
    }

    /// Where their snapshots are kept.
    pub fn snapshots(&self) -> &Snapshots {
        &self.snapshots
    }

    /// Starts to follow an attempt at `step` in the tree at `root`, which is canonical. It does no I/O.
    ///
    /// The `declared` files and folders, which are absolute, are covered even if git ignores them.
    pub fn track(
        self: &Arc<Self>,
        root: &Path,
        step: &StepId,
        declared: Vec<PathBuf>,
        host: Arc<dyn Host>,
    ) -> Tracker {
        let mut trees = locked(&self.trees);
        let shared = trees.get(root).and_then(Weak::upgrade).unwrap_or_else(|| {
            let tree = Tree::new(&self.snapshots, root, Purpose::Restore);
            let (calls, unreported, edits) = Default::default();
            let shared = Arc::new(Shared { tree, scanned: None, calls, unreported, edits }.into());
            trees.retain(|_, known| known.strong_count() > 0);
            trees.insert(root.to_owned(), Arc::downgrade(&shared));
            shared
        });
        *locked(&self.latest) = Some(shared.clone());
        let (trees, root, step) = (self.clone(), root.to_owned(), step.clone());
        Tracker(Some(Attempt { trees, shared, root, step, host, declared }))
    }

    fn remember(&self, root: &Path, edit: &Edit) {
        if root == self.snapshots.project {
            let mut own = locked(&self.own);
            let earlier = own.get(&edit.path).filter(|earlier| earlier.after == edit.before);
            let before = earlier.map_or(edit.before, |earlier| earlier.before);
            own.insert(edit.path.clone(), Edit::new(edit.path.clone(), before, edit.after));
        }
    }
}

impl Tracker {
    /// Takes a snapshot before a command that may change any file, and returns once that is durable.
    pub async fn begin_command(&self, text: &str) -> Result<Call, Fault> {
        let Some(attempt) = &self.0 else { return Ok(Call::default()) };
        attempt.begin(None, text).await
    }

    /// The same before writing `paths`, which are canonical. No other step can write them until the call ends.
    pub async fn begin_writing(&self, paths: &[PathBuf]) -> Result<Call, Fault> {
        let mut turns = Vec::new();
        // In order, so that two calls never wait for each other.
        for path in BTreeSet::from_iter(paths) {
            turns.push(turn_at(path).lock_owned().await);
        }
        Ok(Call { _turns: turns, ..self.claim(paths).await? })
    }

    /// Counts any change to `paths` as the step's until the call ends, and keeps nobody from them.
    pub async fn claim(&self, paths: &[PathBuf]) -> Result<Call, Fault> {
        let Some(attempt) = self.0.as_ref().filter(|_| !paths.is_empty()) else {
            return Ok(Call::default());
        };
        attempt.begin(Some(paths.iter().map(|path| attempt.relative(path)).collect()), "").await
    }

    /// Ends `call`, and journals what it changed.
    pub async fn end(&self, call: Call) -> Result<(), Fault> {
        let Call { _running: running, _turns: _held_until_journaled } = call;
        drop(running);
        self.catch_up().await
    }

    /// Journals what the step's calls have changed so far.
    pub async fn catch_up(&self) -> Result<(), Fault> {
        let Some(attempt) = &self.0 else { return Ok(()) };
        let asked = Instant::now();
        let shared = &mut *attempt.shared.lock().await;
        if !shared.edits.contains_key(&attempt.step) {
            return Ok(());
        }
        let ran_a_command = shared.calls_of(&attempt.step).any(|call| call.writes.is_none());
        attempt.look(shared, Some(&shared.written_by(&attempt.step)), asked).await?;
        if ran_a_command {
            attempt.look(shared, None, asked).await?;
        }
        attempt.report(shared, ran_a_command).await
    }

    /// Whether throwing away the changes to the file at `path` would lose nothing but the run's own.
    pub async fn is_own_work(&self, path: &Path) -> bool {
        let Some(attempt) = &self.0 else { return false };
        let path = attempt.relative(path);
        let current = {
            let shared = &mut *attempt.shared.lock().await;
            let looked =
                attempt.look(shared, Some(std::slice::from_ref(&path)), Instant::now()).await;
            looked.map(|()| shared.tree.version(&path))
        };
        let Trees { own, snapshots, .. } = &*attempt.trees;
        let own = locked(own).get(&path).cloned();
        let Some(own) = own.filter(|own| current.is_ok_and(|current| current == own.after)) else {
            return false;
        };
        own.before.is_none()
            || snapshots.checks_out_as("HEAD", &own).await
            || snapshots.checks_out_as(":0", &own).await
    }

    /// Takes the attempt's last snapshot, if it may have changed anything. Call it once its commands have ended.
    pub async fn finish(&self) -> Result<Changes, Fault> {
        let Some(attempt) = &self.0 else { return Ok(Changes::default()) };
        let asked = Instant::now();
        let mut shared = attempt.shared.lock().await;
        if !shared.edits.contains_key(&attempt.step) {
            return Ok(Changes::default());
        }
        let written = shared.written_by(&attempt.step);
        let looked = attempt.look(&mut shared, Some(&written), asked).await;
        let looked = looked.and(attempt.look(&mut shared, None, asked).await);
        shared.calls.retain(|call| call.step != attempt.step);
        let edits = shared.edits.remove(&attempt.step).unwrap_or_default();
        looked?;
        attempt.report(&mut shared, true).await?;
        drop(shared);

        let snapshots = attempt.trees.snapshots.clone();
        Ok(blocking(move || {
            let mut net = snapshots.store.net(edits.iter().map(|(edit, _)| edit));
            let mut files: Vec<_> = net.iter().map(Edit::change).collect();
            files.sort_by(|a, b| a.path.cmp(&b.path));
            // What the agent wrote itself comes before what a build or a generator left.
            let written: BTreeSet<_> =
                edits.iter().filter(|it| it.1).map(|it| &it.0.path).collect();
            net.sort_by_key(|edit| !written.contains(&edit.path));
            Changes { files, patches: snapshots.excerpts(&net), worktree: None }
        })
        .await)
    }
}

impl Shared {
    fn calls_of(&self, step: &StepId) -> impl Iterator<Item = &OpenCall> {
        self.calls.iter().filter(move |call| call.step == *step)
    }

    fn written_by(&self, step: &StepId) -> Vec<PathBuf> {
        let writes = self.calls_of(step).flat_map(|call| call.writes.iter().flatten());
        writes.map(|write| write.path.clone()).collect()
    }
}

impl Attempt {
    /// Opens a call that writes `paths`, or else a command with this `text`.
    async fn begin(&self, paths: Option<Vec<PathBuf>>, text: &str) -> Result<Call, Fault> {
        let asked = Instant::now();
        let shared = &mut *self.shared.lock().await;
        let is_first = !shared.edits.contains_key(&self.step);
        if is_first && !self.declared.is_empty() {
            shared.tree.include(self.declared.iter().map(|path| self.relative(path)));
            shared.scanned = None;
        }
        let is_whole = is_first || paths.is_none();
        if is_whole {
            self.look(shared, None, asked).await?;
        }
        if paths.is_some() {
            self.look(shared, paths.as_deref(), asked).await?;
        }
        let Trees { snapshots: Snapshots { store, .. }, run, exit_watch, .. } = &*self.trees;
        store.open().map_err(self.trees.snapshots.cannot_store())?;
        // Without it, all that differs after a kill counts as the step's.
        exit_watch.get_or_init(|| ExitWatch::start(&store.exit_mark(run)).ok());

        let as_found = |path: PathBuf| Edit::new(path.clone(), shared.tree.version(&path), None);
        let writes = paths.map(|paths| paths.into_iter().map(as_found).collect());
        let running = Arc::new(());
        shared.calls.push(OpenCall {
            step: self.step.clone(),
            writes,
            text: text.to_owned(),
            running: Arc::downgrade(&running),
        });
        shared.edits.entry(self.step.clone()).or_default();
        self.report(shared, is_whole).await?;
        Ok(Call { _running: running, _turns: Vec::new() })
    }

    /// Scans `paths`, or else the whole tree unless a scan has begun since it was `asked` for.
    async fn look(
        &self,
        shared: &mut Shared,
        paths: Option<&[PathBuf]>,
        asked: Instant,
    ) -> Result<(), Fault> {
        let began = Instant::now();
        // Asked first: a call that ends during the scan may have written behind it.
        let is_over = |call: &OpenCall| {
            let is_covered = match (paths, &call.writes) {
                (Some(paths), Some(writes)) => writes.iter().all(|it| paths.contains(&it.path)),
                (None, None) => true,
                _ => false,
            };
            is_covered && call.running.strong_count() == 0
        };
        let over: Vec<bool> = shared.calls.iter().map(is_over).collect();
        let edits = match paths {
            Some([]) => return Ok(()),
            Some(paths) => shared.tree.scan_files(paths).await?,
            None if shared.scanned > Some(asked) => return Ok(()),
            None => shared.tree.scan().await.inspect(|_| shared.scanned = Some(began))?,
        };
        edits.into_iter().for_each(|edit| self.attribute(shared, edit));
        let mut over = over.into_iter();
        shared.calls.retain(|_| over.next() != Some(true));
        Ok(())
    }

    /// Gives `edit` to the file tool that was writing that file, or else to the commands that were running.
    fn attribute(&self, Shared { calls, unreported, edits, .. }: &mut Shared, mut edit: Edit) {
        let writes_it =
            |call: &&OpenCall| call.writes.iter().flatten().any(|it| it.path == edit.path);
        let writer = calls.iter().rfind(writes_it);
        let mut commands: Vec<_> =
            calls.iter().filter(|it| it.writes.is_none() && writer.is_none()).collect();
        let is_contested = commands.iter().any(|call| call.step != commands[0].step);
        // Of several commands, those that name the file are the likelier.
        let name = edit.path.file_name().unwrap_or_default().to_string_lossy();
        let is_part = |c: char| c.is_alphanumeric() || "._-".contains(c);
        let names_it = |call: &&OpenCall| call.text.split(|c| !is_part(c)).any(|word| word == name);
        if commands.iter().any(names_it) {
            commands.retain(names_it);
        }
        for call in writer.into_iter().chain(commands) {
            if !edit.steps.contains(&call.step) {
                edit.steps.push(call.step.clone());
            }
        }
        if edit.steps.is_empty() {
            return;
        }
        let is_shared = self.root == self.trees.snapshots.project || is_contested;
        edit.approximate = writer.is_none() && is_shared;
        for step in &edit.steps {
            edits.entry(step.clone()).or_default().push((edit.clone(), writer.is_some()));
        }
        self.trees.remember(&self.root, &edit);
        unreported.push(edit);
    }

    /// The tree's lock is held meanwhile, so the journal has edits in the order in which they were made.
    async fn report(&self, shared: &mut Shared, with_snapshot: bool) -> Result<(), Fault> {
        let snapshot = if with_snapshot { Some(shared.tree.snapshot().await?) } else { None };
        let mut open = OpenCalls::default();
        for call in shared.calls_of(&self.step) {
            open.command |= call.writes.is_none();
            open.writes.extend(call.writes.iter().flatten().cloned());
        }
        let edits = std::mem::take(&mut shared.unreported);
        let report = TreeReport { root: self.root.clone(), snapshot, edits, open };
        self.host.emit(AttemptEvent::Tree(report.into())).await;
        for notice in shared.tree.take_notices() {
            self.host.emit(AttemptEvent::Notice(notice)).await;
        }
        Ok(())
    }

    fn relative(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).unwrap_or(path).to_owned()
    }
}

/// The lock that this process's steps take in turn to write the file at `path`.
fn turn_at(path: &Path) -> Arc<AsyncMutex<()>> {
    static TURNS: Mutex<Vec<(PathBuf, Weak<AsyncMutex<()>>)>> = Mutex::new(Vec::new());
    let mut turns = locked(&TURNS);
    turns.retain(|(_, turn)| turn.strong_count() > 0);
    let known =
        turns.iter().filter(|(known, _)| known == path).find_map(|(_, turn)| turn.upgrade());
    known.unwrap_or_else(|| {
        let turn = Arc::default();
        turns.push((path.to_owned(), Arc::downgrade(&turn)));
        turn
    })
}

fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
