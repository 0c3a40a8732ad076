//! The operating system's hold on commands.
//!
//! A step's first command starts two processes, both of them Muleteer's own program:
//!
//! ```text
//! Muleteer ── keeper ── [bubblewrap | sandbox-exec] ── server ── commands
//! ```
//!
//! The keeper stays outside the sandbox. It lays the sandbox out, and kills whatever is left once
//! the server or Muleteer has gone. The server restricts itself, and then starts the commands that
//! Muleteer asks for over a socket. Later commands pay for none of this.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod caches;
mod command;
#[cfg(target_os = "linux")]
mod covers;
mod git;
#[cfg(target_os = "linux")]
mod git_wrapper;
mod keeper;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod masks;
mod probe;
mod protocol;
mod seatbelt;
mod server;
mod supervisor;

use std::ffi::OsString;
use std::io::{self, Write as _};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

pub use self::keeper::is_inside_a_step;
use self::probe::Reached;
use self::protocol::Variables;
pub use self::supervisor::{Process, Supervisor};

/// Set in every agent's shell, so that a Muleteer started there can tell.
pub const INSIDE_A_STEP: &str = "MULETEER_STEP";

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

/// The sandbox that this machine can give. The default is none, and needs no helper.
#[derive(Debug, Default)]
pub struct Sandbox {
    setup: Option<Setup>,
    reached: OnceLock<Reached>,
}

#[derive(Debug)]
struct Setup {
    wanted: Level,
    helper: PathBuf,
    variables: Variables,
}

impl Sandbox {
    /// The best sandbox up to `wanted`. `helper` is Muleteer's own program. Probes only when first used.
    pub fn new(wanted: Level, helper: PathBuf, environment: &[(OsString, OsString)]) -> Self {
        let running = std::env::current_exe().is_ok_and(|running| running == helper);
        let helper = if running { keeper::own_program().unwrap_or(helper) } else { helper };
        let setup = Setup { wanted, helper, variables: Variables(environment.to_vec()) };
        Self { setup: Some(setup), reached: OnceLock::new() }
    }

    /// The level really reached.
    pub fn level(&self) -> Level {
        self.reached().means.level()
    }

    /// Why that is less than was wanted, if it is, and how to mend it.
    pub fn shortfall(&self) -> Option<String> {
        self.reached().shortfall.clone()
    }

    fn reached(&self) -> &Reached {
        self.reached.get_or_init(|| self.setup.as_ref().map(probe::best).unwrap_or_default())
    }
}

/// Acts as the sandbox's helper, if that is what this process was started as.
pub fn helper() -> Option<ExitCode> {
    let done = match std::env::args_os().nth(1)?.to_str()? {
        keeper::ROLE => keeper::main(),
        server::ROLE => server::main(),
        #[cfg(target_os = "linux")]
        covers::ROLE => covers::trial(),
        #[cfg(target_os = "linux")]
        git_wrapper::ROLE => git_wrapper::main(),
        _ => return None,
    };
    Some(done.unwrap_or_else(|error| {
        // Muleteer reads this, and passes it on as the reason.
        let _ = writeln!(io::stderr(), "{error}");
        ExitCode::FAILURE
    }))
}
