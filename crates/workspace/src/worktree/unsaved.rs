//! Finds the work that would be lost with a worktree.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::Fault;
use muleteer_os::blocking;

use super::files::COPIED;
use super::{Worktree, submodules};
use crate::folder::{read_paths, write_paths};
use crate::index::{Difference, Index};
use crate::listing::files_of;
use crate::{Git, byproducts, has_git, walk};

/// The file in git's record of the worktree that lists its declared outputs.
const OUTPUTS: &str = "muleteer-outputs";

impl Worktree {
    /// Makes `paths`, relative to the root, count as work even inside a cache or a dependency
    /// folder.
    pub fn add_outputs(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<(), Fault> {
        let file = self.record.join(OUTPUTS);
        let named =
            paths.into_iter().filter(|path| path.is_relative() && path.file_name().is_some());
        write_paths(&file, &Vec::from_iter(BTreeSet::from_iter(named.chain(read_paths(&file)))))
    }

    /// The paths that differ from `HEAD`, ignored or not, and the `.git` of each nested repository.
    ///
    /// Dependencies, caches and unchanged copies of the project's local files are left out.
    pub async fn unsaved(&self) -> Result<Vec<PathBuf>, Fault> {
        self.search(true).await
    }

    /// The [unsaved](Self::unsaved) files that are not in the index either.
    pub(crate) async fn unstaged(&self) -> Result<Vec<PathBuf>, Fault> {
        self.search(false).await
    }

    async fn search(&self, with_tracked: bool) -> Result<Vec<PathBuf>, Fault> {
        let (root, list) = (&self.place.root, self.record.join(COPIED));
        let (copied, outputs) = (read_paths(&list), read_paths(&self.record.join(OUTPUTS)));
        let modified = |file: &Path| file.symlink_metadata().and_then(|it| it.modified()).ok();
        let (installed, top) = (self.installed().await, root.clone());
        let is_disposable = move |file: &Path| {
            let path = file.strip_prefix(&top).unwrap_or(file);
            let is_made = byproducts::holding(&top, path).is_some()
                || installed.iter().any(|folder| path.starts_with(folder));
            let is_output = |it: &PathBuf| it.starts_with(path) || path.starts_with(it);
            is_made && !outputs.iter().any(is_output)
        };

        let mut found = BTreeSet::new();
        search(&self.git(), root, &self.modules(), with_tracked, &is_disposable, &mut found)
            .await?;
        let paths = found.iter().filter_map(|file| file.strip_prefix(root).ok());
        let is_copy = |path: &Path| {
            copied.iter().any(|it| it == path) && modified(&root.join(path)) <= modified(&list)
        };
        Ok(paths.filter(|path| !is_copy(path)).map(Path::to_owned).collect())
    }

    /// The [unsaved](Self::unsaved) files that the project does not have too, byte for byte.
    pub async fn only_copies(&self) -> Result<Vec<PathBuf>, Fault> {
        let paths = self.unsaved().await?;
        let (root, project) = (self.place.root.clone(), self.repository.root.clone());
        let differs = move |path: &PathBuf| !is_same(&root.join(path), &project.join(path));
        Ok(blocking(move || paths.into_iter().filter(differs).collect()).await)
    }

    /// The files at or under `path` that git ignores, in the worktree or the project at `root`.
    pub async fn ignored(&self, root: &Path, path: &Path) -> Result<Vec<PathBuf>, Fault> {
        let list = ["--literal-pathspecs", "ls-files", "-zoi", "--exclude-standard", "--"];
        let git =
            if root == self.place.root { self.git() } else { self.repository.project_git.clone() };
        git.paths(root, &crate::git::with_paths(&list, &[path.to_owned()])).await
    }
}

async fn search(
    git: &Git,
    root: &Path,
    modules: &Path,
    with_tracked: bool,
    is_disposable: &(impl Fn(&Path) -> bool + Clone + Send + Sync + 'static),
    found: &mut BTreeSet<PathBuf>,
) -> Result<(), Fault> {
    let index = Index { git, root };
    let mut differences = index.differences("matching").await?;
    differences.retain(|it| it.is_untracked || with_tracked);
    let (top, is_skipped) = (root.to_owned(), is_disposable.clone());
    let list = move || {
        Vec::from_iter(differences.iter().flat_map(|it| unsaved_files(&top, it, &is_skipped)))
    };
    found.extend(blocking(list).await);

    // Git says nothing of a repository in a folder whose files it tracks.
    let entries = index.entries().await?;
    let ours = submodules::checked_out(git, root, &entries.gitlinks, modules);
    let foreign = entries.gitlinks.iter().map(|(path, _)| path.as_path());
    let foreign = foreign.filter(|path| ours.iter().all(|it| it.path != *path));
    let foreign = foreign.map(|path| root.join(path)).filter(|it| crate::folder::is_occupied(it));
    found.extend(foreign);
    let folders = entries.files.iter().flat_map(|file| file.ancestors().skip(1));
    let folders = BTreeSet::from_iter(folders.filter(|folder| folder.file_name().is_some()));
    let folders = Vec::from_iter(folders.into_iter().map(|folder| root.join(folder)));
    let nested = blocking(move || Vec::from_iter(folders.into_iter().filter(|it| has_git(it))));
    found.extend(nested.await.iter().map(|folder| folder.join(".git")));

    for inner in ours.iter().map(|submodule| &submodule.private) {
        let modules = inner.folder.join("modules");
        Box::pin(search(&inner.git, &inner.root, &modules, with_tracked, is_disposable, found))
            .await?;
    }
    Ok(())
}

/// The absolute paths of the files that `difference` stands for. Blocks.
fn unsaved_files(
    root: &Path,
    difference: &Difference,
    is_disposable: &(impl Fn(&Path) -> bool + Clone + Send + Sync + 'static),
) -> Vec<PathBuf> {
    let path = root.join(&difference.path);
    if difference.is_untracked && is_disposable(&path) {
        return Vec::new();
    }
    if !difference.is_untracked || path.is_symlink() || !path.is_dir() {
        return vec![path];
    }
    let is_disposable = is_disposable.clone();
    let is_wanted = move |entry: &ignore::DirEntry| !is_disposable(entry.path());
    files_of(walk(&path).standard_filters(false).filter_entry(is_wanted)).collect()
}

/// Whether both are missing, or are files or links with the same content.
pub(crate) fn is_same(ours: &Path, theirs: &Path) -> bool {
    match [ours, theirs].map(|path| path.symlink_metadata().ok()) {
        [None, None] => true,
        [Some(a), Some(b)] if a.is_symlink() && b.is_symlink() => {
            ours.read_link().ok() == theirs.read_link().ok()
        }
        [Some(a), Some(b)] if a.is_file() && b.is_file() && a.len() == b.len() => {
            fs::read(ours).is_ok_and(|ours| fs::read(theirs).is_ok_and(|theirs| ours == theirs))
        }
        _ => false,
    }
}
