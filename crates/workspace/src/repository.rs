//! A repository's list of worktrees and branches, which only one process at a time may change.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use muleteer_core::{Fault, FaultKind};
use tokio::sync::{Mutex, MutexGuard};

use crate::{Git, cannot, has_git};

pub(crate) struct Repository {
    pub(crate) git: Git,
    pub(crate) root: PathBuf,
    /// The `.git` folder that all its worktrees share.
    pub(crate) common: PathBuf,
}

/// The right to add and remove worktrees. Git itself fails on meeting one that is half made.
pub(crate) struct Locked<'a> {
    repository: &'a Repository,
    /// Holds the lock among processes.
    git: Git,
    _among_steps: MutexGuard<'static, ()>,
}

impl Repository {
    pub(crate) async fn open(git: &Git, root: &Path) -> Result<Self, Fault> {
        if !has_git(root) {
            let message = format!(
                "the step asks for a worktree, but {} is not a git repository",
                root.display()
            );
            let hint = "run `git init` and make a commit, or remove `isolation: 'worktree'`";
            return Err(Fault::new(FaultKind::Workspace, message).hint(hint));
        }
        Ok(Self {
            git: git.clone(),
            root: root.to_owned(),
            common: git.path(root, "--git-common-dir").await?,
        })
    }

    pub(crate) async fn head(&self) -> Result<String, Fault> {
        self.git.commit(&self.root, "HEAD").await.ok_or_else(|| {
            let message = format!(
                "the step asks for a worktree, but {} has no commit yet",
                self.root.display()
            );
            Fault::new(FaultKind::Workspace, message)
                .hint("make a first commit, or remove `isolation: 'worktree'`")
        })
    }

    /// Whether tracked files have changes that are not committed.
    pub(crate) async fn has_changes(&self) -> bool {
        let status = ["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"];
        self.git.run(&self.root, &status).await.is_ok_and(|changes| !changes.is_empty())
    }

    pub(crate) async fn tip(&self, branch: &str) -> Option<String> {
        self.git.commit(&self.root, &format!("refs/heads/{branch}")).await
    }

    /// Git's record of the worktree at `folder`, if that is one of this repository's.
    ///
    /// Each must name the other, so that a `.git` which leads to the user's checkout never counts.
    pub(crate) async fn record_of(&self, folder: &Path) -> Option<PathBuf> {
        let record = self.git.path(folder, "--git-dir").await.ok()?;
        let is_linked = record.parent() == Some(&self.common.join("worktrees"));
        (is_linked && !folder.is_symlink() && is_record_of(&record, folder)).then_some(record)
    }

    pub(crate) async fn lock(&self) -> Result<Locked<'_>, Fault> {
        // Steps queue here, so that only one of them polls the file.
        static QUEUE: Mutex<()> = Mutex::const_new(());
        let turn = QUEUE.lock().await;
        let path = self.common.join("muleteer.lock");
        let file = File::options().read(true).append(true).create(true).open(&path);
        let file = file.map_err(cannot("create", &path))?;
        loop {
            match file.try_lock() {
                Ok(()) => {
                    return Ok(Locked {
                        repository: self,
                        git: self.git.holding(file),
                        _among_steps: turn,
                    });
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(5)).await,
                Err(TryLockError::Error(error)) => return Err(cannot("lock", &path)(error)),
            }
        }
    }
}

impl Locked<'_> {
    /// The name nearest to `wanted` that a new branch can have.
    pub(crate) async fn free_branch(&self, wanted: &str) -> Result<String, Fault> {
        let (git, root) = (&self.git, &self.repository.root);
        let branches =
            git.text(root, &["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"]).await?;
        Ok(free_name(wanted, &branches))
    }

    /// Makes a worktree with no files yet, on a new branch.
    pub(crate) async fn add(&self, folder: &Path, branch: &str, commit: &str) -> Result<(), Fault> {
        self.add_with(folder, &["-b", branch], commit).await
    }

    /// Makes a worktree with no files yet, on a branch that exists.
    pub(crate) async fn attach(&self, folder: &Path, branch: &str) -> Result<(), Fault> {
        self.add_with(folder, &[], branch).await
    }

    /// Makes a worktree with no files yet, on no branch.
    pub(crate) async fn detach(&self, folder: &Path, commit: &str) -> Result<(), Fault> {
        self.add_with(folder, &["--detach"], commit).await
    }

    async fn add_with(&self, folder: &Path, options: &[&str], start: &str) -> Result<(), Fault> {
        // The user may have deleted an earlier worktree here, without telling git.
        self.forget(folder)?;
        let mut arguments =
            ["worktree", "add", "--quiet", "--no-checkout"].map(OsStr::new).to_vec();
        arguments
            .extend(options.iter().map(OsStr::new).chain([folder.as_os_str(), start.as_ref()]));
        self.git.run(&self.repository.root, &arguments).await?;
        // Under `extensions.worktreeConfig` a shared `core.worktree` would lead agents' git astray.
        if self.git.run(folder, &["config", "core.worktree"]).await.is_ok() {
            let file = self.git.path(folder, "--git-dir").await?.join("config.worktree");
            let [config, option, key] = ["config", "--file", "core.worktree"].map(OsStr::new);
            let set = [config, option, file.as_os_str(), key, folder.as_os_str()];
            self.git.run(folder, &set).await?;
        }
        Ok(())
    }

    /// Removes git's record of the worktree at `folder`.
    ///
    /// `git worktree remove` refuses one that is half made, and `prune` would take the user's too.
    pub(crate) fn forget(&self, folder: &Path) -> Result<(), Fault> {
        for record in
            fs::read_dir(self.repository.common.join("worktrees")).into_iter().flatten().flatten()
        {
            let record = record.path();
            if is_record_of(&record, folder) {
                fs::remove_dir_all(&record).map_err(cannot("remove", &record))?;
            }
        }
        Ok(())
    }

    /// Deletes `branch` if it still points at `commit` and no worktree is on it.
    pub(crate) async fn drop_branch(&self, branch: &str, commit: &str) {
        if self.repository.tip(branch).await.as_deref() == Some(commit) {
            // A branch that stays holds nothing, and only costs the next one a suffix.
            let _ = self.git.run(&self.repository.root, &["branch", "--quiet", "-D", branch]).await;
        }
    }
}

/// Whether git made `record` for the worktree at `folder`, however little is left of either.
fn is_record_of(record: &Path, folder: &Path) -> bool {
    let link = fs::read_to_string(record.join("gitdir")).unwrap_or_default();
    if link.is_empty() {
        // A kill cut its making or its removal short. Git names it after the folder, with a number if need be.
        let [record, folder] =
            [record, folder].map(|path| path.file_name().unwrap_or_default().as_encoded_bytes());
        return record.strip_prefix(folder).is_some_and(|rest| rest.iter().all(u8::is_ascii_digit));
    }
    // The link is relative under `worktree.useRelativePaths`.
    let link = record.join(link.trim_end_matches('\n'));
    let parent = link.ancestors().nth(2).and_then(|parent| parent.canonicalize().ok());
    parent.as_deref() == folder.parent()
        && link.parent().and_then(Path::file_name) == folder.file_name()
}

/// `wanted` as a valid name that clashes with none of `branches`, which has one a line.
fn free_name(wanted: &str, branches: &str) -> String {
    let plain = wanted.replace(|c: char| !c.is_alphanumeric() && !"/_.".contains(c), "-");
    let plain = plain.replace("..", "-").replace(".lock", "-lock");
    let parts: Vec<_> = plain
        .split('/')
        .map(|part| part.trim_matches(['.', '-']))
        .filter(|p| !p.is_empty())
        .collect();
    let mut stem = if parts.is_empty() { "step".to_owned() } else { parts.join("/") };

    // Branches are files, and perhaps on a disk that ignores case: `a` rules out `A` and `a/b`.
    let branches = branches.to_lowercase();
    if branches.lines().any(|branch| {
        Path::new(&stem.to_lowercase()).parent().is_some_and(|p| p.starts_with(branch))
    }) {
        stem = stem.replace('/', "-");
    }
    let taken = |name: &str| branches.lines().any(|branch| Path::new(branch).starts_with(name));
    let (mut name, mut suffix) = (stem.clone(), 1);
    while taken(&name.to_lowercase()) {
        suffix += 1;
        name = format!("{stem}-{suffix}");
    }
    name
}

#[cfg(test)]
mod tests {
    use super::free_name;

    #[test]
    fn finds_a_name_that_git_accepts() {
        for (wanted, branches, name) in [
            ("run/fix", "main\nrun/fixes", "run/fix"),
            ("run/fix", "run/Fix\nrun/fix-2", "run/fix-3"),
            ("run/fix", "run/fix/more", "run/fix-2"),
            ("run/fix", "run", "run-fix"),
            ("-my run//v1.2..x.lock", "", "my-run/v1.2-x-lock"),
            ("?", "", "step"),
        ] {
            assert_eq!(free_name(wanted, branches), name);
        }
    }
}
