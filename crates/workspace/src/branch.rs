//! A whole run's branch, and the worktree in which the run works on it.
//!
//! The branch outlives the worktree and is never reset: each pass goes on from the last one's
//! commit. As for a step's worktree, a note beside the folder marks one that is half made.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, FaultKind, Place};

use crate::folder::{is_occupied, note, remove_tree, with_real_parent};
use crate::git::with_paths;
use crate::repository::Repository;
use crate::{Git, cannot, dependencies, has_git, relocate};

/// The folder, in the repository's `.git`, that holds the [`Binding`] of each run.
pub(crate) const BINDINGS: &str = "muleteer-runs";

/// A run's branch, checked out. Dropping it leaves the worktree on disk, for the next pass.
pub struct Branch {
    repository: Repository,
    name: String,
    place: Place,
    /// Linked dependency folders, relative to the root.
    links: Vec<PathBuf>,
}

/// How a run that has no branch yet gets one.
#[derive(Clone, Copy, Debug)]
pub struct Sprout<'a> {
    /// The same for every pass of the run, and for no other run. It must be fit for a file's name.
    pub id: &'a str,
    /// The folder that holds worktrees.
    pub parent: &'a Path,
    /// The branch's name, or the nearest that is free.
    pub name: &'a str,
    /// If a branch has that very name, go on from it.
    pub adopt: bool,
}

/// What a pass left on its branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handover {
    /// The branch that the worktree is on, unless an agent left it on none.
    pub branch: Option<String>,
    /// It has commits that the project's `HEAD` lacks.
    pub is_ahead: bool,
}

/// A run's branch and folder. Prompts name the folder, so it must not move between passes.
struct Binding {
    branch: String,
    folder: PathBuf,
}

impl Branch {
    /// Says why the project at `root` can have no such branch, as far as that shows without git.
    pub fn check(root: &Path) -> Result<(), Fault> {
        if has_git(root) { Ok(()) } else { Err(unfit(root, "is not a git repository")) }
    }

    /// Takes up the run's branch and worktree, and makes whichever is missing. A new branch starts at `HEAD`.
    pub async fn open(git: &Git, project: &Place, sprout: Sprout<'_>) -> Result<Self, Fault> {
        Self::check(&project.root)?;
        let repository = Repository::open(git, &project.root).await?;
        let head =
            repository.head().await.map_err(|_| unfit(&project.root, "has no commit yet"))?;

        let locked = repository.lock().await?;
        let file = repository.common.join(BINDINGS).join(sprout.id);
        let Binding { branch, folder } = match Binding::load(&file) {
            Some(binding) => binding,
            None => {
                let adopts = sprout.adopt && repository.tip(sprout.name).await.is_some();
                let branch = if adopts {
                    sprout.name.to_owned()
                } else {
                    locked.free_branch(sprout.name).await?
                };
                let folder = sprout.parent.join(sprout.id);
                let folder = with_real_parent(&folder).map_err(cannot("create", &folder))?;
                Binding { branch, folder }.save(&file)?
            }
        };

        let note = note(&folder);
        if note.exists() || !is_occupied(&folder) {
            with_real_parent(&folder)
                .and_then(|_| fs::write(&note, ""))
                .map_err(cannot("write", &note))?;
            remove_tree(&folder).await?;
            match repository.tip(&branch).await {
                Some(_) => locked.attach(&folder, &branch).await?,
                None => locked.add(&folder, &branch, &head).await?,
            }
            // Writing the files is the slow part, and needs no lock.
            drop(locked);
            git.reset(&folder).await?;
            fs::remove_file(&note).map_err(cannot("remove", &note))?;
        } else {
            drop(locked);
        }

        check_ownership(&repository, &folder).await?;
        let place = relocate(project, &folder)?;
        let links = dependencies::link(git, project, &folder).await?;
        Ok(Self { repository, name: branch, place, links })
    }

    /// The branch's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where the run works: the same subfolder as in the project.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The project's dependency folders that are linked into the worktree.
    pub fn borrowed(&self) -> impl Iterator<Item = PathBuf> {
        self.links.iter().map(|link| self.repository.root.join(link))
    }

    /// Whether the project has changes to tracked files, which no branch from `HEAD` has.
    pub async fn misses_changes(&self) -> bool {
        self.repository.has_changes().await
    }

    /// The files at or under `paths` that git ignores, in the worktree or the project at `root`.
    ///
    /// All paths are relative to the root.
    pub async fn ignored(&self, root: &Path, paths: &[PathBuf]) -> Result<Vec<PathBuf>, Fault> {
        let list = ["--literal-pathspecs", "ls-files", "-zoi", "--exclude-standard", "--"];
        let mut ignored = Vec::new();
        // A command line holds only so much.
        for paths in paths.chunks(200) {
            ignored.extend(self.repository.git.paths(root, &with_paths(&list, paths)).await?);
        }
        ignored.retain(|path| !self.links.contains(path));
        Ok(ignored)
    }

    /// Commits all that has changed, except the links.
    pub async fn commit(&self, message: &str) -> Result<Handover, Fault> {
        let (Repository { git, root, .. }, folder) = (&self.repository, &self.place.root);
        check_ownership(&self.repository, folder).await?;
        git.run(folder, &["add", "--all"]).await?;
        dependencies::unstage(git, folder, &self.links).await?;
        if git.run(folder, &["diff", "--cached", "--quiet"]).await.is_err() {
            let identity = git.identity(folder).await;
            // Signing may ask for a passphrase, and upkeep would outlive the run.
            let commit =
                ["-c", "maintenance.auto=false", "commit", "-q", "--no-gpg-sign", "-m", message];
            git.run(folder, &[identity, &commit].concat()).await?;
        }

        let branch = git.branch(folder).await?;
        let tip = git.text(folder, &["rev-parse", "HEAD"]).await?;
        let is_ahead = !git.contains(root, "HEAD", &tip).await;
        Ok(Handover { branch, is_ahead })
    }

    /// Removes the worktree, with whatever in it is not committed. The branch stays.
    pub async fn remove(self) -> Result<(), Fault> {
        let (folder, note) = (&self.place.root, note(&self.place.root));
        fs::write(&note, "").map_err(cannot("write", &note))?;
        remove_tree(folder).await?;
        self.repository.lock().await?.forget(folder)?;
        fs::remove_file(&note).map_err(cannot("remove", &note))
    }
}

impl Binding {
    fn load(file: &Path) -> Option<Self> {
        let bytes = fs::read(file).ok()?;
        let (branch, folder) =
            bytes.strip_suffix(b"\n")?.split_at(bytes.iter().position(|&byte| byte == b' ')?);
        Some(Self {
            branch: str::from_utf8(branch).ok()?.to_owned(),
            folder: OsString::from_vec(folder[1..].to_vec()).into(),
        })
    }

    fn save(self, file: &Path) -> Result<Self, Fault> {
        let line =
            [self.branch.as_bytes(), b" ", self.folder.as_os_str().as_bytes(), b"\n"].concat();
        with_real_parent(file)
            .and_then(|file| fs::write(file, line))
            .map_err(cannot("write", file))?;
        Ok(self)
    }
}

/// Git obeys the settings of whichever repository the folder's `.git` leads to.
async fn check_ownership(repository: &Repository, folder: &Path) -> Result<(), Fault> {
    repository.record_of(folder).await.map(drop).ok_or_else(|| {
        let message = format!("{} holds files, but is not this run's worktree", folder.display());
        Fault::new(FaultKind::Workspace, message)
            .hint("save what you need from it, delete it, and resume the run")
    })
}

fn unfit(root: &Path, problem: &str) -> Fault {
    let message = format!("the run asks for a worktree, but {} {problem}", root.display());
    Fault::new(FaultKind::Workspace, message)
        .hint("make it a repository with a commit, or run without `--worktree`")
}
