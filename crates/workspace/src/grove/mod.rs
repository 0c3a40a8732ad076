//! A mission's branch, and the worktrees in which its tasks are done.
//!
//! Commits are the only state. A worktree is on no branch and can always be made again, so each
//! operation here may be repeated after a crash.

mod tree;

use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, FaultKind, Place};

pub use self::tree::{Landing, Tree};
use crate::folder::{remove_tree, with_real_parent};
use crate::repository::Repository;
use crate::{Git, cannot, has_git};

/// The worktree in which a merge into the project is tried first.
const TRIAL: &str = "apply";

/// One mission's part of a repository.
pub struct Grove {
    repository: Repository,
    project: Place,
    /// Holds its worktrees.
    folder: PathBuf,
    /// Under this name are the references that keep unmerged work from git's garbage collector.
    keepsakes: String,
}

impl Grove {
    /// Says why the project at `root` can have no mission.
    pub fn check(git: &Git, root: &Path) -> Result<(), Fault> {
        let (problem, remedy) = if !has_git(root) {
            ("is not a git repository", "run `git init` and make a first commit")
        } else if git.is_unborn(root) {
            ("has no commit yet", "make a first commit")
        } else {
            return Ok(());
        };
        let message = format!("a mission works on a git branch, and {} {problem}", root.display());
        Err(Fault::new(FaultKind::Usage, message)
            .hint(format!("{remedy}, or give the work to one agent with `muleteer task`")))
    }

    /// The grove called `id`, whose worktrees go in `parent`. `id` must be fit for a file's name.
    pub async fn open(git: &Git, project: &Place, parent: &Path, id: &str) -> Result<Self, Fault> {
        Self::check(git, &project.root)?;
        let folder = parent.join(id);
        Ok(Self {
            repository: Repository::open(git, &project.root).await?,
            project: project.clone(),
            folder: with_real_parent(&folder).map_err(cannot("create", &folder))?,
            keepsakes: keepsakes(id),
        })
    }

    /// The commit that the project has checked out.
    pub async fn head(&self) -> Result<String, Fault> {
        self.repository.head().await
    }

    /// Whether the project has changes to tracked files, which no branch from `HEAD` has.
    pub async fn misses_changes(&self) -> bool {
        self.repository.has_changes().await
    }

    /// The name nearest to `wanted` that a new branch can have.
    pub async fn free_branch(&self, wanted: &str) -> Result<String, Fault> {
        self.repository.lock().await?.free_branch(wanted).await
    }

    /// Brings `branch` forward to `commit`. It never drops a commit that somebody else put there.
    pub async fn advance(&self, branch: &str, commit: &str) -> Result<(), Fault> {
        let Repository { git, root, .. } = &self.repository;
        match self.repository.tip(branch).await {
            Some(tip) if tip == commit => Ok(()),
            Some(tip) if !self.contains(commit, &tip).await => {
                let message = format!("branch {branch} has commits that the mission did not make");
                Err(Fault::new(FaultKind::Workspace, message).hint(format!(
                    "keep them under another name with `git branch -m {branch} NAME`, and resume"
                )))
            }
            _ => {
                // Git reads every worktree, to refuse a branch that is checked out.
                let _locked = self.repository.lock().await?;
                let moved = git.run(root, &["branch", "--force", branch, commit]).await;
                moved.map(drop).map_err(|fault| {
                    fault.hint(format!("if {branch} is checked out, switch to another, and resume"))
                })
            }
        }
    }

    /// Whether `commit` is in the history of `descendant`.
    pub async fn contains(&self, descendant: &str, commit: &str) -> bool {
        let Repository { git, root, .. } = &self.repository;
        git.contains(root, descendant, commit).await
    }

    /// What changed between two commits: a table of files, and then the patch.
    pub async fn diff(&self, from: &str, to: &str) -> Result<String, Fault> {
        let Repository { git, root, .. } = &self.repository;
        let plain = ["diff", "--no-color", "--no-ext-diff", "--no-textconv"];
        let files = git.text(root, &[&plain[..], &["--stat=120", from, to]].concat()).await?;
        // The gate keeps these files from agents, so a diff must not show them.
        let shown = [from, to, "--", ":(exclude,glob)**/.env", ":(exclude,glob)**/.env.*"];
        let patch = git.text(root, &[&plain[..], &shown].concat()).await?;
        Ok(format!("{files}\n\n{patch}").trim_matches('\n').to_owned())
    }

    /// The files of the commit `from` that `to` has changed, moved or deleted.
    pub async fn altered(&self, from: &str, to: &str) -> Result<Vec<PathBuf>, Fault> {
        let Repository { git, root, .. } = &self.repository;
        let list =
            ["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=a", from, to];
        git.paths(root, &list).await
    }

    /// Merges `commit` into what the project has checked out. If it cannot, it changes nothing there.
    pub async fn apply(&self, commit: &str, message: &str) -> Result<(), Fault> {
        let head = self.head().await?;
        let merged = if self.contains(commit, &head).await {
            commit.to_owned()
        } else {
            let trial = self.tree(TRIAL, &head).await?;
            let merged = trial.merge(commit, message).await;
            trial.remove().await?;
            let _ = fs::remove_dir(&self.folder);
            merged?
        };
        let Repository { git, root, .. } = &self.repository;
        let careful = ["--ff-only", "--no-autostash", "--no-overwrite-ignore"];
        let merge = [&["-c", "maintenance.auto=false", "merge", "-q"], &careful[..], &[&merged]];
        git.run(root, &merge.concat()).await.map(drop).map_err(|fault| {
            fault.hint("nothing was changed; commit or stash your own changes, and apply it again")
        })
    }

    /// Removes every worktree. Work that was committed and not merged stays in the repository.
    pub async fn clear(&self) -> Result<(), Fault> {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if entry.path().is_dir() {
                self.repository.lock().await?.forget(&entry.path())?;
            }
        }
        remove_tree(&self.folder).await
    }

    /// Lets git collect the work that was not merged.
    pub async fn release(&self) -> Result<(), Fault> {
        let Repository { git, root, .. } = &self.repository;
        let list = ["for-each-ref", "--format=delete %(refname)", &self.keepsakes];
        let mut orders = git.run(root, &list).await?;
        if !orders.is_empty() {
            orders.push(b'\n');
            git.feed(root, &["update-ref", "--stdin"], &orders).await?;
        }
        Ok(())
    }
}

/// Where the references of the grove called `id` are.
pub(crate) fn keepsakes(id: &str) -> String {
    format!("refs/muleteer/{id}")
}
