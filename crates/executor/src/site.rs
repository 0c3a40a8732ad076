//! Where a contract's own code works: under the step's policy, and through the same tools.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use muleteer_contract::{Bases, CheckFailure, ContractIo, Reroot};
use muleteer_core::{AttemptEvent, Host};
use muleteer_gate::{Action, Gate};
use muleteer_tools::Toolbox;
use muleteer_workspace::snapshots::Tracker;

use crate::command::{self, CommandOutcome};

/// It has a toolbox of its own, because a check such as `cargo test` writes more than its step owns.
pub(crate) struct CheckContext {
    pub(crate) bases: Bases,
    /// From the project to the step's worktree, whose code a check must test.
    pub(crate) reroot: Reroot,
    pub(crate) gate: Gate,
    pub(crate) tools: Toolbox,
    pub(crate) tracker: Arc<Tracker>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) written: Mutex<HashSet<PathBuf>>,
}

impl CheckContext {
    /// Whether code wrote the file at `path`, and not the agent.
    pub(crate) fn wrote(&self, path: &Path) -> bool {
        self.written.lock().unwrap_or_else(PoisonError::into_inner).contains(path)
    }
}

#[async_trait]
impl ContractIo for CheckContext {
    fn bases(&self) -> &Bases {
        &self.bases
    }

    fn may_read(&self, path: &Path) -> Result<(), String> {
        self.gate.decide(&Action::Read(path)).map(drop).map_err(|denial| denial.reason)
    }

    async fn write(&self, path: &Path, content: &[u8]) -> Result<(), String> {
        let tool = "write".to_owned();
        if let Err(denial) =
            self.gate.decide(&Action::Write { path, text: &String::from_utf8_lossy(content) })
        {
            self.host
                .emit(AttemptEvent::Denied {
                    tool,
                    reason: denial.reason.clone(),
                    grant: denial.grant,
                })
                .await;
            return Err(denial.reason);
        }
        let subject = path.strip_prefix(&self.bases.cwd).unwrap_or(path).display().to_string();
        self.host
            .emit(AttemptEvent::ToolStarted { tool, subject: subject.clone(), mutates: true })
            .await;

        let failed = |error: io::Error| format!("cannot write {subject}: {error}");
        let real = muleteer_os::resolve(path).map_err(failed)?;
        let call = self.tracker.begin_writing(std::slice::from_ref(&real)).await;
        let call = call.map_err(|fault| fault.message)?;
        // All or nothing: half a seed would pass for work in progress, and never be copied again.
        muleteer_os::replace(&real, content).map_err(failed)?;
        self.tracker.end(call).await.map_err(|fault| fault.message)?;
        self.written.lock().unwrap_or_else(PoisonError::into_inner).insert(real);
        Ok(())
    }

    async fn run(&self, command: &str) -> Result<(), CheckFailure> {
        let command = self.reroot.command(command);
        let CommandOutcome { passed, exit_code, output } =
            command::run(&self.tools, &command, None).await;
        if passed { Ok(()) } else { Err(CheckFailure { why: output, exit_code }) }
    }
}
