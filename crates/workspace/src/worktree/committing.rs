//! Commits what agents left in a worktree.

use std::path::{Path, PathBuf};

use muleteer_core::Fault;

use super::files::COPIED;
use super::{PrivateGit, Worktree, submodules};
use crate::folder::read_paths;
use crate::has_git;
use crate::index::Index;

impl Worktree {
    /// Commits all that has changed on top of the agents' own commits, without hooks or a signature.
    pub async fn commit(&self, message: &str) -> Result<(), Fault> {
        self.stage(message).await?;
        commit_staged(&self.private, message).await
    }

    /// Writes the worktree's files as a tree in the user's repository. Changes in a submodule get a
    /// commit with `message`.
    pub(crate) async fn write_tree(&self, message: &str) -> Result<String, Fault> {
        self.stage(message).await?;
        let tree = Index { git: &self.private.git, root: &self.place.root }.write_tree().await?;
        self.private.send_objects(&self.repository).await?;
        self.save_submodules().await?;
        Ok(tree)
    }

    async fn stage(&self, message: &str) -> Result<(), Fault> {
        let root = &self.place.root;
        let copied = read_paths(&self.record.join(COPIED));
        let excluded = [copied, self.installed().await].concat();
        let excluded = Vec::from_iter(excluded.iter().map(|path| root.join(path)));
        stage(&self.private, &self.modules(), &excluded, message).await
    }
}

/// Stages every change in `tree`, except byproducts and new files at or under `excluded`.
async fn stage(
    tree: &PrivateGit,
    modules: &Path,
    excluded: &[PathBuf],
    message: &str,
) -> Result<(), Fault> {
    tree.unlock().await;
    let (git, root) = (&tree.git, &tree.root);
    let index = Index { git, root };
    let entries = index.entries().await?;
    let ours = submodules::checked_out(git, root, &entries.gitlinks, modules);
    for inner in ours.iter().map(|submodule| &submodule.private) {
        Box::pin(stage(inner, &inner.folder.join("modules"), excluded, message)).await?;
        commit_staged(inner, message).await?;
    }

    // An agent's `git add` makes a gitlink of any repository, whose files no clone could then get.
    let mut nested = Vec::from_iter(entries.gitlinks.into_iter().map(|(path, _)| path));
    nested.retain(|path| has_git(&root.join(path)) && ours.iter().all(|it| it.path != *path));
    if !nested.is_empty() {
        let list = ["config", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$"];
        let declared = git.text(root, &list).await.unwrap_or_default();
        nested.retain(|path| {
            !declared.lines().any(|line| line.ends_with(&format!(".path {}", path.display())))
        });
        index.remove(&nested).await?;
    }

    let is_excluded =
        |path: &Path| excluded.iter().any(|excluded| root.join(path).starts_with(excluded));
    let (unwanted, wanted): (Vec<_>, Vec<_>) = (index.changed_files().await?.into_iter())
        .partition(|change| change.is_byproduct || (change.is_new && is_excluded(&change.path)));
    index.stage(&wanted, &unwanted).await
}

async fn commit_staged(
    PrivateGit { git, root, .. }: &PrivateGit,
    message: &str,
) -> Result<(), Fault> {
    let differs = ["diff-index", "--cached", "--quiet", "--ignore-submodules=none", "HEAD", "--"];
    if git.run(root, &differs).await.is_err() {
        let commit = "commit -q --no-gpg-sign --allow-empty --cleanup=whitespace --file=-";
        let commit = git.identity(root).await.iter().copied().chain(commit.split(' '));
        git.feed(root, &Vec::from_iter(commit), message.as_bytes()).await?;
    }
    Ok(())
}
