//! A folder of files, followed from one scan to the next.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use muleteer_core::text::counted;
use muleteer_core::{Edit, Fault, ObjectId, Version};
use muleteer_os::{DRAFT_PREFIX, blocking};

use super::Snapshots;
use super::scan::{Findings, MAX_FILE_BYTES, MAX_FILES, Purpose, Scan, Seen};
use crate::listing::files_of;
use crate::{cannot, dependencies, has_git, project_files, walk};

/// What running a project's tests leaves behind, even where the project forgets to ignore it.
pub(super) const CACHES: [&str; 2] = ["__pycache__", ".pytest_cache"];
pub(super) const DEPENDENCIES: [&str; 2] = ["node_modules", ".venv"];
/// The permissions with which anybody can look into a folder.
const OPEN: u32 = 0o055;
const FILES_NAMED: usize = 10;

/// The files of a snapshot, by their paths from the root.
pub type Files = BTreeMap<OsString, Version>;

/// A scan reads only what has changed since the last. One that is cancelled has no effect.
pub struct Tree {
    snapshots: Snapshots,
    root: PathBuf,
    purpose: Purpose,
    files: Arc<BTreeMap<OsString, Seen>>,
    /// Files and folders, from the root, that are covered even if git ignores them.
    included: Arc<BTreeSet<PathBuf>>,
    /// The folders that were last seen with less than [`OPEN`], and their permissions.
    private_folders: HashMap<PathBuf, u32>,
    watched_since: Option<SystemTime>,
    /// The snapshot of `files`, if it has been stored.
    id: Option<ObjectId>,
    notices: Vec<String>,
}

impl Tree {
    /// The tree at `root`, which is canonical. It knows no file yet.
    pub fn new(snapshots: &Snapshots, root: &Path, purpose: Purpose) -> Self {
        Self {
            snapshots: snapshots.clone(),
            root: root.to_owned(),
            purpose,
            files: Arc::default(),
            included: Arc::default(),
            private_folders: HashMap::new(),
            watched_since: None,
            id: None,
            notices: Vec::new(),
        }
    }

    /// The same tree, whose next scan tells how it differs from `files`, as they were at `taken`.
    #[must_use]
    pub fn starting_from(self, files: Files, taken: Option<SystemTime>) -> Self {
        let seen = |(path, version)| (path, Seen { version, stamp: None, is_settled: false });
        let files = Arc::new(files.into_iter().map(seen).collect());
        Self { files, watched_since: taken, id: None, ..self }
    }

    /// From now on it covers these files and folders, from the root, even if git ignores them.
    pub fn include(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        Arc::make_mut(&mut self.included).extend(paths);
    }

    /// The file at `path` as it was last seen.
    pub fn version(&self, path: &Path) -> Option<Version> {
        self.files.get(path.as_os_str()).map(|seen| seen.version)
    }

    /// The files that were last seen.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(Path::new)
    }

    /// What the user should know of the files that were left out since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Looks at every file, and gives what has changed.
    pub async fn scan(&mut self) -> Result<Vec<Edit>, Fault> {
        let scan = self.begin();
        let listed = project_files(&self.snapshots.git, &self.root).await;
        let included = self.included.clone();
        let (scan, (paths, is_cut)) = blocking(move || {
            let covered = covered(&scan, listed, &included);
            (scan, covered)
        })
        .await;
        if is_cut {
            let root = self.root.display();
            self.notices
                .push(format!("snapshots cover only the first {MAX_FILES} files in {root}"));
        }
        self.look(scan, paths).await
    }

    /// Looks at these files alone, ignored or not, and gives what has changed. Later scans cover them too.
    pub async fn scan_files(&mut self, paths: &[PathBuf]) -> Result<Vec<Edit>, Fault> {
        self.look(self.begin(), paths.iter().map(Into::into).collect()).await
    }

    /// Stores the tree as it was last seen.
    pub async fn snapshot(&mut self) -> Result<ObjectId, Fault> {
        if let Some(id) = self.id {
            return Ok(id);
        }
        let (store, files) = (self.snapshots.store.clone(), self.files.clone());
        let stored = blocking(move || {
            let inside = files.iter().filter(|(path, _)| is_in_tree(path.as_ref()));
            store.put_files(inside.map(|(path, seen)| (path, seen.version)))
        });
        Ok(*self.id.insert(stored.await.map_err(self.snapshots.cannot_store())?))
    }

    fn begin(&self) -> Scan {
        Scan {
            snapshots: self.snapshots.clone(),
            root: self.root.clone(),
            purpose: self.purpose,
            known: self.files.clone(),
            began: SystemTime::now(),
            watched_since: self.watched_since,
        }
    }

    async fn look(&mut self, scan: Scan, paths: BTreeSet<OsString>) -> Result<Vec<Edit>, Fault> {
        let began = scan.began;
        // One `stat` costs less than handing it to a thread.
        let ((stale, folders), scan) = match paths.len() {
            0 | 1 => (scan.stale_among(paths), scan),
            _ => blocking(move || (scan.stale_among(paths), scan)).await,
        };
        for (folder, mode) in folders {
            match mode {
                Some(mode) if mode & OPEN == OPEN => _ = self.private_folders.remove(&folder),
                Some(mode) => _ = self.private_folders.insert(folder, mode),
                None => {}
            }
        }
        if stale.is_empty() {
            self.watched_since.get_or_insert(began);
            return Ok(Vec::new());
        }
        let mut committed = HashSet::new();
        if scan.may_borrow(&stale) {
            committed.extend(self.snapshots.committed("HEAD").await.into_values());
        }
        let findings = blocking(move || scan.read(stale, &committed)).await;
        let Findings { updates, mut edits, too_large } =
            findings.map_err(self.snapshots.cannot_store())?;
        if self.purpose == Purpose::Restore && self.watched_since.is_some() {
            self.snapshots.fetch_committed(&edits).await?;
        }

        self.watched_since.get_or_insert(began);
        for edit in edits.iter_mut().filter(|edit| edit.after.is_none()) {
            let above = edit.path.ancestors().enumerate();
            let modes = above.filter_map(|(up, it)| Some((up, *self.private_folders.get(it)?)));
            edit.private_folders = modes.collect();
        }
        self.notices.extend(size_notice(&too_large));
        let files = Arc::make_mut(&mut self.files);
        for (path, seen) in updates {
            let earlier = match seen {
                Some(seen) => files.insert(path, seen),
                None => files.remove(&path),
            };
            if earlier.map(|it| it.version) != seen.map(|it| it.version) {
                self.id = None;
            }
        }
        Ok(edits)
    }
}

impl Snapshots {
    pub(super) fn cannot_store(&self) -> impl FnOnce(std::io::Error) -> Fault {
        cannot("keep a snapshot in", self.store.folder())
    }
}

/// Whether `path` can be part of a git tree. A file tool may also write outside the root.
pub(super) fn is_in_tree(path: &Path) -> bool {
    path.is_relative() && !path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

/// The paths that a whole scan looks at, and whether the limit left some out.
fn covered(
    Scan { snapshots, root, known, purpose, .. }: &Scan,
    listed: impl Iterator<Item = PathBuf>,
    included: &BTreeSet<PathBuf>,
) -> (BTreeSet<OsString>, bool) {
    let included = included.iter().map(|path| root.join(path)).flat_map(|path| {
        let is_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
        let inside = is_folder.then(|| files_of(walk(&path).standard_filters(false)));
        inside.into_iter().flatten().chain([path])
    });
    // Only git can say that dependencies are part of a project.
    let dependencies = if has_git(root) { &[][..] } else { &DEPENDENCIES };
    let installed = dependencies::installed(root);
    let is_skipped = |name: &std::ffi::OsStr| {
        CACHES.iter().chain(dependencies).any(|skipped| name == *skipped)
            || name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes())
    };
    let mut found =
        included.chain(listed).filter(|path| !(snapshots.excluded)(path)).filter_map(|path| {
            let path = path.strip_prefix(root).ok()?;
            (is_in_tree(path)
                && !path.iter().any(is_skipped)
                && !installed.iter().any(|it| path.starts_with(it)))
            .then(|| path.as_os_str().to_owned())
        });
    let limit = if matches!(purpose, Purpose::Send(_)) { usize::MAX } else { MAX_FILES };
    // A file that has left the list may still be on the disk, and only be ignored now.
    let known = known.keys().filter(|path| Path::new(path).is_relative()).cloned();
    let paths = found.by_ref().take(limit).chain(known).collect();
    (paths, found.next().is_some())
}

fn size_notice(too_large: &[PathBuf]) -> Option<String> {
    let largest = too_large.iter().rev().take(FILES_NAMED).map(|path| path.to_string_lossy());
    let mut names = largest.collect::<Vec<_>>().join(", ");
    if too_large.len() > FILES_NAMED {
        names += &format!(" and {}", counted(too_large.len() - FILES_NAMED, "other file"));
    }
    let limit = MAX_FILE_BYTES >> 20;
    (!too_large.is_empty()).then(|| {
        format!("too large for a snapshot ({limit} MiB a file, 2 GiB in all), so `undo` cannot restore: {names}")
    })
}
