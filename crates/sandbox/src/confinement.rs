//! The paths and the network that one step's commands may use.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What one step's commands may touch. Paths are absolute, with links resolved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    /// The project, or the step's worktree.
    pub root: PathBuf,
    pub home: Option<PathBuf>,
    /// What may be written: usually the root, the temporary folders and `write:` grants.
    pub writable: Vec<PathBuf>,
    /// Commands may also write the caches of package managers, and a worktree's share of its repository.
    pub writes_tool_state: bool,
    /// Not writable even inside `writable`, unless a `writable` path lies further in. They need not exist.
    pub frozen: Vec<PathBuf>,
    /// Not readable: credentials, and Muleteer's own state. They need not exist.
    pub hidden: Vec<PathBuf>,
    /// Hide the untracked `.env` files under the root.
    pub hides_dotenv: bool,
    /// If present, only these and the system's own folders are readable.
    pub readable: Option<Vec<PathBuf>>,
    pub network: bool,
}

impl Confinement {
    /// The frozen path that keeps `file` from being written.
    pub fn frozen_path_for(&self, file: &Path) -> Option<&Path> {
        let around = self.frozen.iter().filter(|frozen| file.starts_with(frozen));
        let frozen = around.max_by_key(|frozen| frozen.as_os_str().len())?;
        let reopens = |open: &PathBuf| file.starts_with(open) && !frozen.starts_with(open);
        (!self.writable.iter().any(reopens)).then_some(frozen)
    }

    pub fn freezes(&self, file: &Path) -> bool {
        self.frozen_path_for(file).is_some()
    }

    /// Whether `file` is hidden, unless git tracks it.
    pub fn masks(&self, file: &Path) -> bool {
        let hides = |hidden: &PathBuf| hidden.starts_with(&self.root) && file.starts_with(hidden);
        (self.hides_dotenv && muleteer_core::is_dotenv(file)) || self.hidden.iter().any(hides)
    }
}
