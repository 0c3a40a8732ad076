//! One worktree of a mission.

use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, FaultKind, Place};

use super::Grove;
use crate::folder::remove_tree;
use crate::git::with_paths;
use crate::{cannot, dependencies, relocate};

/// What running a project's tests leaves behind, even where the project forgets to ignore it.
const LITTER: [&str; 2] =
    [":(exclude,glob)**/__pycache__/**", ":(exclude,glob)**/.pytest_cache/**"];
/// Cargo's folder outlives a reset if it is ignored: it is slow to fill, and Cargo sees what is stale.
const BUILD_FOLDER: &str = "target/";

/// A worktree, ready for use.
pub struct Tree<'a> {
    grove: &'a Grove,
    place: Place,
    /// Linked dependency folders, relative to the root.
    links: Vec<PathBuf>,
}

/// A task's work, laid on the tip of the branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Landing {
    /// The result, whose parent is that tip.
    pub commit: String,
    /// The files that git could not merge. They are committed as it left them.
    pub conflicts: Vec<String>,
}

impl Grove {
    /// The worktree called `name`, holding `commit` and nothing else.
    pub async fn tree(&self, name: &str, commit: &str) -> Result<Tree<'_>, Fault> {
        let folder = self.folder.join(name);
        let _ = fs::remove_file(lease(&folder));
        let is_sound = self.repository.record_of(&folder).await.is_some()
            && self.reset(&folder, commit).await.is_ok();
        if !is_sound {
            remove_tree(&folder).await?;
            fs::create_dir_all(&self.folder).map_err(cannot("create", &self.folder))?;
            self.repository.lock().await?.detach(&folder, commit).await?;
            self.reset(&folder, commit).await?;
        }
        self.furnish(&folder).await
    }

    /// The same, unless `tenant` was the last to use it: then it is as the tenant left it.
    pub async fn tree_of(&self, tenant: &str, name: &str, commit: &str) -> Result<Tree<'_>, Fault> {
        let folder = self.folder.join(name);
        let lease = lease(&folder);
        if fs::read_to_string(&lease).is_ok_and(|holder| holder == tenant) && folder.exists() {
            // It holds work that is in no commit, so it is never made again unasked.
            let record = self.repository.record_of(&folder).await.ok_or_else(|| {
                let message =
                    format!("{} is no longer a worktree of the project", folder.display());
                Fault::new(FaultKind::Workspace, message)
                    .hint("save what you need from it, delete it, and resume the mission")
            })?;
            // A git that was killed leaves this behind.
            let _ = fs::remove_file(record.join("index.lock"));
            return self.furnish(&folder).await;
        }
        let tree = self.tree(name, commit).await?;
        fs::write(&lease, tenant).map_err(cannot("write", &lease))?;
        Ok(tree)
    }

    /// Removes the worktree called `name`, if there is one.
    pub async fn fell(&self, name: &str) -> Result<(), Fault> {
        self.remove(&self.folder.join(name)).await
    }

    async fn remove(&self, folder: &Path) -> Result<(), Fault> {
        let _ = fs::remove_file(lease(folder));
        self.repository.lock().await?.forget(folder)?;
        remove_tree(folder).await
    }

    async fn reset(&self, folder: &Path, commit: &str) -> Result<(), Fault> {
        let git = &self.repository.git;
        // An agent may have checked out a branch, which a reset would move.
        git.run(folder, &["update-ref", "--no-deref", "HEAD", commit]).await?;
        git.reset(folder).await?;
        // Ignored files go too: no check may pass thanks to a file that the branch lacks.
        let keeps_build = folder.join("Cargo.toml").exists()
            && git.run(folder, &["check-ignore", "--quiet", BUILD_FOLDER]).await.is_ok();
        let spared = format!("--exclude=/{BUILD_FOLDER}");
        let clean: Vec<&str> =
            ["clean", "-qffdx"].into_iter().chain(keeps_build.then_some(&*spared)).collect();
        git.run(folder, &clean).await.map(drop)
    }

    async fn furnish(&self, folder: &Path) -> Result<Tree<'_>, Fault> {
        let place = relocate(&self.project, folder)?;
        let links = dependencies::link(&self.repository.git, &self.project, folder).await?;
        Ok(Tree { grove: self, place, links })
    }
}

impl Tree<'_> {
    /// Where work is done: the same subfolder as in the project.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The project's dependency folders that are linked into it.
    pub fn borrowed(&self) -> impl Iterator<Item = PathBuf> {
        self.links.iter().map(|link| self.grove.project.root.join(link))
    }

    /// Its files as one commit on `base`; or `base` or `previous` itself, if that holds the same.
    pub async fn commit(&self, base: &str, previous: &str, message: &str) -> Result<String, Fault> {
        let (git, folder) = (&self.grove.repository.git, &self.place.root);
        git.run(folder, &[&["add", "--all", "--", "."], &LITTER[..]].concat()).await?;
        dependencies::unstage(git, folder, &self.links).await?;
        let files = git.text(folder, &["write-tree"]).await?;
        let trees = [base, previous].map(|commit| format!("{commit}^{{tree}}"));
        let known = git.text(folder, &["rev-parse", &trees[0], &trees[1]]).await?;
        if let Some(same) = known.lines().position(|tree| tree == files) {
            return Ok([base, previous][same].to_owned());
        }
        let make = ["commit-tree", "--no-gpg-sign", "-p", base, &files];
        let make = [git.identity(folder).await, &make].concat();
        let commit = git.feed(folder, &make, message.as_bytes()).await?;
        let commit = String::from_utf8_lossy(&commit).into_owned();
        let keepsake = format!("{}/{commit}", self.grove.keepsakes);
        git.run(folder, &["update-ref", &keepsake, &commit]).await?;
        Ok(commit)
    }

    /// Lays the one commit `work` on `tip`, which it must hold.
    pub async fn land(&self, work: &str, tip: &str, message: &str) -> Result<Landing, Fault> {
        let conflicts = self.combine(&["cherry-pick", "--no-commit", work]).await?;
        Ok(Landing { commit: self.commit(tip, tip, message).await?, conflicts })
    }

    /// Puts `files` back as `commit` has them.
    pub async fn restore(&self, commit: &str, files: &[PathBuf]) -> Result<(), Fault> {
        let restore = ["--literal-pathspecs", "restore", "--source", commit, "--"];
        self.grove
            .repository
            .git
            .run(&self.place.root, &with_paths(&restore, files))
            .await
            .map(drop)
    }

    /// Those of `files` that still hold a conflict's markers.
    pub fn unresolved(&self, files: &[String]) -> Vec<String> {
        let is_marked = |file: &&String| {
            let path = self.place.root.join(file);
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
        self.grove.repository.git.text(&self.place.root, &["rev-parse", "HEAD"]).await
    }

    pub(super) async fn remove(self) -> Result<(), Fault> {
        self.grove.remove(&self.place.root).await
    }

    /// Runs a git command that merges, and gives the files that it left in conflict.
    async fn combine(&self, command: &[&str]) -> Result<Vec<String>, Fault> {
        let (git, folder) = (&self.grove.repository.git, &self.place.root);
        let quietly = ["-c", "rerere.enabled=false", "-c", "maintenance.auto=false"];
        let command = [git.identity(folder).await, &quietly, command].concat();
        let Err(fault) = git.run(folder, &command).await else { return Ok(Vec::new()) };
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
