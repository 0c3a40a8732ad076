//! A step's git worktree.
//!
//! While one is being made or removed, a note beside its folder says so. After a crash, a folder
//! with that note holds no work and is cleared away. A folder without it is never deleted unchecked.

use std::fs;
use std::path::Path;

use muleteer_core::{Fault, FaultKind, Place, Worktree};

use crate::folder::{is_occupied, note, remove_tree, with_real_parent};
use crate::repository::Repository;
use crate::{Git, cannot, has_git, relocate, replace};

/// The file, in git's record of a worktree, that holds its [`Origin`].
const ORIGIN_FILE: &str = "muleteer-origin";

/// A step's worktree. Dropping it leaves it on disk, for the next attempt.
pub struct Checkout {
    repository: Repository,
    place: Place,
    origin: Origin,
}

/// How a worktree began.
struct Origin {
    commit: String,
    branch: String,
}

impl Checkout {
    /// Takes up the worktree that an earlier attempt left at `folder`, or makes one from `HEAD`.
    ///
    /// If `branch` is taken or not a valid name, the new branch gets the nearest name that is free.
    pub async fn open(
        git: &Git,
        place: &Place,
        folder: &Path,
        branch: &str,
    ) -> Result<Self, Fault> {
        let repository = Repository::open(git, &place.root).await?;
        let commit = repository.head().await?;
        let folder = with_real_parent(folder).map_err(cannot("create", folder))?;
        if note(&folder).exists() {
            discard(&repository, &folder).await?;
        }
        let origin = if is_occupied(&folder) {
            take_up(&repository, &folder).await?
        } else {
            create(&repository, &folder, branch, commit).await?
        };
        Ok(Self { repository, place: relocate(place, &folder)?, origin })
    }

    /// Where the step works: the same subfolder as in the project.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// Removes it and its branch if git sees no change and no new commit. Otherwise it is kept.
    pub async fn close(self) -> Result<Option<Worktree>, Fault> {
        if !self.is_untouched().await {
            return Ok(Some(self.keep().await));
        }
        self.origin.save(&note(&self.place.root))?;
        discard(&self.repository, &self.place.root).await?;
        Ok(None)
    }

    /// Keeps it whatever git sees, as for a step that wrote only ignored files.
    pub async fn keep(self) -> Worktree {
        let current = self.repository.git.branch(&self.place.root).await;
        let branch = current.ok().flatten().unwrap_or(self.origin.branch);
        Worktree { path: self.place.root, branch }
    }

    /// False whenever git cannot tell.
    async fn is_untouched(&self) -> bool {
        let (git, folder, Origin { commit, branch }) =
            (&self.repository.git, &self.place.root, &self.origin);
        let status =
            ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"];
        has_git(folder)
            && git.run(folder, &status).await.is_ok_and(|changes| changes.is_empty())
            && git.commit(folder, "HEAD").await.as_ref() == Some(commit)
            && self.repository.tip(branch).await.is_none_or(|tip| tip == *commit)
    }
}

impl Origin {
    fn load(path: &Path) -> Option<Self> {
        let text = fs::read_to_string(path).ok()?;
        let (commit, branch) = text.strip_suffix('\n')?.split_once(' ')?;
        Some(Self { commit: commit.to_owned(), branch: branch.to_owned() })
    }

    /// In one stroke, since an empty note would no longer name the branch to clear away.
    fn save(&self, path: &Path) -> Result<(), Fault> {
        replace(path, format!("{} {}\n", self.commit, self.branch).as_bytes())
            .map_err(cannot("write", path))
    }
}

async fn create(
    repository: &Repository,
    folder: &Path,
    wanted: &str,
    commit: String,
) -> Result<Origin, Fault> {
    let locked = repository.lock().await?;
    let origin = Origin { commit, branch: locked.free_branch(wanted).await? };
    let note = note(folder);
    origin.save(&note)?;
    locked.add(folder, &origin.branch, &origin.commit).await?;
    // Writing the files is the slow part, and needs no lock.
    drop(locked);
    repository.git.reset(folder).await?;
    origin.save(&repository.git.path(folder, "--git-dir").await?.join(ORIGIN_FILE))?;
    fs::remove_file(&note).map_err(cannot("remove", &note))?;
    Ok(origin)
}

async fn take_up(repository: &Repository, folder: &Path) -> Result<Origin, Fault> {
    let record = repository.record_of(folder).await;
    record.and_then(|record| Origin::load(&record.join(ORIGIN_FILE))).ok_or_else(|| {
        let message = format!("{} holds files, but is not this step's worktree", folder.display());
        Fault::new(FaultKind::Workspace, message)
            .hint("save what you need from it, delete it, and resume the run")
    })
}

/// Clears away a worktree that has a note, however much of it exists.
async fn discard(repository: &Repository, folder: &Path) -> Result<(), Fault> {
    remove_tree(folder).await?;
    let (locked, note) = (repository.lock().await?, note(folder));
    locked.forget(folder)?;
    if let Some(Origin { commit, branch }) = Origin::load(&note) {
        // A git that was killed while it wrote the branch leaves this behind.
        let _ = fs::remove_file(repository.common.join(format!("refs/heads/{branch}.lock")));
        locked.drop_branch(&branch, &commit).await;
    }
    fs::remove_file(&note).map_err(cannot("remove", &note))
}
