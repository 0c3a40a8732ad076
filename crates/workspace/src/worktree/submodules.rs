//! A worktree's submodules. Each has a private git folder that borrows from the user's copy of it.

use std::path::{Path, PathBuf};

use muleteer_core::Fault;
use muleteer_os::list_folder;

use super::{PrivateGit, Worktree};
use crate::Git;
use crate::folder::{git_link, is_beyond_link, is_occupied, set_git_link};
use crate::index::Index;
use crate::repository::Repository;

/// A submodule that Muleteer has checked out.
pub(super) struct Submodule {
    /// Relative to the root of the outer tree.
    pub(super) path: PathBuf,
    pub(super) private: PrivateGit,
}

impl Worktree {
    /// The folder that holds the submodules' git folders.
    pub(super) fn modules(&self) -> PathBuf {
        self.record.join("modules")
    }

    /// Makes each submodule hold the commit that the index records, and nothing else.
    pub(crate) async fn update_submodules(&self) -> Result<(), Fault> {
        check_out(&self.repository, &self.private, &self.modules()).await
    }

    /// Copies commits that agents made in submodules to the user's submodules, and keeps them from
    /// `git gc`.
    pub(super) async fn save_submodules(&self) -> Result<(), Fault> {
        let mut folders = vec![self.modules()];
        while let Some(modules) = folders.pop() {
            for folder in list_folder(&modules) {
                let Some(original) = PrivateGit::original(&folder) else { continue };
                let git = &self.repository.project_git;
                let users = Repository::open(&git.pinned(&original, &original), &original).await?;
                let private = PrivateGit::new(git, &folder, &folder);
                private.send_objects(&users).await?;
                for commit in private.tips().await? {
                    if !users.reaches(&commit).await {
                        users.pin_commit(&commit).await?;
                    }
                }
                folders.push(folder.join("modules"));
            }
        }
        Ok(())
    }
}

/// The `gitlinks` of the tree at `root` that have a private git folder in `modules`.
pub(super) fn checked_out(
    git: &Git,
    root: &Path,
    gitlinks: &[(PathBuf, String)],
    modules: &Path,
) -> Vec<Submodule> {
    let found = gitlinks.iter().filter_map(|(path, _)| {
        let (inner, folder) = (root.join(path), git_folder(modules, path));
        let is_ours = !inner.is_symlink()
            && !is_beyond_link(root, path)
            && git_link(&inner).as_ref() == Some(&folder)
            && PrivateGit::original(&folder).is_some();
        is_ours.then(|| Submodule {
            path: path.clone(),
            private: PrivateGit::new(git, &folder, &inner),
        })
    });
    found.collect()
}

/// Makes each submodule of `outer` hold its recorded commit and nothing else, if `project` has that commit.
async fn check_out(project: &Repository, outer: &PrivateGit, modules: &Path) -> Result<(), Fault> {
    let gitlinks = Index { git: &outer.git, root: &outer.root }.entries().await?.gitlinks;
    let ours = checked_out(&project.project_git, &outer.root, &gitlinks, modules);
    for (path, commit) in gitlinks {
        let root = outer.root.join(&path);
        // A sparse checkout leaves out even the folder.
        let is_free = root.canonicalize().is_ok_and(|real| real == root) && !is_occupied(&root);
        if !is_free && !ours.iter().any(|submodule| submodule.path == path) {
            continue;
        }
        let Some(users) = project.submodule(&path).await else { continue };
        users.receive_objects().await?;
        if users.git.commit(&users.root, &commit).await.is_none() {
            continue;
        }
        let inner = PrivateGit::new(&project.project_git, &git_folder(modules, &path), &root);
        inner.unlock().await;
        inner.clear_logs()?;
        inner.prepare(&users, &users.git_dir).await?;
        inner.set_head(None, &commit)?;
        set_git_link(&root, &inner.folder)?;
        inner.git.reset(&root).await?;
        inner
            .git
            .run(&root, &["clean", "-qffdx", "--exclude=node_modules", "--exclude=.venv"])
            .await?;
        Box::pin(check_out(&users, &inner, &inner.folder.join("modules"))).await?;
    }
    Ok(())
}

/// A submodule's private git folder. It is one level deep, and never the folder that git itself
/// would choose.
fn git_folder(modules: &Path, path: &Path) -> PathBuf {
    let name = path.to_string_lossy().replace('%', "%25").replace('/', "%2f");
    modules.join(format!("muleteer-{name}"))
}
