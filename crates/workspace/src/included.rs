//! The files that git does not carry and that every copy of a project is to have.

use std::path::{Path, PathBuf};

use crate::{Git, byproducts};

/// Its lines are patterns, as in `.gitignore`.
const LIST: &str = ".worktreeinclude";

/// The untracked files that the `.worktreeinclude` of the project at `root` lists, from that root.
pub async fn included_files(git: &Git, root: &Path) -> Vec<PathBuf> {
    if !root.join(LIST).is_file() {
        return Vec::new();
    }
    let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-from", LIST];
    let mut files = git.paths(root, &list).await.unwrap_or_default();
    // Dependencies come by another way, which mends the paths inside them.
    files.retain(|path| byproducts::holding(root, path).is_none());
    files
}
