//! What a run has left in a repository, and whether the project has all of its work.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::Fault;
use muleteer_os::{file_name, list_folder};

use crate::folder::{is_occupied, remove_tree, unfinished_marker};
use crate::listing::files_of;
use crate::mission::{leftovers, work_pins};
use crate::repository::{Repository, pins};
use crate::worktree::{BranchBinding, is_same};
use crate::{Git, Worktree, has_git, walk};

/// The prefixes of the branches that Muleteer may delete. An agent named any other, or it came from
/// pi-runner.
///
/// `muleteer-` is for a step of a `--worktree` run, whose own branch has taken `muleteer/RUN`.
const OWN_BRANCHES: [&str; 2] = ["muleteer/", "muleteer-"];

/// The worktrees and branches of one run. None need still exist.
#[derive(Clone, Debug, Default)]
pub struct RunLeftovers {
    pub root: PathBuf,
    /// The run's own worktree, or the folder of its mission's worktrees.
    pub home: PathBuf,
    pub is_mission: bool,
    pub folders: BTreeSet<PathBuf>,
    pub branches: BTreeSet<String>,
    /// The files that steps wrote or declared, relative to a worktree's root. Git may ignore them.
    pub written: BTreeSet<PathBuf>,
}

impl RunLeftovers {
    /// Describes work that the project's `HEAD` may lack, if there is any.
    pub async fn unmerged(&self, git: &Git) -> Result<Option<String>, Fault> {
        let repository = self.repository(git).await?;
        if self.is_mission && self.is_unfinished(repository.as_ref()).await? {
            return Ok(Some(
                "its mission is unfinished; `muleteer mission cancel` ends it".to_owned(),
            ));
        }
        if self.has_leftovers() {
            let folder = leftovers(&self.home);
            return Ok(Some(format!("{} holds files that its workers left", folder.display())));
        }
        for folder in
            self.folders.iter().filter(|it| !self.is_mission && !unfinished_marker(it).exists())
        {
            if let Some(problem) = self.obstacle(repository.as_ref(), folder).await? {
                return Ok(Some(format!("{} {problem}", folder.display())));
            }
        }
        let Some(repository) = repository else { return Ok(None) };
        for branch in self.branches(&repository) {
            if let Some(tip) = repository.tip(&branch).await
                && !self.is_merged(&repository, &branch, &tip).await
            {
                return Ok(Some(format!("branch {branch} is not merged")));
            }
        }
        Ok(None)
    }

    /// Removes the worktrees and branches. If there is [`unmerged`](Self::unmerged) work, returns
    /// that and removes nothing.
    pub async fn clear(&self, git: &Git) -> Result<Option<String>, Fault> {
        if let Some(work) = self.unmerged(git).await? {
            return Ok(Some(work));
        }
        remove_tree(&leftovers(&self.home)).await?;
        let Some(repository) = self.repository(git).await? else { return Ok(None) };
        for folder in self.folders.iter().chain([&self.home]) {
            match Worktree::find(&repository, folder)
                .filter(|_| !unfinished_marker(folder).exists())
            {
                Some(worktree) => worktree.remove().await?,
                None => Worktree::clear(&repository, folder).await?,
            }
            let _ = fs::remove_dir(folder);
        }
        let is_own = |name: &&String| OWN_BRANCHES.iter().any(|start| name.starts_with(start));
        for branch in self.branches(&repository).iter().filter(is_own) {
            if let Some(tip) = repository.tip(branch).await
                && self.is_merged(&repository, branch, &tip).await
            {
                repository.lock().await?.drop_branch(branch, &tip).await;
            }
        }
        for folder in self.folders.iter().chain([&self.home]) {
            let _ = fs::remove_file(BranchBinding::file(&repository, folder));
        }
        repository.delete_refs(&pins(&self.id())).await?;
        Ok(None)
    }

    /// A step's branch also counts if it was merged into the run's, which was later rewritten
    /// without the user's uncommitted work.
    async fn is_merged(&self, repository: &Repository, branch: &str, tip: &str) -> bool {
        let is_of_step =
            BranchBinding::load(repository, &self.home).is_some_and(|it| it.branch != branch);
        repository.contains("HEAD", tip).await
            || (is_of_step
                && repository.is_under(&format!("{}/merged", pins(&self.id())), tip).await)
    }

    fn id(&self) -> String {
        file_name(&self.home)
    }

    /// `None` if there is nothing to ask git about, or the repository is gone.
    async fn repository(&self, git: &Git) -> Result<Option<Repository>, Fault> {
        let has_none = self.folders.is_empty() && self.branches.is_empty() && !self.is_mission;
        if has_none || !has_git(&self.root) {
            return Ok(None);
        }
        Repository::open(git, &self.root).await.map(Some)
    }

    /// Includes the branches that a killed attempt never reported.
    fn branches(&self, repository: &Repository) -> BTreeSet<String> {
        let bound =
            self.folders.iter().filter_map(|folder| BranchBinding::load(repository, folder));
        bound.map(|binding| binding.branch).chain(self.branches.clone()).collect()
    }

    async fn is_unfinished(&self, repository: Option<&Repository>) -> Result<bool, Fault> {
        Ok(match repository {
            _ if list_folder(&self.home).iter().any(|folder| is_occupied(folder)) => true,
            Some(repository) => repository.has_refs(&work_pins(&self.id())).await?,
            None => false,
        })
    }

    /// Whether a mission's worker left a file that the project does not have.
    fn has_leftovers(&self) -> bool {
        list_folder(&leftovers(&self.home)).into_iter().any(|top| {
            files_of(walk(&top).standard_filters(false).filter_entry(|_| true)).any(|file| {
                !file.strip_prefix(&top).is_ok_and(|path| is_same(&file, &self.root.join(path)))
            })
        })
    }

    /// Why the worktree at `folder` must stay, if it must.
    async fn obstacle(
        &self,
        repository: Option<&Repository>,
        folder: &Path,
    ) -> Result<Option<&'static str>, Fault> {
        let Some(worktree) = repository.and_then(|it| Worktree::find_even_if_deleted(it, folder))
        else {
            return Ok(is_occupied(folder).then_some("is no longer a worktree of it"));
        };
        if worktree.is_locked() {
            return Ok(Some("is locked"));
        }
        let mut holds_work = worktree.has_unmerged_commits().await?;
        if !holds_work && is_occupied(folder) {
            worktree.add_outputs(self.written.iter().cloned())?;
            holds_work = !worktree.only_copies().await?.is_empty();
        }
        Ok(holds_work.then_some("holds work that is not merged"))
    }
}
