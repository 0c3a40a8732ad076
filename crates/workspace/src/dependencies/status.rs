//! Finds what an install made, and takes back what it did to the project's own files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::Fault;
use muleteer_os::replace;
use serde::{Deserialize, Serialize};

use super::{is_folder, manifest};
use crate::git::with_paths;
use crate::{Git, cannot, has_git};

/// How a worktree differs from its index.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Status {
    modified: BTreeSet<PathBuf>,
    /// Untracked files, and ignored files and folders. A dependency folder stands for all in it.
    others: BTreeSet<PathBuf>,
    /// What the modified files and untracked manifests held. Absent after a kill.
    #[serde(skip)]
    contents: Option<BTreeMap<PathBuf, Vec<u8>>>,
}

impl Status {
    pub(super) async fn of(git: &Git, root: &Path) -> Result<Self, Fault> {
        let (mut status, mut contents) = (Self::default(), BTreeMap::new());
        let ask = "--no-optional-locks status --porcelain -z --no-renames --untracked-files=all \
                   --ignored=matching --ignore-submodules";
        let ask = Vec::from_iter(ask.split(' '));
        let lines = if has_git(root) { git.paths(root, &ask).await? } else { Vec::new() };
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
                contents.extend(read(&root.join(path)).map(|bytes| (path.to_owned(), bytes)));
            }
        }
        Ok(Self { contents: Some(contents), ..status })
    }

    /// Puts the project's files back as they were at this status, and gives what has been made since.
    pub(super) async fn restore(&self, git: &Git, root: &Path) -> Result<Vec<PathBuf>, Fault> {
        let now = Self::of(git, root).await?;
        let mut modified = Vec::from_iter(now.modified.difference(&self.modified).cloned());
        // Since a kill, the user may have edited any other file.
        modified.retain(|path| self.contents.is_some() || manifest::is_lock_file(path));
        if !modified.is_empty() {
            git.run(root, &with_paths(&["checkout-index", "--force", "--"], &modified)).await?;
        }
        for (name, bytes) in self.contents.iter().flatten() {
            let path = root.join(name);
            if read(&path).as_ref() != Some(bytes) && !super::is_beyond_link(root, name) {
                replace(&path, bytes).map_err(cannot("restore", &path))?;
            }
        }
        // A lock file that an agent comes to write is its work, so none may count as installed.
        let (locks, made): (Vec<_>, _) = (now.others.difference(&self.others).cloned())
            .partition(|path| manifest::is_lock_file(path));
        for path in locks.iter().map(|lock| root.join(lock)) {
            fs::remove_file(&path).map_err(cannot("remove", &path))?;
        }
        Ok(made)
    }
}

fn read(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file).and_then(|_| fs::read(path).ok())
}
