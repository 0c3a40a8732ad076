//! The flags about where a run works and what it writes for onlookers, pi-runner's among them.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser as _};
use muleteer_app::run::Operation;

use super::fleet::FleetFlags;

/// Those of every command that starts steps.
#[derive(Debug, Args)]
pub(crate) struct OperationFlags {
    /// Keep a status file there, in the shape of pi-runner's run-status.json
    #[arg(long, value_name = "PATH", value_parser = PathBufValueParser::new().try_map(std::path::absolute))]
    status: Option<PathBuf>,
    /// Write each step's prompt and log to out/ID/_pi
    #[arg(long, hide = true)]
    debug: bool,
    /// Only to say that it is not loaded
    #[arg(long, short, hide = true, value_name = "PATH")]
    extension: Vec<String>,
    #[command(flatten)]
    fleet: FleetFlags,
}

/// Those that only a run's start can give.
#[derive(Debug, Args)]
pub(crate) struct WorktreeFlags {
    /// Work on a new branch, in a git worktree with your files, and leave the project as it is
    #[arg(long, conflicts_with = "simulate")]
    worktree: bool,
    /// The same, and keep the worktree even if the run ends well
    #[arg(long, conflicts_with = "simulate")]
    keep_worktree: bool,
}

impl OperationFlags {
    /// `warn` hears of each flag that has no effect.
    pub(crate) fn apply(self, operation: &mut Operation, warn: impl Fn(&str)) {
        let Self { status, debug, extension, fleet } = self;
        for path in extension {
            warn(&format!(
                "the extension {path} is not loaded: Muleteer runs every tool itself, and takes providers from pi's models.json"
            ));
        }
        (operation.status, operation.debug, operation.fleet) = (status, debug, fleet.into());
    }
}

impl WorktreeFlags {
    pub(crate) fn apply(self, operation: &mut Operation) {
        operation.worktree = self.worktree || self.keep_worktree;
        operation.keep_worktree = self.keep_worktree;
    }
}
