//! The state of a tree, from metadata alone.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use muleteer_core::ChangeKind;

use crate::listing::project_files;
use crate::{Git, blocking};

const MAX_FILES: usize = 100_000;

pub(crate) struct Snapshot {
    pub(crate) stamps: HashMap<PathBuf, Stamp>,
    /// No file was left out, so one that is not here did not exist.
    complete: bool,
}

/// What changes when a file does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) len: u64,
    /// Seconds and nanoseconds.
    pub(crate) modified: (i64, i64),
    inode: u64,
    mode: u32,
}

impl Snapshot {
    pub(crate) async fn take(git: &Git, root: &Path) -> Self {
        let files = project_files(git, root).await;
        blocking(move || Self::of(files, MAX_FILES)).await
    }

    fn of(mut files: impl Iterator<Item = PathBuf>, limit: usize) -> Self {
        let stamps = files
            .by_ref()
            .take(limit)
            .filter_map(|path| stamp(&path).map(|stamp| (path, stamp)))
            .collect();
        Self { stamps, complete: files.next().is_none() }
    }

    /// What happened between this snapshot and `later`.
    pub(crate) fn changes(&self, later: &Self) -> BTreeMap<PathBuf, ChangeKind> {
        // A file may have left the list and not the disk: it is ignored now, or past the bound.
        let old = self.stamps.iter().filter_map(|(path, before)| {
            match later.stamps.get(path).copied().or_else(|| stamp(path)) {
                Some(after) => (after != *before).then(|| (path.clone(), ChangeKind::Modified)),
                None => Some((path.clone(), ChangeKind::Removed)),
            }
        });
        let new =
            later.stamps.keys().filter(|path| self.complete && !self.stamps.contains_key(*path));
        old.chain(new.map(|path| (path.clone(), ChangeKind::Added))).collect()
    }
}

/// How the file at `path` stands. A folder has no stamp.
pub(crate) fn stamp(path: &Path) -> Option<Stamp> {
    let found = path.symlink_metadata().ok().filter(|found| !found.is_dir())?;
    let modified = (found.mtime(), found.mtime_nsec());
    Some(Stamp { len: found.len(), modified, inode: found.ino(), mode: found.mode() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_invents_no_change() {
        let folder = tempfile::tempdir().unwrap();
        let [a, b, c] = ["a", "b", "c"].map(|name| folder.path().join(name));
        for path in [&a, &b, &c] {
            std::fs::write(path, "").unwrap();
        }
        let before = Snapshot::of([a.clone(), b.clone(), c.clone()].into_iter(), 2);
        std::fs::write(&a, "changed").unwrap();
        let after = Snapshot::of([c, a.clone(), b].into_iter(), 2);
        assert_eq!(before.changes(&after), BTreeMap::from([(a, ChangeKind::Modified)]));
    }
}
