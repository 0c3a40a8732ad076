//! The untracked files that `.worktreeinclude` gives every copy of a project.

use std::path::{Path, PathBuf};

use muleteer_os::blocking;

use crate::{Git, byproducts};

/// Each line is a pattern, as in `.gitignore`.
const LIST: &str = ".worktreeinclude";

/// The untracked files that `.worktreeinclude` lists, relative to `root`.
pub async fn included_files(git: &Git, root: &Path) -> Vec<PathBuf> {
    if !root.join(LIST).is_file() {
        return Vec::new();
    }
    let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-from", LIST];
    let (files, root) = (git.paths(root, &list).await.unwrap_or_default(), root.to_owned());
    // The installer copies dependencies, because it must rewrite the paths inside them.
    let is_wanted = move |path: &PathBuf| byproducts::holding(&root, path).is_none();
    blocking(move || files.into_iter().filter(is_wanted).collect()).await
}
