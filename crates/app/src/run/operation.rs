//! The choices about where a run works and what it writes for onlookers.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::run::fleet::FleetFlags;

/// Part of a stored launch: only add defaulted fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Operation {
    /// Work on a branch of the run's own.
    pub worktree: bool,
    /// Keep that branch's worktree even if the run ends well.
    pub keep_worktree: bool,
    /// Where to keep a status file. Absolute.
    pub status: Option<PathBuf>,
    /// Write each step's log beside its prompt, and the status more often.
    pub debug: bool,
    /// The provider of a model that is named without one.
    pub provider: Option<String>,
    /// The `pi-runner/.env` that the run takes settings from.
    pub env_file: Option<PathBuf>,
    /// The files that the stdout and stderr of its passes were sent to. Absolute.
    pub output: BTreeSet<PathBuf>,
    /// Where its steps go, if not to this machine.
    pub fleet: FleetFlags,
}

impl Operation {
    /// These choices, with each that `newer` makes replaced.
    pub(crate) fn amended(self, newer: Self) -> Self {
        Self {
            keep_worktree: self.keep_worktree || newer.keep_worktree,
            status: newer.status.or(self.status),
            output: newer.output,
            debug: self.debug || newer.debug,
            provider: newer.provider.or(self.provider),
            fleet: self.fleet.amended(newer.fleet),
            ..self
        }
    }
}
