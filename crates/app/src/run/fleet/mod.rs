//! Steps on a fleet of workers. Temporal is behind the `fleet` feature, and the flags are not.

#[cfg(not(feature = "fleet"))]
mod absent;
#[cfg(feature = "fleet")]
mod link;
#[cfg(feature = "fleet")]
mod worker;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_contract::{Attempt, Executor};
use muleteer_core::{AttemptEvent, CompactionReason, Fault, FaultKind, Grant, Host, Outcome};
use muleteer_journal::RunEntry;
use muleteer_os::blocking;
use serde::{Deserialize, Serialize};

#[cfg(not(feature = "fleet"))]
pub(super) use self::absent::FleetLink;
#[cfg(not(feature = "fleet"))]
pub use self::absent::serve;
#[cfg(feature = "fleet")]
pub(super) use self::link::FleetLink;
#[cfg(feature = "fleet")]
pub use self::worker::serve;
use super::Launch;
use crate::App;
use crate::view::runs;

/// The task queue, unless one is named.
pub const QUEUE: &str = "muleteer";
/// The address that takes a resumed run off its fleet.
const OFF: &str = "off";

/// The `--fleet` flags. Part of a stored launch: only add defaulted fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FleetFlags {
    /// The Temporal server.
    pub address: Option<String>,
    pub remote: Option<String>,
    pub queue: Option<String>,
    /// Seconds to go without a server or a worker, before the run pauses.
    pub wait: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct WorkerConfig {
    /// The Temporal server.
    pub address: String,
    /// This machine's URL for the git remote, if it differs from the coordinator's.
    pub remote: Option<String>,
    pub queue: String,
    /// Steps at once.
    pub slots: usize,
    /// The policy that caps what a step may do.
    pub policy: Option<String>,
    /// The grants that a step may have.
    pub grants: Vec<Grant>,
}

impl FleetFlags {
    pub(super) fn is_on(&self) -> bool {
        self.server().is_some()
    }

    /// The server, if steps go to a fleet.
    fn server(&self) -> Option<&str> {
        self.address.as_deref().filter(|address| *address != OFF)
    }

    /// Replaces each flag that `newer` gives.
    pub(super) fn amended(self, newer: Self) -> Self {
        Self {
            address: newer.address.or(self.address),
            remote: newer.remote.or(self.remote),
            queue: newer.queue.or(self.queue),
            wait: newer.wait.or(self.wait),
        }
    }
}

/// Checks that the fleet of `launch` is there, and stores its remote in a form that holds anywhere.
pub(super) fn resolve_flags(app: &App, launch: &mut Launch) -> Result<(), Fault> {
    let flags = &mut launch.choices.operation.fleet;
    let usage = |message, hint| Err(Fault::new(FaultKind::Usage, message).hint(hint));
    match flags.server() {
        None if flags.address.is_none() && *flags != FleetFlags::default() => {
            usage("the fleet has no address", "name its Temporal server with `--fleet HOST:PORT`")
        }
        None => Ok(()),
        Some(_) if launch.simulate => usage(
            "a simulated run cannot use a fleet, whose workers call real models",
            "leave out `--simulate` or `--fleet`",
        ),
        Some(_) => FleetLink::check(app, flags),
    }
}

/// Where a run on a fleet keeps what its next pass needs.
pub(crate) fn folder(app: &App, run: &RunEntry) -> PathBuf {
    app.folders.data.join("fleet").join(runs::file_name(run))
}

/// The folder with a file for each step that is on a worker, named by the step's key.
fn stubs(app: &App, run: &RunEntry) -> PathBuf {
    folder(app, run).join("stubs")
}

/// Wraps `local` if an earlier pass of `run` left steps on a fleet.
pub(super) fn restart_stranded_steps(
    app: &App,
    run: &RunEntry,
    local: Arc<dyn Executor>,
) -> Arc<dyn Executor> {
    let stubs = stubs(app, run);
    if stubs.exists() { Arc::new(RestartStranded { local, stubs }) } else { local }
}

/// Starts a step over if its conversation speaks of files that are still on a worker.
struct RestartStranded {
    local: Arc<dyn Executor>,
    stubs: PathBuf,
}

#[async_trait]
impl Executor for RestartStranded {
    async fn attempt(&self, mut attempt: Attempt, host: Arc<dyn Host>) -> Outcome {
        let stub = self.stubs.join(attempt.key.as_str());
        let path = stub.clone();
        if blocking(move || path.exists()).await {
            if !attempt.state.history.is_empty() {
                let notice = format!("step {} starts over: its work is on the fleet", attempt.step);
                host.emit(AttemptEvent::Notice(notice)).await;
                host.emit(AttemptEvent::compacted(CompactionReason::Restart, Vec::new())).await;
                attempt.state = Default::default();
            }
            let stubs = self.stubs.clone();
            blocking(move || remove_stub(&stub, &stubs)).await;
        }
        self.local.attempt(attempt, host).await
    }
}

/// The run's fleet folder goes with its last stub.
fn remove_stub(stub: &Path, stubs: &Path) {
    let _ = fs::remove_file(stub);
    if let (Ok(()), Some(folder)) = (fs::remove_dir(stubs), stubs.parent()) {
        let _ = fs::remove_dir_all(folder);
    }
}
