//! Which files belong to a project.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ignore::WalkBuilder;

use crate::{Git, has_git};

/// Git may be searching a whole home folder, where a bounded walk does better.
const GIT_TIMEOUT: Duration = Duration::from_secs(10);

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

/// Lists the project's files that are not ignored. The iterator is lazy, and blocks.
///
/// Git is asked first, because only it knows the files that are tracked in spite of an ignore rule.
pub(crate) async fn project_files(
    git: &Git,
    root: &Path,
) -> impl Iterator<Item = PathBuf> + Send + use<> {
    let tops = listed(git, root, &["--others", "--exclude-standard"]).await;
    let tops = tops.unwrap_or_else(|| vec![root.to_owned()]);
    let mut tracked = BTreeSet::new();
    if root.join(".gitmodules").exists() {
        tracked.extend(listed(git, root, &["--recurse-submodules"]).await.unwrap_or_default());
    }
    tops.into_iter().flat_map(move |top| {
        // Git names a submodule, or a repository inside this one, by its folder alone.
        let inside = top.symlink_metadata().is_ok_and(|found| found.is_dir()).then(|| {
            let below = tracked.range(top.clone()..).take_while(|it| it.starts_with(&top));
            let known: BTreeSet<PathBuf> = below.filter(|it| **it != top).cloned().collect();
            known
                .clone()
                .into_iter()
                .chain(files_of(&walk(&top)).filter(move |it| !known.contains(it)))
        });
        inside.is_none().then_some(top).into_iter().chain(inside.into_iter().flatten())
    })
}

/// Everything that `walk` finds, except folders.
pub(crate) fn files_of(walk: &WalkBuilder) -> impl Iterator<Item = PathBuf> + Send + use<> {
    let entries = walk.build().flatten();
    entries
        .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
        .map(ignore::DirEntry::into_path)
}

/// The tracked files, and those that `options` add.
async fn listed(git: &Git, root: &Path, options: &[&str]) -> Option<Vec<PathBuf>> {
    if !has_git(root) {
        return None;
    }
    let arguments = [&["ls-files", "-z", "--cached"], options].concat();
    let listing = git.paths(root, &arguments);
    let names = tokio::time::timeout(GIT_TIMEOUT, listing).await.ok()?.ok()?;
    Some(names.into_iter().map(|name| root.join(name)).collect())
}
