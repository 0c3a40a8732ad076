//! A project's repository: its worktrees and branches, which only one process at a time may change.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use muleteer_core::Fault;
use muleteer_os::list_folder;
use tokio::sync::{Mutex, MutexGuard};

use crate::folder::git_link;
use crate::index::Index;
use crate::worktree::{PRIVATE, PrivateGit};
use crate::{Destination, Git, SecretFilter, cannot, has_git};

/// The repository of a project. The project may itself be a worktree with a private git folder.
#[derive(Clone)]
pub struct Repository {
    /// Git on the user's git folder, even if the project has a private one.
    pub(crate) git: Git,
    /// Git as it runs in the project, and so on the private git folder if there is one.
    pub(crate) project_git: Git,
    pub(crate) root: PathBuf,
    /// The project's git folder, on the user's side.
    pub(crate) git_dir: PathBuf,
    /// The git folder that all the user's worktrees share.
    pub(crate) common_dir: PathBuf,
    /// The project's git folder, if agents have it.
    private: Option<PrivateGit>,
    pub(crate) secrets: Option<SecretFilter>,
}

/// Held while worktrees are added or removed, since git fails on meeting one that is half made.
pub(crate) struct RepositoryLock<'a> {
    repository: &'a Repository,
    /// Holds the file lock, which excludes other processes.
    git: Git,
    _in_process: MutexGuard<'static, ()>,
}

impl Repository {
    pub async fn open(git: &Git, root: &Path) -> Result<Self, Fault> {
        let found = git.path(root, "--git-dir").await?;
        let (users, git_dir, private) = match PrivateGit::original(&found) {
            Some(git_dir) => {
                (git.pinned(&git_dir, root), git_dir, Some(PrivateGit::new(git, &found, root)))
            }
            None => (git.clone(), found, None),
        };
        let common_dir = users.path(root, "--git-common-dir").await?;
        let (project_git, root) = (git.clone(), root.to_owned());
        Ok(Self { git: users, project_git, root, git_dir, common_dir, private, secrets: None })
    }

    /// Why the project at `root` cannot have a worktree, if it cannot. Blocks.
    pub fn obstacle(git: &Git, root: &Path) -> Option<&'static str> {
        if has_git(root) {
            git.is_unborn(root).then_some("has no commit yet")
        } else {
            Some("is not a git repository")
        }
    }

    /// Has the untracked files that `secrets` withholds copied into worktrees, and never committed.
    #[must_use]
    pub fn with_secrets(self, secrets: SecretFilter) -> Self {
        Self { secrets: Some(secrets.for_copy(&self.root)), ..self }
    }

    pub(crate) fn is_secret(&self, path: &Path, is_new: bool) -> bool {
        self.secrets.as_ref().is_some_and(|it| it.withholds(path, Destination::Commit { is_new }))
    }

    /// The commit that the project has checked out.
    pub(crate) async fn head(&self) -> Result<String, Fault> {
        self.project_git.text(&self.root, &["rev-parse", "--verify", "HEAD^{commit}"]).await
    }

    /// The files in which the project differs from its `HEAD`, as far as git can tell.
    pub async fn changed_files(&self) -> Vec<PathBuf> {
        let changed = Index { git: &self.project_git, root: &self.root }.changed_files().await;
        changed.into_iter().flatten().filter(|it| !it.is_byproduct).map(|it| it.path).collect()
    }

    /// The commit that `branch` is at, if there is such a branch.
    pub async fn tip(&self, branch: &str) -> Option<String> {
        self.git.commit(&self.root, &format!("refs/heads/{branch}")).await
    }

    /// Whether `commit` is in the history of `descendant`. False whenever git cannot tell.
    pub(crate) async fn contains(&self, descendant: &str, commit: &str) -> bool {
        self.git.contains(&self.root, descendant, commit).await
    }

    /// Whether `commit` is in the history of any reference.
    pub(crate) async fn reaches(&self, commit: &str) -> bool {
        self.is_under("refs", commit).await
    }

    /// Whether `commit` is in the history of a reference under `prefix`.
    pub(crate) async fn is_under(&self, prefix: &str, commit: &str) -> bool {
        let beyond = ["rev-list", "-1", commit, "--not", &format!("--glob={prefix}/*"), "--"];
        self.git.run(&self.root, &beyond).await.is_ok_and(|found| found.is_empty())
    }

    /// Points one of Muleteer's references at `commit`, or deletes it.
    pub(crate) async fn set_ref(&self, name: &str, commit: Option<&str>) -> Result<(), Fault> {
        // Only the process that holds a run writes its references, so any lock is from a killed
        // git.
        let _ = fs::remove_file(self.common_dir.join(format!("{name}.lock")));
        let update = commit.map_or(["update-ref", "-d", name], |it| ["update-ref", name, it]);
        self.git.run(&self.root, &update).await.map(drop)
    }

    /// Keeps `commit` of this submodule for good, since a commit of the outer repository refers to
    /// it.
    pub(crate) async fn pin_commit(&self, commit: &str) -> Result<(), Fault> {
        self.set_ref(&format!("refs/muleteer/commits/{commit}"), Some(commit)).await
    }

    pub(crate) async fn has_refs(&self, prefix: &str) -> Result<bool, Fault> {
        Ok(!self.git.run(&self.root, &["for-each-ref", prefix]).await?.is_empty())
    }

    pub(crate) async fn delete_refs(&self, prefix: &str) -> Result<(), Fault> {
        let list = ["for-each-ref", "--format=delete %(refname)", prefix];
        let mut orders = self.git.run(&self.root, &list).await?;
        if !orders.is_empty() {
            orders.push(b'\n');
            self.git.feed(&self.root, &["update-ref", "--stdin"], &orders).await?;
        }
        Ok(())
    }

    /// Copies in the objects that agents made in the project, so that a worktree can start from
    /// them.
    pub(crate) async fn receive_objects(&self) -> Result<(), Fault> {
        let Some(private) = &self.private else { return Ok(()) };
        private.send_objects(self).await
    }

    /// Git's record of the worktree at `folder`, if that is one of this repository's.
    ///
    /// The record and the folder must name each other, so a `.git` that leads to the user's
    /// checkout never counts.
    pub(crate) fn record_of(&self, folder: &Path) -> Option<PathBuf> {
        let (link, records) = (git_link(folder)?, self.common_dir.join("worktrees"));
        let is_private = link.ends_with(PRIVATE) && link.parent() != Some(&records);
        let record = if is_private { link.parent()? } else { &link };
        (record.parent() == Some(&records) && !folder.is_symlink() && is_record_of(record, folder))
            .then(|| record.to_owned())
    }

    /// The records that name `folder`, even if the folder is damaged or gone.
    pub(crate) fn records_for(&self, folder: &Path) -> Vec<PathBuf> {
        let records = list_folder(&self.common_dir.join("worktrees")).into_iter();
        records.filter(|record| is_record_of(record, folder)).collect()
    }

    pub(crate) async fn lock(&self) -> Result<RepositoryLock<'_>, Fault> {
        // Steps queue here, so that only one of them polls the file.
        static QUEUE: Mutex<()> = Mutex::const_new(());
        let turn = QUEUE.lock().await;
        let path = self.common_dir.join("muleteer.lock");
        let file = File::options().read(true).append(true).create(true).open(&path);
        let file = file.map_err(cannot("create", &path))?;
        loop {
            match file.try_lock() {
                Ok(()) => {
                    return Ok(RepositoryLock {
                        repository: self,
                        git: self.git.holding(file),
                        _in_process: turn,
                    });
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(5)).await,
                Err(TryLockError::Error(error)) => return Err(cannot("lock", &path)(error)),
            }
        }
    }
}

impl RepositoryLock<'_> {
    /// The name nearest to `wanted` that a new branch can have.
    pub(crate) async fn free_branch(&self, wanted: &str) -> Result<String, Fault> {
        let (git, root) = (&self.git, &self.repository.root);
        let branches =
            git.text(root, &["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"]).await?;
        Ok(free_name(wanted, &branches))
    }

    /// Makes a worktree with no files yet. `options` are those of `git worktree add`.
    pub(crate) async fn add(
        &self,
        folder: &Path,
        options: &[&str],
        start: &str,
    ) -> Result<(), Fault> {
        // The user may have deleted an earlier worktree here, without telling git.
        self.forget(folder)?;
        let mut arguments =
            ["worktree", "add", "--quiet", "--no-checkout"].map(OsStr::new).to_vec();
        arguments
            .extend(options.iter().map(OsStr::new).chain([folder.as_os_str(), start.as_ref()]));
        self.git.run(&self.repository.root, &arguments).await?;
        // Under `extensions.worktreeConfig`, these shared settings would misdirect git in the
        // worktree.
        let git = &self.repository.project_git;
        let shared = ["config", "--get-regexp", r"^core\.(worktree|bare)$", "!^false$"];
        if let Some(record) = git_link(folder)
            && git.run(folder, &shared).await.is_ok()
        {
            let file = record.join("config.worktree");
            for (key, value) in [("core.bare", "false".as_ref()), ("core.worktree", folder)] {
                let [config, option, key] = ["config", "--file", key].map(OsStr::new);
                git.run(folder, &[config, option, file.as_os_str(), key, value.as_ref()]).await?;
            }
        }
        Ok(())
    }

    /// Creates a branch at `commit`, and returns its name: the free one nearest to `wanted`.
    pub(crate) async fn create_branch(&self, wanted: &str, commit: &str) -> Result<String, Fault> {
        if self.repository.tip(wanted).await.as_deref() == Some(commit) {
            return Ok(wanted.to_owned());
        }
        let branch = self.free_branch(wanted).await?;
        self.move_branch(&branch, commit, "").await?;
        Ok(branch)
    }

    /// Points `branch` at `commit`, if it is at `old`. An empty `old` stands for no such branch.
    pub(crate) async fn move_branch(
        &self,
        branch: &str,
        commit: &str,
        old: &str,
    ) -> Result<(), Fault> {
        self.update_ref(&format!("refs/heads/{branch}"), commit, old).await
    }

    /// Points the reference `name` at `commit`, if it is at `old`. The project's private git folder
    /// follows.
    pub(crate) async fn update_ref(
        &self,
        name: &str,
        commit: &str,
        old: &str,
    ) -> Result<(), Fault> {
        let Repository { root, private, .. } = self.repository;
        self.git.run(root, &["update-ref", "-m", "muleteer", name, commit, old]).await?;
        match private {
            Some(private) => private.adopt_ref(name, commit).await,
            None => Ok(()),
        }
    }

    /// Removes git's record of the worktree at `folder`.
    ///
    /// `git worktree remove` refuses one that is half made, and `prune` would take the user's too.
    pub(crate) fn forget(&self, folder: &Path) -> Result<(), Fault> {
        for record in self.repository.records_for(folder) {
            fs::remove_dir_all(&record).map_err(cannot("remove", &record))?;
        }
        Ok(())
    }

    /// Removes the lock that a killed git may have left on one of Muleteer's branches.
    pub(crate) fn clear_branch_lock(&self, branch: &str) {
        let _ =
            fs::remove_file(self.repository.common_dir.join(format!("refs/heads/{branch}.lock")));
    }

    /// Deletes `branch` if it still points at `commit` and no worktree is on it.
    pub(crate) async fn drop_branch(&self, branch: &str, commit: &str) {
        if self.repository.tip(branch).await.as_deref() == Some(commit) {
            // If this fails, the branch holds no work and only costs the next branch a suffix.
            let _ = self.git.run(&self.repository.root, &["branch", "--quiet", "-D", branch]).await;
            if let Some(private) = &self.repository.private {
                private.forget_ref(&format!("refs/heads/{branch}"), commit).await;
            }
        }
    }
}

/// The prefix of the references that the run or step `id` keeps until `prune`.
pub(crate) fn pins(id: &str) -> String {
    format!("refs/muleteer/runs/{id}")
}

/// Whether git made `record` for the worktree at `folder`, however little is left of either.
fn is_record_of(record: &Path, folder: &Path) -> bool {
    let link = fs::read_to_string(record.join("gitdir")).unwrap_or_default();
    if link.is_empty() {
        // A kill left the record incomplete. Git names a record after its folder, plus a number if
        // need be.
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
