//! A worktree for a step, a run or a mission's task.
//!
//! At rest it is an ordinary linked worktree. While agents use it, its `.git` leads to a [private
//! git folder](private) instead, and [`Worktree::hand_back`] brings their work to the user.
//!
//! While a worktree is being made or removed, an [`unfinished_marker`] lies beside its folder.
//! After a crash, a marked folder holds no work and is removed. An unmarked one is never removed
//! unchecked.

mod committing;
mod files;
mod handover;
mod private;
mod publish;
mod records;
mod submodules;
mod unsaved;

use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, FaultKind, Place};
use muleteer_os::{blocking, file_name};

pub(crate) use self::files::exclude_in;
pub use self::handover::Handover;
pub(crate) use self::private::{PrivateGit, link_tools};
pub(crate) use self::records::BranchBinding;
use self::records::{AgentSession, CreatedBranch};
pub(crate) use self::unsaved::is_same;
use crate::folder::{
    is_occupied, remove_tree, set_git_link, unfinished_marker, with_real_parent, write, write_paths,
};
use crate::repository::{Repository, pins};
use crate::{Base, Git, cannot, dependencies, relocate};

/// The private git folder's name in git's record of the worktree. The sandbox depends on this name.
pub(crate) const PRIVATE: &str = "muleteer";
/// The file in that record which lists tools' folders in the user's repository. The sandbox lets
/// agents write them.
const TOOLS: &str = "muleteer-tools";

/// Dropping a worktree leaves it on disk, for the next attempt or pass.
pub struct Worktree {
    repository: Repository,
    place: Place,
    /// Git's record of the worktree, in the user's repository.
    record: PathBuf,
    private: PrivateGit,
    /// What the user should know about how the worktree was made.
    pub notices: Vec<String>,
}

/// What a new worktree holds.
#[derive(Clone, Copy, Debug)]
pub enum Start<'a> {
    /// The project's `HEAD`.
    Head,
    /// The project's files as the user sees them. The worktree's branch still begins at `HEAD`.
    Files,
    /// A commit that the project's repository has.
    Commit(&'a str),
}

/// How a worktree that has no branch yet gets one.
#[derive(Clone, Copy, Debug)]
pub struct BranchSpec<'a> {
    /// The branch gets the free name nearest to this one.
    pub name: &'a str,
    /// If a branch has exactly that name, continue it.
    pub adopt: bool,
}

impl Worktree {
    /// Prepares the worktree at `folder` for agents: as it was left, or from its branch, or else
    /// new.
    ///
    /// With a `branch`, no other worktree of the repository may have the same folder name.
    pub async fn open(
        repository: &Repository,
        project: &Place,
        folder: &Path,
        start: Start<'_>,
        branch: Option<BranchSpec<'_>>,
    ) -> Result<Self, Fault> {
        let binding = branch.and_then(|_| BranchBinding::load(repository, folder));
        let folder = binding.as_ref().map_or(folder, |binding| &binding.folder);
        let folder = with_real_parent(folder).map_err(cannot("create", folder))?;
        repository.receive_objects().await?;
        let mut tree = if unfinished_marker(&folder).exists() || !is_occupied(&folder) {
            Self::clear(repository, &folder).await?;
            Self::create(repository, &folder, start, branch).await?
        } else {
            let tree = Self::find(repository, &folder).ok_or_else(|| not_ours(&folder))?;
            tree.use_private_git(branch.is_some()).await?;
            tree.copy_local_files().await?;
            tree
        };
        tree.place = relocate(project, &folder)?;
        Ok(tree)
    }

    /// The worktree at `folder`, as it is, if that is provably one of the repository's.
    pub(crate) fn find(repository: &Repository, folder: &Path) -> Option<Self> {
        repository.record_of(folder).map(|record| Self::at(repository, folder, record))
    }

    /// Like [`Self::find`], but also finds git's record of a worktree whose files are gone.
    pub(crate) fn find_even_if_deleted(repository: &Repository, folder: &Path) -> Option<Self> {
        if is_occupied(folder) {
            return Self::find(repository, folder);
        }
        repository.records_for(folder).pop().map(|record| Self::at(repository, folder, record))
    }

    fn at(repository: &Repository, folder: &Path, record: PathBuf) -> Self {
        Self {
            repository: repository.clone(),
            place: Place { root: folder.to_owned(), cwd: folder.to_owned() },
            private: PrivateGit::new(&repository.project_git, &record.join(PRIVATE), folder),
            record,
            notices: Vec::new(),
        }
    }

    /// The worktree's counterpart of the project's working directory.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The branch that gets the worktree's commits, if any.
    pub fn branch(&self) -> Option<String> {
        let bound = BranchBinding::load(&self.repository, &self.place.root);
        let bound = bound.filter(|binding| binding.folder == self.place.root);
        bound.map(|binding| binding.branch).or_else(|| Some(self.created_branch()?.branch))
    }

    /// Whether the user has run `git worktree lock`.
    pub fn is_locked(&self) -> bool {
        self.record.join("locked").exists()
    }

    /// Whether the worktree is on the branch that was created for it, and that has not moved.
    pub async fn is_unused(&self) -> bool {
        let Some(CreatedBranch { commit, branch }) = self.created_branch() else { return false };
        self.repository.tip(&branch).await == Some(commit) && self.branch() == Some(branch)
    }

    /// Removes the worktree, including [unsaved](Self::unsaved) work. The branch stays.
    pub async fn remove(self) -> Result<(), Fault> {
        self.remove_with(None).await
    }

    /// Like [`Self::remove`], and deletes the branch that was created for the worktree if that has
    /// not moved.
    pub async fn remove_with_unused_branch(self) -> Result<(), Fault> {
        let created = self.created_branch();
        self.remove_with(created).await
    }

    async fn remove_with(self, created: Option<CreatedBranch>) -> Result<(), Fault> {
        let (folder, marker) = (&self.place.root, unfinished_marker(&self.place.root));
        if self.is_locked() {
            return Err(locked(folder));
        }
        self.save_submodules().await?;
        created.map_or_else(|| write(&marker, ""), |created| created.save(&marker))?;
        Self::clear(&self.repository, folder).await
    }

    /// Removes what is left of a worktree that is marked unfinished, or whose folder is gone.
    pub(crate) async fn clear(repository: &Repository, folder: &Path) -> Result<(), Fault> {
        let marker = unfinished_marker(folder);
        if !marker.exists() {
            let records = repository.records_for(folder);
            if records.is_empty() {
                return Ok(());
            }
            for tree in records.into_iter().map(|record| Self::at(repository, folder, record)) {
                if tree.is_locked() {
                    return Err(locked(folder));
                }
                // The agents' commits must survive the loss of the folder.
                tree.publish().await?;
            }
        }
        remove_tree(folder).await?;
        let locked = repository.lock().await?;
        locked.forget(folder)?;
        if let Some(CreatedBranch { commit, branch }) = CreatedBranch::load(&marker) {
            locked.clear_branch_lock(&branch);
            locked.drop_branch(&branch, &commit).await;
            let is_bound =
                BranchBinding::load(repository, folder).is_some_and(|it| it.branch == branch);
            if is_bound && repository.tip(&branch).await.is_none() {
                let _ = fs::remove_file(BranchBinding::file(repository, folder));
            }
        }
        crate::folder::remove(&marker).map_err(cannot("remove", &marker))
    }

    async fn create(
        repository: &Repository,
        folder: &Path,
        start: Start<'_>,
        branch: Option<BranchSpec<'_>>,
    ) -> Result<Self, Fault> {
        let (marker, mut notices) = (unfinished_marker(folder), Vec::new());
        let bound =
            branch.and_then(|_| BranchBinding::load(repository, folder)).map(|it| it.branch);
        let adopted = branch.filter(|spec| spec.adopt).map(|spec| spec.name.to_owned());
        let mut existing = None;
        if let Some(name) = bound.clone().or(adopted) {
            existing = repository.tip(&name).await.map(|_| name);
        }
        let commit = match start {
            Start::Commit(commit) => commit.to_owned(),
            Start::Files if existing.is_none() => {
                let Base { head, commit } = repository.record_files(&mut notices).await?;
                repository
                    .set_ref(&uncommitted(folder), (commit != head).then_some(&commit))
                    .await?;
                head
            }
            Start::Files | Start::Head => repository.head().await?,
        };

        let locked = repository.lock().await?;
        let bind = |branch: &str| {
            BranchBinding { branch: branch.to_owned(), folder: folder.to_owned() }.save(repository)
        };
        let mut created = None;
        write(&marker, "")?;
        if let Some(name) = existing {
            bind(&name)?;
            locked.add(folder, &[], &name).await?;
        } else if let Some(spec) = branch {
            let branch = locked.free_branch(bound.as_deref().unwrap_or(spec.name)).await?;
            let CreatedBranch { commit, branch } = {
                let created = created.insert(CreatedBranch { commit, branch });
                created.save(&marker)?;
                &*created
            };
            bind(branch)?;
            locked.add(folder, &["--no-track", "-b", branch], commit).await?;
        } else {
            locked.add(folder, &["--detach"], &commit).await?;
        }
        // Writing the files is the slow part, and needs no lock.
        drop(locked);

        let tree = Self::find(repository, folder).ok_or_else(|| not_ours(folder))?;
        created.map_or(Ok(()), |created| created.save(&tree.record.join(CreatedBranch::FILE)))?;
        tree.use_private_git(branch.is_some()).await?;
        tree.write_files().await?;
        fs::remove_file(&marker).map_err(cannot("remove", &marker))?;
        Ok(Self { notices, ..tree })
    }

    /// Checks out `commit` on no branch, and discards all other work. Dependencies stay.
    ///
    /// Any commit that agents made first gets a reference under the prefix `pins`.
    pub(crate) async fn reset(&self, commit: &str, pins: &str) -> Result<(), Fault> {
        self.pin_commits(pins).await?;
        self.save_submodules().await?;
        let detach = ["update-ref", "--no-deref", "HEAD", commit];
        self.linked().run(&self.place.root, &detach).await?;
        self.private.clear_logs()?;
        handover::clear_operation(&self.private.folder)?;
        self.private.prepare(&self.repository, &self.record).await?;
        self.private.set_head(None, commit)?;
        AgentSession { base: Base::at(commit), branch: None }.save(&self.record)?;
        self.clean().await?;
        self.write_files().await
    }

    /// Points the worktree's `.git` at the private git folder. After a crash, the earlier session
    /// continues.
    async fn use_private_git(&self, has_branch: bool) -> Result<(), Fault> {
        let (Self { repository, record, private, .. }, root) = (self, &self.place.root);
        private.unlock().await;
        if AgentSession::load(record).is_none() {
            let (linked, branch) = (self.linked(), self.branch().filter(|_| has_branch));
            let current = linked.branch(root).await?;
            let head = linked.text(root, &["rev-parse", "--verify", "HEAD"]).await?;
            let tip = match &branch {
                Some(name) if current != branch => repository.tip(name).await,
                _ => None,
            };
            let mut base = Base::at(tip.as_ref().unwrap_or(&head));
            if branch.is_some()
                && let Some(work) =
                    repository.git.commit(&repository.root, &uncommitted(root)).await
            {
                base = repository.with_uncommitted(&base.head, &work).await?;
                if base.commit != base.head {
                    repository.set_ref(&uncommitted(root), Some(&base.commit)).await?;
                }
            }

            write_paths(&record.join(TOOLS), &link_tools(repository, record)?)?;
            private.prepare(repository, record).await?;
            handover::copy_state(record, &private.folder).await?;
            private.set_head(current.as_deref(), &head)?;
            if let Some(branch) = &branch {
                private.set_branch(branch, &base.commit)?;
            }
            if base.commit != base.head && private.folder.join("index").exists() {
                private.git.run(root, &["reset", "--quiet"]).await?;
            }
            AgentSession { base, branch }.save(record)?;
        }
        set_git_link(root, &private.folder)
    }

    async fn installed(&self) -> Vec<PathBuf> {
        let root = self.place.root.clone();
        blocking(move || dependencies::installed(&root)).await
    }

    fn created_branch(&self) -> Option<CreatedBranch> {
        CreatedBranch::load(&self.record.join(CreatedBranch::FILE))
    }

    /// Git on the worktree's record in the user's repository.
    fn linked(&self) -> Git {
        self.repository.project_git.pinned(&self.record, &self.place.root)
    }

    /// Git on the private git folder while agents use the worktree, and otherwise on its record.
    pub(crate) fn git(&self) -> Git {
        if self.record.join(AgentSession::FILE).exists() {
            self.private.git.clone()
        } else {
            self.linked()
        }
    }
}

/// The prefix of the references that the worktree at `folder` keeps until `prune`.
fn pins_of(folder: &Path) -> String {
    pins(&file_name(folder))
}

/// The reference to the user's uncommitted work that the worktree at `folder` started from.
fn uncommitted(folder: &Path) -> String {
    format!("{}/uncommitted", pins_of(folder))
}

fn not_ours(folder: &Path) -> Fault {
    let message = format!("{} holds files, but is not a worktree of the project", folder.display());
    Fault::new(FaultKind::Workspace, message)
        .hint("move that folder somewhere else, and resume the run")
}

fn locked(folder: &Path) -> Fault {
    Fault::new(FaultKind::Workspace, format!("the worktree {} is locked", folder.display()))
        .hint("`git worktree unlock` lets Muleteer remove it")
}
