//! Finds what an install created, and reverts its changes to the project's own files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::Fault;
use muleteer_os::{blocking, replace};
use serde::{Deserialize, Serialize};

use super::{is_folder, manifest};
use crate::folder::{is_beyond_link, read_regular_file};
use crate::git::with_paths;
use crate::{Git, cannot, has_git};

/// How a worktree differs from its index.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct GitStatus {
    modified: BTreeSet<PathBuf>,
    /// Untracked files, and ignored files and folders. A dependency folder stands for all in it.
    others: BTreeSet<PathBuf>,
    /// The content of modified files and untracked manifests. `None` after a kill.
    #[serde(skip)]
    contents: Option<BTreeMap<PathBuf, Vec<u8>>>,
}

impl GitStatus {
    pub(super) async fn of(git: &Git, root: &Path) -> Result<Self, Fault> {
        let arguments = "--no-optional-locks status --porcelain -z --no-renames --untracked-files=all \
                   --ignored=matching --ignore-submodules";
        let arguments = Vec::from_iter(arguments.split(' '));
        let lines = if has_git(root) { git.paths(root, &arguments).await? } else { Vec::new() };
        let root = root.to_owned();
        Ok(blocking(move || Self::parse(&root, &lines)).await)
    }

    /// Reads the files that `lines` of `git status --porcelain` call for. Blocks.
    fn parse(root: &Path, lines: &[PathBuf]) -> Self {
        let (mut status, mut contents) = (Self::default(), BTreeMap::new());
        for (code, name) in lines.iter().filter_map(|line| line.to_str()?.split_at_checked(3)) {
            let path = Path::new(name.trim_end_matches('/'));
            let is_modified = matches!(code.as_bytes()[1], b'M' | b'D' | b'T');
            let folders = path.ancestors().filter(|it| it.file_name().is_some());
            if is_modified {
                status.modified.insert(path.to_owned());
            } else if !matches!(code, "?? " | "!! ") {
                continue;
            } else if let Some(folder) = folders.filter(|it| is_folder(&root.join(it))).last() {
                status.others.insert(folder.to_owned());
                continue;
            } else {
                status.others.insert(path.to_owned());
            }
            if is_modified || (code == "?? " && manifest::is_manifest(path)) {
                contents.extend(
                    read_regular_file(&root.join(path)).map(|bytes| (path.to_owned(), bytes)),
                );
            }
        }
        Self { contents: Some(contents), ..status }
    }

    /// Restores the project's files to this status, and returns the paths that were created since.
    pub(super) async fn restore(self, git: &Git, root: &Path) -> Result<Vec<PathBuf>, Fault> {
        let now = Self::of(git, root).await?;
        let mut modified = Vec::from_iter(now.modified.difference(&self.modified).cloned());
        // After a kill, the user may have edited any file but a lock file.
        modified.retain(|path| self.contents.is_some() || manifest::is_lock_file(path));
        if !modified.is_empty() {
            git.run(root, &with_paths(&["checkout-index", "--force", "--"], &modified)).await?;
        }
        let root = root.to_owned();
        blocking(move || self.restore_contents(&now, &root)).await
    }

    /// The part of [`Self::restore`] that needs no git. Blocks.
    fn restore_contents(&self, now: &Self, root: &Path) -> Result<Vec<PathBuf>, Fault> {
        for (name, bytes) in self.contents.iter().flatten() {
            let path = root.join(name);
            if read_regular_file(&path).as_ref() != Some(bytes) && !is_beyond_link(root, name) {
                replace(&path, bytes).map_err(cannot("restore", &path))?;
            }
        }
        // A lock file that an agent writes later is its work, so none may count as installed.
        let (locks, made): (Vec<_>, _) = (now.others.difference(&self.others).cloned())
            .partition(|path| manifest::is_lock_file(path));
        for path in locks.iter().map(|lock| root.join(lock)) {
            fs::remove_file(&path).map_err(cannot("remove", &path))?;
        }
        Ok(made)
    }
}
