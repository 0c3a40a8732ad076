//! One worktree of a mission.

use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, FaultKind, Place};
use muleteer_os::blocking;

use super::MissionRepo;
use crate::folder::{
    is_beyond_link, is_occupied, read_regular_file, retry_with_write_access, unfinished_marker,
    write,
};
use crate::git::with_paths;
use crate::{Start, Worktree, cannot};

pub struct MissionWorktree<'a> {
    mission: &'a MissionRepo,
    worktree: Worktree,
}

/// A task's work, applied to the tip of the branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Landing {
    /// A child of that tip.
    pub commit: String,
    /// The files that git could not merge. They are committed with their conflict markers.
    pub conflicts: Vec<String>,
}

impl MissionRepo {
    /// The worktree called `name`, holding `commit` and no other work.
    pub async fn worktree(&self, name: &str, commit: &str) -> Result<MissionWorktree<'_>, Fault> {
        let folder = self.folder.join(name);
        let _ = fs::remove_file(owner_file(&folder));
        if is_occupied(&folder) && !unfinished_marker(&folder).exists() {
            let reset = async {
                let tree = self.open_worktree(&folder, commit).await?;
                tree.worktree.reset(commit, &self.work_pins).await?;
                // The reset may have removed the working directory.
                crate::relocate(&self.project, &folder).map(|_| tree)
            };
            let fault = match reset.await {
                Ok(tree) => return Ok(tree),
                Err(fault) => fault,
            };
            self.remove_worktree(name).await?;
            if is_occupied(&folder) {
                return Err(fault);
            }
        }
        self.open_worktree(&folder, commit).await
    }

    /// Like [`Self::worktree`], but keeps the worktree as it is if `step` was the last to use it.
    pub async fn worktree_for_step(
        &self,
        step: &str,
        name: &str,
        commit: &str,
    ) -> Result<MissionWorktree<'_>, Fault> {
        let folder = self.folder.join(name);
        let owner_file = owner_file(&folder);
        if fs::read_to_string(&owner_file).is_ok_and(|owner| owner == step) && folder.exists() {
            // The worktree holds uncommitted work, so it must not be reset.
            return self.open_worktree(&folder, commit).await;
        }
        let tree = self.worktree(name, commit).await?;
        write(&owner_file, step)?;
        Ok(tree)
    }

    /// The worktree called `name` as a step left it, if a step was the last to use it.
    pub async fn worktree_as_left(&self, name: &str) -> Result<Option<MissionWorktree<'_>>, Fault> {
        let folder = self.folder.join(name);
        if !owner_file(&folder).exists()
            || !is_occupied(&folder)
            || unfinished_marker(&folder).exists()
        {
            return Ok(None);
        }
        self.open_worktree(&folder, "HEAD").await.map(Some)
    }

    /// Removes the worktree called `name`, if there is one and the user has not locked it.
    pub async fn remove_worktree(&self, name: &str) -> Result<(), Fault> {
        let folder = self.folder.join(name);
        let _ = fs::remove_file(owner_file(&folder));
        match Worktree::find(&self.repository, &folder)
            .filter(|_| !unfinished_marker(&folder).exists())
        {
            Some(worktree) if worktree.is_locked() => Ok(()),
            Some(worktree) => {
                worktree.pin_commits(&self.work_pins).await?;
                worktree.remove().await
            }
            None if self.folder.exists() => {
                write(&unfinished_marker(&folder), "")?;
                Worktree::clear(&self.repository, &folder).await
            }
            None => Ok(()),
        }
    }

    async fn open_worktree(
        &self,
        folder: &Path,
        commit: &str,
    ) -> Result<MissionWorktree<'_>, Fault> {
        let start = Start::Commit(commit);
        let worktree = Worktree::open(&self.repository, &self.project, folder, start, None).await?;
        Ok(MissionWorktree { mission: self, worktree })
    }
}

impl MissionWorktree<'_> {
    /// The worktree's counterpart of the project's working directory.
    pub fn place(&self) -> &Place {
        self.worktree.place()
    }

    /// Commits the worktree's files on `base`. Returns `base` or `previous` if that has the same
    /// files.
    pub async fn commit(&self, base: &str, previous: &str, message: &str) -> Result<String, Fault> {
        let MissionRepo { repository, work_pins, .. } = self.mission;
        let (git, root) = (&repository.git, &repository.root);
        let files = self.worktree.write_tree(message).await?;
        let mut commit = previous.to_owned();
        if git.tree_of(root, base).await? == files || git.tree_of(root, previous).await? != files {
            commit = git.commit_tree(root, &files, base, message).await?;
        }
        if commit != base {
            repository.set_ref(&format!("{work_pins}/{commit}"), Some(&commit)).await?;
        }
        Ok(commit)
    }

    /// Moves out what [`commit`](Self::commit) did not take, before checks clean the worktree.
    pub async fn set_aside_leftovers(&self) -> Result<(), Fault> {
        let (root, paths) = (self.place().root.clone(), self.worktree.unstaged().await?);
        let folder = self.mission.leftovers().join(root.file_name().unwrap_or_default());
        blocking(move || paths.iter().try_for_each(|path| move_out(&root, path, &folder))).await
    }

    /// Cherry-picks `work` onto `tip`, which must be checked out.
    pub async fn land(&self, work: &str, tip: &str, message: &str) -> Result<Landing, Fault> {
        let conflicts = self.combine(&["cherry-pick", "--no-commit", work]).await?;
        self.worktree.update_submodules().await?;
        Ok(Landing { commit: self.commit(tip, tip, message).await?, conflicts })
    }

    /// Puts `files` back as `commit` has them.
    pub async fn restore(&self, commit: &str, files: &[PathBuf]) -> Result<(), Fault> {
        let restore = ["--literal-pathspecs", "restore", "--source", commit, "--"];
        self.worktree.git().run(&self.place().root, &with_paths(&restore, files)).await.map(drop)
    }

    /// The `files` that still hold conflict markers.
    pub async fn unresolved(&self, files: &[String]) -> Vec<String> {
        let (root, files) = (self.place().root.clone(), files.to_vec());
        blocking(move || {
            files.into_iter().filter(|it| has_conflict_markers(&root.join(it))).collect()
        })
        .await
    }

    /// Merges `commit` into the worktree's `HEAD`, and returns the new `HEAD`.
    pub(super) async fn merge(&self, commit: &str, message: &str) -> Result<String, Fault> {
        let merge = ["merge", "-q", "--ff", "--no-gpg-sign", "-m", message, commit];
        let conflicts = self.combine(&merge).await?;
        if !conflicts.is_empty() {
            let message = format!(
                "the mission conflicts with commits made since it began, in {}",
                conflicts.join(", ")
            );
            return Err(Fault::new(FaultKind::Workspace, message)
                .hint("nothing was changed; merge its branch with `git merge`, and resolve them"));
        }
        self.worktree.git().text(&self.place().root, &["rev-parse", "HEAD"]).await
    }

    /// Runs a git command that merges, and returns the files that it left in conflict.
    async fn combine(&self, command: &[&str]) -> Result<Vec<String>, Fault> {
        let (git, folder) = (self.worktree.git(), &self.place().root);
        let command = [git.identity(folder).await, &["-c", "rerere.enabled=false"], command];
        let Err(fault) = git.run(folder, &command.concat()).await else { return Ok(Vec::new()) };
        let files = git.paths(folder, &["diff", "-z", "--name-only", "--diff-filter=U"]).await?;
        if files.is_empty() {
            return Err(fault);
        }
        Ok(files.iter().map(|file| file.to_string_lossy().into_owned()).collect())
    }
}

/// Moves `path` from the worktree at `root` to the same place under `folder`.
fn move_out(root: &Path, path: &Path, folder: &Path) -> Result<(), Fault> {
    let (from, mut to) = (root.join(path), folder.join(path));
    if from.symlink_metadata().is_err() || is_beyond_link(root, path) {
        return Ok(());
    }
    // A repair may leave a second version.
    while to.symlink_metadata().is_ok() && !crate::worktree::is_same(&from, &to) {
        to.as_mut_os_string().push("~");
    }
    (to.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| retry_with_write_access(root, || fs::rename(&from, &to)))
        .map_err(cannot("move", &from))
}

fn has_conflict_markers(path: &Path) -> bool {
    let text = read_regular_file(path).unwrap_or_default();
    let mut lines = text.split(|&byte| byte == b'\n');
    lines.any(|line| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> "))
}

/// The file that names the step whose unfinished work is in `folder`.
fn owner_file(folder: &Path) -> PathBuf {
    folder.with_added_extension("tenant")
}
