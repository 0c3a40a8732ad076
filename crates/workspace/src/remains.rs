//! What a run has left in a repository, and whether the project has all of its work.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::Fault;

use crate::branch::BINDINGS;
use crate::folder::{is_occupied, note, remove_tree};
use crate::grove::keepsakes;
use crate::repository::Repository;
use crate::{Git, has_git};

/// Any other branch was named by an agent or adopted from pi-runner, and is the user's to delete.
const OWN_BRANCHES: &str = "muleteer/";

/// The worktrees and branches of one run. None need still exist.
#[derive(Clone, Debug, Default)]
pub struct Remains {
    /// The root of the run's project.
    pub root: PathBuf,
    /// The [`Sprout::id`](crate::Sprout::id) of the run.
    pub id: String,
    /// Its folder is that of a [`Grove`](crate::Grove), which goes once it holds no work.
    pub is_mission: bool,
    /// The folders of its worktrees.
    pub folders: BTreeSet<PathBuf>,
    /// Its branches.
    pub branches: BTreeSet<String>,
    /// The files that its steps wrote or had to leave, from a worktree's root. Git may ignore them.
    pub written: BTreeSet<PathBuf>,
}

impl Remains {
    /// Where there is work that the project's `HEAD` lacks, or may lack.
    pub async fn unmerged(&self, git: &Git) -> Result<Option<String>, Fault> {
        let repository = self.repository(git).await?;
        if self.is_mission && self.has_a_grove(git).await? {
            return Ok(Some(
                "its mission is unfinished; `muleteer mission cancel` ends it".to_owned(),
            ));
        }
        for folder in self.folders.iter().filter(|folder| folder.exists()) {
            let is_ours = match &repository {
                Some(repository) => repository.record_of(folder).await.is_some(),
                None => false,
            };
            if !is_ours || !folder.join(".git").is_file() {
                return Ok(Some(format!("{} is no longer a worktree of it", folder.display())));
            }
            if !note(folder).exists() && self.holds_work(git, folder).await? {
                return Ok(Some(format!("{} holds work that is not merged", folder.display())));
            }
        }
        let Some(repository) = repository else { return Ok(None) };
        for branch in &self.branches {
            if let Some(tip) = repository.tip(branch).await
                && !self.is_merged(git, &tip).await
            {
                return Ok(Some(format!("branch {branch} is not merged")));
            }
        }
        Ok(None)
    }

    /// Removes them all, unless there is work that is [`unmerged`](Self::unmerged), which it then gives.
    pub async fn clear(&self, git: &Git) -> Result<Option<String>, Fault> {
        if let Some(work) = self.unmerged(git).await? {
            return Ok(Some(work));
        }
        let Some(repository) = self.repository(git).await? else { return Ok(None) };
        for folder in &self.folders {
            remove_tree(folder).await?;
            repository.lock().await?.forget(folder)?;
            let _ = fs::remove_file(note(folder));
        }
        for branch in self.branches.iter().filter(|name| name.starts_with(OWN_BRANCHES)) {
            // Git refuses one that is gone, checked out or no longer merged, and is right to.
            let _ = git.run(&self.root, &["branch", "--quiet", "--delete", branch]).await;
        }
        let _ = fs::remove_file(repository.common.join(BINDINGS).join(&self.id));
        Ok(None)
    }

    /// Absent if there is nothing to ask git about, or no repository any more.
    async fn repository(&self, git: &Git) -> Result<Option<Repository>, Fault> {
        if (self.folders.is_empty() && self.branches.is_empty()) || !has_git(&self.root) {
            return Ok(None);
        }
        Repository::open(git, &self.root).await.map(Some)
    }

    async fn has_a_grove(&self, git: &Git) -> Result<bool, Fault> {
        let list = ["for-each-ref", &keepsakes(&self.id)];
        Ok(self.folders.iter().any(|folder| is_occupied(folder))
            || (has_git(&self.root) && !git.run(&self.root, &list).await?.is_empty()))
    }

    async fn holds_work(&self, git: &Git, folder: &Path) -> Result<bool, Fault> {
        let status = ["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"];
        let untracked = ["ls-files", "-z", "--others", "--exclude-standard"];
        let head = git.text(folder, &["rev-parse", "HEAD"]).await?;
        let is_borrowed = |path: &PathBuf| {
            folder.join(path).read_link().is_ok_and(|to| to == self.root.join(path))
        };
        if !git.run(folder, &status).await?.is_empty()
            || !git.paths(folder, &untracked).await?.iter().all(is_borrowed)
            || !self.is_merged(git, &head).await
        {
            return Ok(true);
        }
        let tracked = BTreeSet::from_iter(git.paths(folder, &["ls-files", "-z"]).await?);
        Ok(self.written.difference(&tracked).any(|path| {
            let [ours, theirs] = [folder, &self.root].map(|root| fs::read(root.join(path)).ok());
            ours.is_some() && ours != theirs
        }))
    }

    async fn is_merged(&self, git: &Git, commit: &str) -> bool {
        git.contains(&self.root, "HEAD", commit).await
    }
}
