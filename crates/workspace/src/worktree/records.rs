//! The small files by which a later pass finds a worktree and its branch.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::path::{Path, PathBuf};

use muleteer_core::Fault;

use crate::Base;
use crate::folder::write;
use crate::repository::Repository;

/// The branch of a worktree's folder. The binding outlives the worktree, so that work continues
/// from the last commit.
pub(crate) struct BranchBinding {
    pub(crate) branch: String,
    /// Prompts name the folder, so it must not move between passes.
    pub(crate) folder: PathBuf,
}

/// The branch that was created for a worktree, and its first commit.
pub(crate) struct CreatedBranch {
    pub(crate) commit: String,
    pub(crate) branch: String,
}

/// How a worktree stood when agents began to use it. The file exists until they hand it back.
pub(crate) struct AgentSession {
    pub(crate) base: Base,
    /// The only branch of the user's repository that the agents' work may move.
    pub(crate) branch: Option<String>,
}

impl BranchBinding {
    /// The binding's file for the folder `name`.
    pub(crate) fn file(repository: &Repository, name: &Path) -> PathBuf {
        repository.common_dir.join("muleteer-runs").join(name.file_name().unwrap_or_default())
    }

    pub(crate) fn load(repository: &Repository, folder: &Path) -> Option<Self> {
        let bytes = fs::read(Self::file(repository, folder)).ok()?;
        let (branch, folder) =
            bytes.strip_suffix(b"\n")?.split_at(bytes.iter().position(|&byte| byte == b' ')?);
        Some(Self {
            branch: str::from_utf8(branch).ok()?.to_owned(),
            folder: OsString::from_vec(folder[1..].to_vec()).into(),
        })
    }

    pub(crate) fn save(&self, repository: &Repository) -> Result<(), Fault> {
        let line = [self.branch.as_bytes(), b" ", self.folder.as_os_str().as_bytes(), b"\n"];
        write(&Self::file(repository, &self.folder), line.concat())
    }
}

impl CreatedBranch {
    /// The file's name in git's record of the worktree.
    pub(crate) const FILE: &str = "muleteer-origin";

    pub(crate) fn load(file: &Path) -> Option<Self> {
        let text = fs::read_to_string(file).ok()?;
        let (commit, branch) = text.strip_suffix('\n')?.split_once(' ')?;
        Some(Self { commit: commit.to_owned(), branch: branch.to_owned() })
    }

    pub(crate) fn save(&self, file: &Path) -> Result<(), Fault> {
        write(file, format!("{} {}\n", self.commit, self.branch))
    }
}

impl AgentSession {
    /// The file's name in git's record of the worktree.
    pub(crate) const FILE: &str = "muleteer-session";

    pub(crate) fn load(record: &Path) -> Option<Self> {
        let text = fs::read_to_string(record.join(Self::FILE)).ok()?;
        let mut lines = text.lines().map(str::to_owned);
        let base = Base { head: lines.next()?, commit: lines.next()? };
        Some(Self { base, branch: lines.next() })
    }

    pub(crate) fn save(&self, record: &Path) -> Result<(), Fault> {
        let lines = [&self.base.head, &self.base.commit].into_iter().chain(&self.branch);
        write(&record.join(Self::FILE), String::from_iter(lines.map(|line| format!("{line}\n"))))
    }
}
