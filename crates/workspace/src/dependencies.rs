//! Installed dependencies. Git does not carry them, so a worktree borrows the project's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, Place};

use crate::git::with_paths;
use crate::{Git, cannot, has_git};

/// The names of the folders that are borrowed.
pub const FOLDERS: [&str; 2] = ["node_modules", ".venv"];
const MANIFESTS: [&str; 2] = [":(glob)**/package.json", ":(glob)**/pyproject.toml"];

/// Links those of the root, the working directory and each package into `worktree`.
///
/// Gives every such link, relative to the root, whether or not it was there already.
pub(crate) async fn link(
    git: &Git,
    project: &Place,
    worktree: &Path,
) -> Result<Vec<PathBuf>, Fault> {
    let listing = [&["ls-files", "-z", "--"], &MANIFESTS[..]].concat();
    let manifests =
        if has_git(worktree) { git.paths(worktree, &listing).await? } else { Vec::new() };
    let packages: BTreeSet<&Path> = (manifests.iter().filter_map(|manifest| manifest.parent()))
        .chain([Path::new("")])
        .chain(project.cwd.strip_prefix(&project.root))
        .collect();

    let mut links = Vec::new();
    for folder in packages.into_iter().flat_map(|package| FOLDERS.map(|name| package.join(name))) {
        let (target, link) = (project.root.join(&folder), worktree.join(&folder));
        let is_free = link.symlink_metadata().is_err() && link.parent().is_some_and(Path::is_dir);
        if is_free && target.is_dir() {
            std::os::unix::fs::symlink(&target, &link).map_err(cannot("link", &link))?;
        }
        if link.read_link().is_ok_and(|found| found == target) {
            links.push(folder);
        }
    }
    Ok(links)
}

/// Takes `links` out of the index. An ignore rule such as `node_modules/` matches a folder, and not a link to one.
pub(crate) async fn unstage(git: &Git, worktree: &Path, links: &[PathBuf]) -> Result<(), Fault> {
    if !links.is_empty() {
        let unstage = ["--literal-pathspecs", "rm", "-qf", "--cached", "--ignore-unmatch", "--"];
        git.run(worktree, &with_paths(&unstage, links)).await?;
    }
    Ok(())
}
