//! A temporary folder that a later process removes if this one is killed.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempDir;

use crate::create_private_dir;

/// A temporary folder that is locked while it is in use. Dropping it removes it.
#[derive(Debug)]
pub struct LockedTempDir {
    folder: TempDir,
    _lock: File,
}

impl LockedTempDir {
    /// Makes a folder in `parent` whose name starts with `prefix`, and removes the unlocked ones.
    ///
    /// A missing `parent` is created, for this user only. Blocks while another process makes one there.
    pub fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        create_private_dir(parent)?;
        // Held until the new folder is locked, so that no other process takes it for abandoned.
        let parent_lock = File::open(parent)?;
        parent_lock.lock()?;
        for entry in fs::read_dir(parent)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(prefix)
                && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = TempDir::with_prefix_in(prefix, parent.canonicalize()?)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        Ok(Self { folder, _lock: lock })
    }

    /// The folder's canonical path.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_abandoned_folders_with_the_prefix_are_removed() {
        let parent = TempDir::new().unwrap();
        let live = LockedTempDir::new(parent.path(), "work-").unwrap();
        let [abandoned, other] = ["work-killed", "other"].map(|name| parent.path().join(name));
        fs::create_dir_all(abandoned.join("inner")).unwrap();
        fs::create_dir(&other).unwrap();

        let dropped = LockedTempDir::new(parent.path(), "work-").unwrap().path().to_owned();

        let exist = [live.path(), &other, &abandoned, &dropped].map(Path::exists);
        assert_eq!(exist, [true, true, false, false]);
    }
}
