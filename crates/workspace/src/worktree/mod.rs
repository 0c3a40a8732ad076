//! A worktree for a step, a run or a mission's task.
//!
//! At rest it is an ordinary linked worktree. While agents have it, its `.git` leads to a
//! [private git folder](private) instead, and [`Worktree::hand_back`] brings their work to the user.
//!
//! While one is being made or removed, a note beside its folder says so. After a crash, a folder
//! with that note holds no work and is cleared away. A folder without it is never deleted unchecked.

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

pub(crate) use self::files::exclude_in;
pub use self::handover::Handover;
pub(crate) use self::private::{PrivateGit, link_tools};
pub(crate) use self::records::Binding;
use self::records::{Origin, Session};
pub(crate) use self::unsaved::is_same;
use crate::folder::{
    is_occupied, note, remove_tree, set_git_link, with_real_parent, write, write_paths,
};
use crate::repository::{Repository, pins};
use crate::{Base, Git, cannot, relocate};

/// The private git folder's name in git's record of the worktree. The sandbox knows it.
pub(crate) const PRIVATE: &str = "muleteer";
/// In that record, the list of the tools' folders in the user's repository, which the sandbox lets agents write.
const TOOLS: &str = "muleteer-tools";

/// A worktree. Dropping it leaves it on disk, for the next attempt or pass.
pub struct Worktree {
    repository: Repository,
    place: Place,
    /// Git's record of it, in the user's repository.
    record: PathBuf,
    private: PrivateGit,
    /// What the user should know about how it began.
    pub notices: Vec<String>,
}

/// What a new worktree holds.
#[derive(Clone, Copy, Debug)]
pub enum Start<'a> {
    /// The project's `HEAD`.
    Head,
    /// The project's files as the user sees them. Its branch still begins at `HEAD`.
    Files,
    /// A commit that the project's repository has.
    Commit(&'a str),
}

/// How a worktree that has no branch yet gets one.
#[derive(Clone, Copy, Debug)]
pub struct BranchSpec<'a> {
    /// The branch's name, or the nearest that is free.
    pub name: &'a str,
    /// If a branch has that very name, go on from it.
    pub adopt: bool,
}

impl Worktree {
    /// Readies the worktree at `folder` for agents: as it was left, from its branch, or else new.
    ///
    /// With a `branch`, the folder's name must be that of no other worktree of the repository.
    pub async fn open(
        repository: &Repository,
        project: &Place,
        folder: &Path,
        start: Start<'_>,
        branch: Option<BranchSpec<'_>>,
    ) -> Result<Self, Fault> {
        let binding = branch.and_then(|_| Binding::load(repository, folder));
        let folder = binding.as_ref().map_or(folder, |binding| &binding.folder);
        let folder = with_real_parent(folder).map_err(cannot("create", folder))?;
        repository.receive_objects()?;
        let mut tree = if note(&folder).exists() || !is_occupied(&folder) {
            Self::clear(repository, &folder).await?;
            Self::create(repository, &folder, start, branch).await?
        } else {
            let tree = Self::find(repository, &folder).ok_or_else(|| not_ours(&folder))?;
            tree.let_agents_in(branch.is_some()).await?;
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

    /// The same, or what git still has of it if its files are gone.
    pub(crate) fn find_remains(repository: &Repository, folder: &Path) -> Option<Self> {
        if is_occupied(folder) {
            return Self::find(repository, folder);
        }
        repository.records_for(folder).pop().map(|record| Self::at(repository, folder, record))
    }

    fn at(repository: &Repository, folder: &Path, record: PathBuf) -> Self {
        Self {
            repository: repository.clone(),
            place: Place { root: folder.to_owned(), cwd: folder.to_owned() },
            private: PrivateGit::new(&repository.plain, &record.join(PRIVATE), folder),
            record,
            notices: Vec::new(),
        }
    }

    /// Where work is done: the same subfolder as in the project.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The branch that its work goes to, if it has one.
    pub fn branch(&self) -> Option<String> {
        let bound = Binding::load(&self.repository, &self.place.root);
        let bound = bound.filter(|binding| binding.folder == self.place.root);
        bound.map(|binding| binding.branch).or_else(|| Some(self.origin()?.branch))
    }

    /// Whether the user has protected it with `git worktree lock`.
    pub fn is_locked(&self) -> bool {
        self.record.join("locked").exists()
    }

    /// Whether its branch is the one that was made for it, and has not moved.
    pub async fn is_unused(&self) -> bool {
        let Some(Origin { commit, branch }) = self.origin() else { return false };
        self.repository.tip(&branch).await == Some(commit) && self.branch() == Some(branch)
    }

    /// Removes it, with whatever in it is [unsaved](Self::unsaved). Its branch stays.
    pub async fn remove(self) -> Result<(), Fault> {
        self.remove_with(None).await
    }

    /// The same, and the branch that was made for it goes too if that has not moved.
    pub async fn remove_with_unused_branch(self) -> Result<(), Fault> {
        let origin = self.origin();
        self.remove_with(origin).await
    }

    async fn remove_with(self, origin: Option<Origin>) -> Result<(), Fault> {
        let (folder, note) = (&self.place.root, note(&self.place.root));
        if self.is_locked() {
            return Err(locked(folder));
        }
        self.save_submodules().await?;
        origin.map_or_else(|| write(&note, ""), |origin| origin.save(&note))?;
        Self::clear(&self.repository, folder).await
    }

    /// Clears away what is left of a worktree that has a note, or whose folder is gone.
    pub(crate) async fn clear(repository: &Repository, folder: &Path) -> Result<(), Fault> {
        let note = note(folder);
        if !note.exists() {
            let records = repository.records_for(folder);
            if records.is_empty() {
                return Ok(());
            }
            for tree in records.into_iter().map(|record| Self::at(repository, folder, record)) {
                if tree.is_locked() {
                    return Err(locked(folder));
                }
                // Its commits outlive its files.
                tree.publish().await?;
            }
        }
        remove_tree(folder).await?;
        let locked = repository.lock().await?;
        locked.forget(folder)?;
        if let Some(Origin { commit, branch }) = Origin::load(&note) {
            locked.clear_branch_lock(&branch);
            locked.drop_branch(&branch, &commit).await;
            let is_bound = Binding::load(repository, folder).is_some_and(|it| it.branch == branch);
            if is_bound && repository.tip(&branch).await.is_none() {
                let _ = fs::remove_file(Binding::file(repository, folder));
            }
        }
        crate::folder::remove(&note).map_err(cannot("remove", &note))
    }

    async fn create(
        repository: &Repository,
        folder: &Path,
        start: Start<'_>,
        branch: Option<BranchSpec<'_>>,
    ) -> Result<Self, Fault> {
        let (note, mut notices) = (note(folder), Vec::new());
        let bound = branch.and_then(|_| Binding::load(repository, folder)).map(|it| it.branch);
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
            Binding { branch: branch.to_owned(), folder: folder.to_owned() }.save(repository)
        };
        let mut origin = None;
        write(&note, "")?;
        if let Some(name) = existing {
            bind(&name)?;
            locked.add(folder, &[], &name).await?;
        } else if let Some(spec) = branch {
            let branch = locked.free_branch(bound.as_deref().unwrap_or(spec.name)).await?;
            let Origin { commit, branch } = {
                let origin = origin.insert(Origin { commit, branch });
                origin.save(&note)?;
                &*origin
            };
            bind(branch)?;
            locked.add(folder, &["--no-track", "-b", branch], commit).await?;
        } else {
            locked.add(folder, &["--detach"], &commit).await?;
        }
        // Writing the files is the slow part, and needs no lock.
        drop(locked);

        let tree = Self::find(repository, folder).ok_or_else(|| not_ours(folder))?;
        origin.map_or(Ok(()), |origin| origin.save(&tree.record.join(Origin::FILE)))?;
        tree.let_agents_in(branch.is_some()).await?;
        tree.write_files().await?;
        fs::remove_file(&note).map_err(cannot("remove", &note))?;
        Ok(Self { notices, ..tree })
    }

    /// Makes it hold `commit` and no other work, on no branch. Dependencies stay.
    ///
    /// Any commit that agents made is first put under the references `pins`.
    pub(crate) async fn reset(&self, commit: &str, pins: &str) -> Result<(), Fault> {
        self.pin_commits(pins).await?;
        self.save_submodules().await?;
        let detach = ["update-ref", "--no-deref", "HEAD", commit];
        self.linked().run(&self.place.root, &detach).await?;
        self.private.clear_logs()?;
        handover::clear_operation(&self.private.folder)?;
        self.private.prepare(&self.repository, &self.record).await?;
        self.private.set_head(None, commit)?;
        Session { base: Base::at(commit), branch: None }.save(&self.record)?;
        self.clean().await?;
        self.write_files().await
    }

    /// Leads its `.git` to the private folder, which a crash may have left in use.
    async fn let_agents_in(&self, has_branch: bool) -> Result<(), Fault> {
        let (Self { repository, record, private, .. }, root) = (self, &self.place.root);
        private.unlock();
        if Session::load(record).is_none() {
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
            handover::copy_state(record, &private.folder)?;
            private.set_head(current.as_deref(), &head)?;
            if let Some(branch) = &branch {
                private.set_branch(branch, &base.commit)?;
            }
            if base.commit != base.head && private.folder.join("index").exists() {
                private.git.run(root, &["reset", "--quiet"]).await?;
            }
            Session { base, branch }.save(record)?;
        }
        set_git_link(root, &private.folder)
    }

    fn origin(&self) -> Option<Origin> {
        Origin::load(&self.record.join(Origin::FILE))
    }

    /// Git as it is for the worktree at rest.
    fn linked(&self) -> Git {
        self.repository.plain.pinned(&self.record, &self.place.root)
    }

    /// Git as agents have it, if they have the worktree.
    pub(crate) fn git(&self) -> Git {
        if self.record.join(Session::FILE).exists() {
            self.private.git.clone()
        } else {
            self.linked()
        }
    }
}

/// Under this name are the references that the worktree at `folder` keeps until `prune`.
fn pins_of(folder: &Path) -> String {
    pins(&folder.file_name().unwrap_or_default().to_string_lossy())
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
