//! The operating system's hold on commands.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

/// How much the operating system enforces, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Nothing.
    None,
    /// Landlock alone.
    Landlock,
    /// Seatbelt, on macOS.
    Seatbelt,
    /// Landlock inside bubblewrap.
    Bubblewrap,
}

/// What one step's commands may touch. Paths are absolute, with links resolved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    /// The project, or the step's worktree.
    pub root: PathBuf,
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// What may be written: usually the root, the temporary folders and `write:` grants.
    pub writable: Vec<PathBuf>,
    /// Commands may also write the caches of package managers, and a worktree's share of its repository.
    pub develops: bool,
    /// Not writable even inside `writable`, unless a `writable` path lies further in. They need not exist.
    pub frozen: Vec<PathBuf>,
    /// Not readable: credentials, and Muleteer's own state. They need not exist.
    pub hidden: Vec<PathBuf>,
    /// Hide the untracked `.env` files under the root.
    pub hides_dotenv: bool,
    /// If present, only these and the system's own folders are readable.
    pub readable: Option<Vec<PathBuf>>,
    /// Whether commands may use the network.
    pub network: bool,
}

/// The sandbox that this machine can give.
#[derive(Debug, Default)]
pub struct Sandbox {}

impl Sandbox {
    /// The best sandbox up to `wanted`. `helper` is Muleteer's own program. Probes only when first used.
    pub fn new(_wanted: Level, _helper: PathBuf, _environment: &[(OsString, OsString)]) -> Self {
        Self {}
    }

    /// The level really reached.
    pub fn level(&self) -> Level {
        Level::None
    }

    /// Why that is less than was wanted, if it is, and how to mend it.
    pub fn shortfall(&self) -> Option<String> {
        None
    }
}

/// Acts as the sandbox's helper, if that is what this process was started as.
pub fn helper() -> Option<ExitCode> {
    None
}
