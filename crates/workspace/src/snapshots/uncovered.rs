//! Watches what no snapshot covers: ignored files, repositories and the stash.
//!
//! `undo` cannot restore them, so the user is told when a command removes one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use muleteer_core::Vanished;
use muleteer_os::blocking;

use super::Snapshots;
use crate::byproducts;

/// What the project held before the run's first command, and still held when last looked at.
pub(super) struct Uncovered {
    /// Relative to the root. A folder stands for everything in it.
    paths: Vec<PathBuf>,
    stash: Vec<String>,
    /// The commit that was checked out.
    pub(super) head: Option<String>,
}

impl Uncovered {
    /// `covered` are the files that snapshots do cover.
    pub(super) async fn find(snapshots: &Snapshots, covered: &[&Path]) -> Self {
        let folders: HashSet<&Path> =
            covered.iter().flat_map(|file| file.ancestors().skip(1)).collect();
        let nested = folders.iter().filter(|it| it.is_relative() && it.parent().is_some());
        let mut paths: Vec<PathBuf> = nested.map(|folder| folder.join(".git")).collect();
        paths.extend([".git/HEAD", ".git/objects", ".git/refs"].map(PathBuf::from));

        let (ignored, stash, head) =
            tokio::join!(snapshots.ignored(), snapshots.stash(), snapshots.head());
        let is_rebuilt =
            |path: &PathBuf| path.iter().any(byproducts::is_dependencies_or_test_cache);
        paths.extend(ignored.into_iter().filter(|path| !is_rebuilt(path)));
        let (paths, _) = present_and_gone(snapshots, paths).await;
        Self { paths, stash, head }
    }

    /// What has disappeared since the last call.
    pub(super) async fn take_vanished(&mut self, snapshots: &Snapshots) -> Vanished {
        let (present, gone) = present_and_gone(snapshots, self.paths.clone()).await;
        let stash = if self.stash.is_empty() { Vec::new() } else { snapshots.stash().await };
        self.paths = present;
        Vanished {
            paths: gone.iter().map(|path| path.to_string_lossy().into_owned()).collect(),
            stash: self.stash.extract_if(.., |entry| !stash.contains(entry)).collect(),
        }
    }
}

impl Snapshots {
    /// Drops from `vanished` whatever has come back, such as the output of a build.
    pub async fn still_missing(&self, vanished: &Vanished) -> Vanished {
        let Vanished { mut paths, mut stash } = vanished.clone();
        paths.retain(|path| is_gone(&self.project.join(path)));
        paths.sort();
        paths.dedup();
        if !stash.is_empty() {
            let present = self.stash().await;
            stash.retain(|entry| !present.contains(entry));
        }
        Vanished { paths, stash }
    }
}

async fn present_and_gone(
    snapshots: &Snapshots,
    paths: Vec<PathBuf>,
) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let root = snapshots.project.clone();
    blocking(move || paths.into_iter().partition(|path| !is_gone(&root.join(path)))).await
}

/// An empty folder counts as gone.
fn is_gone(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(found) => found.is_dir() && path.read_dir().is_ok_and(|mut it| it.next().is_none()),
        Err(_) => true,
    }
}
