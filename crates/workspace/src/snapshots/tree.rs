//! A folder of files, followed from one scan to the next.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use muleteer_core::text::counted;
use muleteer_core::{Edit, Fault, ObjectId, Version};
use muleteer_os::{DRAFT_PREFIX, blocking};

use super::Snapshots;
use super::scan::{MAX_FILE_BYTES, MAX_FILES, Purpose, Scan, ScanResult, SeenFile};
use crate::byproducts::{self, Byproduct};
use crate::listing::{files_of, project_files};
use crate::{dependencies, has_git, walk};

/// The permissions with which anybody can look into a folder.
const OPEN: u32 = 0o055;
const FILES_NAMED: usize = 10;

/// The files of a snapshot, by their paths from the root.
pub type Files = BTreeMap<OsString, Version>;

/// A scan reads only what has changed since the last scan. A cancelled scan has no effect.
pub struct Tree {
    pub(super) snapshots: Snapshots,
    pub(super) root: PathBuf,
    pub(super) purpose: Purpose,
    pub(super) files: Arc<BTreeMap<OsString, SeenFile>>,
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
    /// `root` must be canonical. The tree knows no file until it is scanned.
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

    /// Makes the next scan compare with `files`, which were recorded at `taken`.
    #[must_use]
    pub(super) fn starting_from(self, files: Files, taken: Option<SystemTime>) -> Self {
        let seen = |(path, version)| (path, SeenFile { version, stamp: None, is_settled: false });
        let files = Arc::new(files.into_iter().map(seen).collect());
        Self { files, watched_since: taken, id: None, ..self }
    }

    /// Makes scans cover `paths`, relative to the root, even if git ignores them.
    pub fn include(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        Arc::make_mut(&mut self.included).extend(paths);
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The file at `path` as it was last seen.
    pub fn version(&self, path: &Path) -> Option<Version> {
        self.files.get(path.as_os_str()).map(|seen| seen.version)
    }

    /// The files that were last seen.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(Path::new)
    }

    /// Takes the notices about files that scans have left out.
    pub(super) fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Scans every file, and returns what has changed.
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
        self.update(scan, paths).await
    }

    /// Scans only `paths`, ignored or not, and returns what has changed. Later scans cover them
    /// too.
    pub(super) async fn scan_files(&mut self, paths: &[PathBuf]) -> Result<Vec<Edit>, Fault> {
        self.update(self.begin(), paths.iter().map(Into::into).collect()).await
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

    /// Scans the tree and stores it.
    pub async fn capture(&mut self) -> Result<ObjectId, Fault> {
        self.scan().await?;
        self.snapshot().await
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

    async fn update(&mut self, scan: Scan, paths: BTreeSet<OsString>) -> Result<Vec<Edit>, Fault> {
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
        if scan.may_skip_committed(&stale) {
            committed.extend(self.snapshots.committed("HEAD").await.into_values());
        }
        let result = blocking(move || scan.read(stale, &committed)).await;
        let ScanResult { updates, mut edits, too_large } =
            result.map_err(self.snapshots.cannot_store())?;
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

/// Whether `path` can be part of a git tree. A file tool may also write outside the root.
pub(super) fn is_in_tree(path: &Path) -> bool {
    path.is_relative() && !path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

/// The paths that a whole scan covers, and whether the limit left some out.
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
    let covers_dependencies = has_git(root);
    let installed = dependencies::installed(root);
    let is_skipped = |name: &OsStr| match byproducts::kind(name) {
        Some(Byproduct::TestCache) => true,
        Some(Byproduct::Dependencies) => !covers_dependencies,
        Some(Byproduct::Other) => false,
        None => name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()),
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
