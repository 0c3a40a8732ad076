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
mod confinement;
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
mod placeholders;
mod probe;
mod protocol;
mod seatbelt;
mod server;
mod supervisor;

use std::ffi::OsString;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

use muleteer_core::{Fault, FaultKind, Policy};
use serde::{Deserialize, Serialize};

pub use self::confinement::Confinement;
pub use self::keeper::is_inside_a_step;
pub use self::placeholders::Placeholders;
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

    /// Fails if `policy` requires more than this machine gives. It probes only if `policy` does.
    pub fn satisfies(&self, policy: &Policy) -> Result<(), Fault> {
        if !policy.require_sandbox {
            return Ok(());
        }
        let lack = if policy.sandboxed {
            (self.shortfall()).or_else(|| {
                (self.level() == Level::None).then(|| "the sandbox is turned off".to_owned())
            })
        } else {
            Some(format!("policy `{}` has no sandbox", policy.name))
        };
        lack.map_or(Ok(()), |lack| {
            Err(Fault::new(FaultKind::Settings, format!("`require_sandbox` is set, but {lack}"))
                .hint("provide the sandbox, ask for a lower level with `sandbox`, or remove `require_sandbox`"))
        })
    }

    fn reached(&self) -> &Reached {
        self.reached.get_or_init(|| self.setup.as_ref().map(probe::best).unwrap_or_default())
    }
}

/// Judges a git call that a script makes in the sandbox, from git's path, its arguments, the confinement
/// and the variables. The error is the reason for a refusal.
pub type GitReview =
    fn(&Path, Vec<String>, &Confinement, &[(OsString, OsString)]) -> Result<(), String>;

/// Acts as the sandbox's helper, if that is what this process was started as.
pub fn helper(review: GitReview) -> Option<ExitCode> {
    let done = match std::env::args_os().nth(1)?.to_str()? {
        keeper::ROLE => keeper::main(),
        server::ROLE => server::main(),
        #[cfg(target_os = "linux")]
        covers::ROLE => covers::trial(),
        #[cfg(target_os = "linux")]
        git_wrapper::ROLE => git_wrapper::main(review),
        _ => return None,
    };
    Some(done.unwrap_or_else(|error| {
        // Muleteer reads this, and passes it on as the reason.
        let _ = writeln!(io::stderr(), "{error}");
        ExitCode::FAILURE
    }))
}
