//! The state of a tree, from metadata alone.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use muleteer_core::ChangeKind;

use crate::listing::project_files;
use crate::{Git, blocking};

const MAX_FILES: usize = 100_000;

pub(crate) struct Snapshot {
    stamps: HashMap<PathBuf, u64>,
    /// No file was left out, so one that is not here did not exist.
    complete: bool,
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

/// A number that changes when the file at `path` does. A folder has none.
pub(crate) fn stamp(path: &Path) -> Option<u64> {
    let found = path.symlink_metadata().ok().filter(|found| !found.is_dir())?;
    let mut hasher = DefaultHasher::new();
    (found.len(), found.mtime(), found.mtime_nsec(), found.ino(), found.mode()).hash(&mut hasher);
    Some(hasher.finish())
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
