//! One worktree of a mission.

use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, FaultKind, Place};

use super::MissionRepo;
use crate::folder::{despite_permissions, is_beyond_link, is_occupied, note, write};
use crate::git::with_paths;
use crate::{Start, Worktree, cannot};

/// A worktree, ready for use.
pub struct MissionWorktree<'a> {
    mission: &'a MissionRepo,
    worktree: Worktree,
}

/// A task's work, laid on the tip of the branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Landing {
    /// The result, whose parent is that tip.
    pub commit: String,
    /// The files that git could not merge. They are committed as it left them.
    pub conflicts: Vec<String>,
}

impl MissionRepo {
    /// The worktree called `name`, holding `commit` and no other work.
    pub async fn worktree(&self, name: &str, commit: &str) -> Result<MissionWorktree<'_>, Fault> {
        let folder = self.folder.join(name);
        let _ = fs::remove_file(lease(&folder));
        if is_occupied(&folder) && !note(&folder).exists() {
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

    /// The same, unless `tenant` was the last to use it: then it is as the tenant left it.
    pub async fn worktree_for_step(
        &self,
        tenant: &str,
        name: &str,
        commit: &str,
    ) -> Result<MissionWorktree<'_>, Fault> {
        let folder = self.folder.join(name);
        let lease = lease(&folder);
        if fs::read_to_string(&lease).is_ok_and(|holder| holder == tenant) && folder.exists() {
            // It holds work that is in no commit, so it is never made again unasked.
            return self.open_worktree(&folder, commit).await;
        }
        let tree = self.worktree(name, commit).await?;
        write(&lease, tenant)?;
        Ok(tree)
    }

    /// The worktree called `name` as a step left it, if a step was the last to use it.
    pub async fn worktree_as_left(&self, name: &str) -> Result<Option<MissionWorktree<'_>>, Fault> {
        let folder = self.folder.join(name);
        if !lease(&folder).exists() || !is_occupied(&folder) || note(&folder).exists() {
            return Ok(None);
        }
        self.open_worktree(&folder, "HEAD").await.map(Some)
    }

    /// Removes the worktree called `name`, if there is one and the user has not locked it.
    pub async fn remove_worktree(&self, name: &str) -> Result<(), Fault> {
        let folder = self.folder.join(name);
        let _ = fs::remove_file(lease(&folder));
        match Worktree::find(&self.repository, &folder).filter(|_| !note(&folder).exists()) {
            Some(worktree) if worktree.is_locked() => Ok(()),
            Some(worktree) => {
                worktree.pin_commits(&self.work_pins).await?;
                worktree.remove().await
            }
            None if self.folder.exists() => {
                write(&note(&folder), "")?;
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
    /// Where work is done: the same subfolder as in the project.
    pub fn place(&self) -> &Place {
        self.worktree.place()
    }

    /// Its files as one commit on `base`; or `base` or `previous` itself, if that holds the same.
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
        let root = &self.place().root;
        let shelf = self.mission.leftovers().join(root.file_name().unwrap_or_default());
        for path in self.worktree.unstaged().await? {
            let (from, mut to) = (root.join(&path), shelf.join(&path));
            if from.symlink_metadata().is_err() || is_beyond_link(root, &path) {
                continue;
            }
            // A repair may leave a second version.
            while to.symlink_metadata().is_ok() && !crate::worktree::is_same(&from, &to) {
                to.as_mut_os_string().push("~");
            }
            (to.parent().map_or(Ok(()), fs::create_dir_all))
                .and_then(|()| despite_permissions(root, || fs::rename(&from, &to)))
                .map_err(cannot("move", &from))?;
        }
        Ok(())
    }

    /// Lays the one commit `work` on `tip`, which it must hold.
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

    /// Those of `files` that still hold a conflict's markers.
    pub fn unresolved(&self, files: &[String]) -> Vec<String> {
        let is_marked = |file: &&String| {
            let path = self.place().root.join(file);
            let is_plain = path.symlink_metadata().is_ok_and(|found| found.is_file());
            let text = is_plain.then(|| fs::read(path).ok()).flatten().unwrap_or_default();
            let mut lines = text.split(|&byte| byte == b'\n');
            lines.any(|line| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> "))
        };
        files.iter().filter(is_marked).cloned().collect()
    }

    /// Merges `commit` into what it holds, and gives the result.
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

    /// Runs a git command that merges, and gives the files that it left in conflict.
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

/// The file that names the step whose unfinished work is in `folder`.
fn lease(folder: &Path) -> PathBuf {
    folder.with_added_extension("tenant")
}
