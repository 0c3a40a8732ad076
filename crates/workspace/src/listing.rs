//! Which files belong to a project.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ignore::WalkBuilder;

use crate::{Git, has_git};

/// Git may be searching a whole home folder, where a bounded walk does better.
const GIT_PATIENCE: Duration = Duration::from_secs(10);

/// A walk of `folder` in order of name, with hidden files, and without `.git` or what is ignored.
pub fn walk(folder: &Path) -> WalkBuilder {
    // Ignore files above the folder count only as far up as its repository's root.
    let in_repository = folder.ancestors().any(has_git);
    let mut walk = WalkBuilder::new(folder);
    walk.hidden(false).require_git(in_repository).parents(in_repository);
    // Finding the user's global ignore file would read the process's environment.
    walk.git_global(false)
        .sort_by_file_name(OsStr::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    walk
}

/// The files of the project at `root` that are not ignored, found as they are asked for.
///
/// Git is asked first, because it alone knows the files that are tracked in spite of an ignore rule.
pub async fn project_files(git: &Git, root: &Path) -> impl Iterator<Item = PathBuf> + Send + use<> {
    let tops = known_to_git(git, root).await.unwrap_or_else(|| vec![root.to_owned()]);
    tops.into_iter().flat_map(|top| {
        // Git names a submodule, or a repository inside this one, by its folder alone.
        let inside =
            top.symlink_metadata().is_ok_and(|found| found.is_dir()).then(|| files_of(&walk(&top)));
        inside.is_none().then_some(top).into_iter().chain(inside.into_iter().flatten())
    })
}

/// All that `walk` finds, except folders.
pub(crate) fn files_of(walk: &WalkBuilder) -> impl Iterator<Item = PathBuf> + Send + use<> {
    let entries = walk.build().flatten();
    entries
        .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
        .map(ignore::DirEntry::into_path)
}

async fn known_to_git(git: &Git, root: &Path) -> Option<Vec<PathBuf>> {
    if !has_git(root) {
        return None;
    }
    let listing =
        git.paths(root, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
    let names = tokio::time::timeout(GIT_PATIENCE, listing).await.ok()?.ok()?;
    Some(names.into_iter().map(|name| root.join(name)).collect())
}
