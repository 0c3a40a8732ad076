//! The flags for where a run works and which status files it writes. Some exist for pi-runner.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser as _};
use muleteer_app::run::Operation;

use super::fleet::FleetFlags;
use crate::show::Output;

/// The flags of every command that starts steps.
#[derive(Debug, Args)]
pub(crate) struct OperationFlags {
    /// Keep a status file at PATH, in the format of pi-runner's run-status.json
    #[arg(long, value_name = "PATH", value_parser = PathBufValueParser::new().try_map(std::path::absolute))]
    status: Option<PathBuf>,
    /// Write each step's prompt and log to out/ID/_pi
    #[arg(long, hide = true)]
    debug: bool,
    /// Accepted for pi-runner's sake. The extension is not loaded
    #[arg(long, short, hide = true, value_name = "PATH")]
    extension: Vec<String>,
    #[command(flatten)]
    fleet: FleetFlags,
}

/// The flags that only a new run takes.
#[derive(Debug, Args)]
pub(crate) struct WorktreeFlags {
    /// Work on a new branch, in a git worktree that has your files. The project is not changed
    #[arg(long, conflicts_with = "simulate")]
    worktree: bool,
    /// Like --worktree, but keep the worktree even if the run succeeds
    #[arg(long, conflicts_with = "simulate")]
    keep_worktree: bool,
}

impl OperationFlags {
    pub(crate) fn apply(self, operation: &mut Operation, output: Output) {
        let Self { status, debug, extension, fleet } = self;
        for path in extension {
            output.note(&format!(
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
