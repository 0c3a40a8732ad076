//! The entries of a repository's stash.

use std::io;
use std::path::{Path, PathBuf};

use super::repository::Repository;

/// The id of each entry, newest first.
pub(super) fn entries(repository: &Repository) -> io::Result<Vec<String>> {
    match repository.resolve("refs/stash") {
        Some(_) => repository.lines(&["rev-list", "--walk-reflogs", "refs/stash", "--"]),
        None => Ok(Vec::new()),
    }
}

/// The place in the stash that `entry` names, as `2` and `stash@{2}` do.
pub(super) fn place(entry: &str) -> Option<usize> {
    let braced = entry.trim_start_matches("refs/").strip_prefix("stash@{");
    braced.and_then(|rest| rest.strip_suffix('}')).unwrap_or(entry).parse().ok()
}

/// The files that the entry `id` holds, tracked or not.
pub(super) fn files(repository: &Repository, id: &str) -> io::Result<Vec<PathBuf>> {
    let (index, untracked) = (format!("{id}^2"), repository.resolve(&format!("{id}^3")));
    let commits: Vec<&str> = [id, &index].into_iter().chain(untracked.as_deref()).collect();
    repository.touched_by(&commits)
}

/// Whether `file` is on disk as the entry `id` has it, as it is after `git stash apply`.
pub(super) fn is_applied(repository: &Repository, id: &str, file: &Path) -> bool {
    let Some(name) = file.strip_prefix(&repository.top).ok().and_then(Path::to_str) else {
        return false;
    };
    let content = |commit: &str| repository.resolve(&format!("{id}{commit}:{name}"));
    match content("").or_else(|| content("^3")) {
        Some(stashed) => {
            file.is_file() && repository.word(&["hash-object", "--", name]) == Some(stashed)
        }
        None => content("^2").is_none() && file.symlink_metadata().is_err(),
    }
}
