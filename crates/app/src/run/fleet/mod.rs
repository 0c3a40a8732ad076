//! Steps on a fleet of workers. Temporal is behind the `fleet` feature, and the flags are not.

#[cfg(not(feature = "fleet"))]
mod absent;
#[cfg(feature = "fleet")]
mod link;
#[cfg(feature = "fleet")]
mod worker;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_contract::{Attempt, Executor};
use muleteer_core::{AttemptEvent, CompactionReason, Fault, FaultKind, Grant, Host, Outcome};
use muleteer_journal::RunEntry;
use serde::{Deserialize, Serialize};

#[cfg(not(feature = "fleet"))]
pub(crate) use self::absent::Link;
#[cfg(feature = "fleet")]
pub(crate) use self::link::Link;
use crate::view::runs;
use crate::{App, Launch};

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
    /// The git remote.
    pub remote: Option<String>,
    /// The task queue.
    pub queue: Option<String>,
    /// Seconds to go without a server or a worker, before the run pauses.
    pub wait: Option<u64>,
}

/// How a worker is to serve.
#[derive(Clone, Debug)]
pub struct WorkerConfig {
    /// The Temporal server.
    pub address: String,
    /// Its own way to the git remote.
    pub remote: Option<String>,
    /// The task queue.
    pub queue: String,
    /// Steps at once.
    pub slots: usize,
    /// The most that a step may do.
    pub policy: Option<String>,
    /// The grants that a step may have.
    pub grants: Vec<Grant>,
}

impl FleetFlags {
    /// The server, if steps go to a fleet.
    pub(crate) fn server(&self) -> Option<&str> {
        self.address.as_deref().filter(|address| *address != OFF)
    }

    /// These flags, with each that `newer` gives replaced.
    pub(crate) fn amended(self, newer: Self) -> Self {
        Self {
            address: newer.address.or(self.address),
            remote: newer.remote.or(self.remote),
            queue: newer.queue.or(self.queue),
            wait: newer.wait.or(self.wait),
        }
    }
}

impl App {
    /// Checks that the fleet of `launch` is there, and stores its remote in a form that holds anywhere.
    pub(crate) fn settle_fleet(&self, launch: &mut Launch) -> Result<(), Fault> {
        let flags = &mut launch.choices.operation.fleet;
        let usage = |message, hint| Err(Fault::new(FaultKind::Usage, message).hint(hint));
        match flags.server() {
            None if flags.address.is_none() && *flags != FleetFlags::default() => usage(
                "the fleet has no address",
                "name its Temporal server with `--fleet HOST:PORT`",
            ),
            None => Ok(()),
            Some(_) if launch.simulate => usage(
                "a simulated run cannot use a fleet, whose workers call real models",
                "leave out `--simulate` or `--fleet`",
            ),
            Some(_) => Link::check(self, flags),
        }
    }

    /// Where a run on a fleet keeps what its next pass needs.
    pub(crate) fn fleet_folder(&self, run: &RunEntry) -> PathBuf {
        self.folders.data.join("fleet").join(runs::file_name(run))
    }

    /// Has a file for each step that is on a worker, named by its key.
    fn stubs(&self, run: &RunEntry) -> PathBuf {
        self.fleet_folder(run).join("stubs")
    }

    /// `local`, for a run that may have left steps on a fleet.
    pub(crate) fn off_fleet(&self, run: &RunEntry, local: Arc<dyn Executor>) -> Arc<dyn Executor> {
        let stubs = self.stubs(run);
        if stubs.exists() { Arc::new(OffFleet { local, stubs }) } else { local }
    }
}

/// Starts a step over if its conversation speaks of files that are still on a worker.
struct OffFleet {
    local: Arc<dyn Executor>,
    stubs: PathBuf,
}

#[async_trait]
impl Executor for OffFleet {
    async fn attempt(&self, mut attempt: Attempt, host: Arc<dyn Host>) -> Outcome {
        let stub = self.stubs.join(attempt.key.as_str());
        if stub.exists() {
            if !attempt.state.history.is_empty() {
                let notice = format!("step {} starts over: its work is on the fleet", attempt.step);
                host.emit(AttemptEvent::Notice(notice)).await;
                host.emit(AttemptEvent::compacted(CompactionReason::Restart, Vec::new())).await;
                attempt.state = Default::default();
            }
            let _ = std::fs::remove_file(stub);
            if let (Ok(()), Some(folder)) = (std::fs::remove_dir(&self.stubs), self.stubs.parent())
            {
                let _ = std::fs::remove_dir_all(folder);
            }
        }
        self.local.attempt(attempt, host).await
    }
}
