//! Starts a step's commands, and owns what they leave behind.

use std::ffi::{OsStr, OsString};
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muleteer_gate::Gate;
use muleteer_sandbox::{Level, Process, Sandbox, Supervisor};
use muleteer_workspace::REPOSITORY_VARIABLES;
use tempfile::TempDir;
use tokio::task::{JoinHandle, spawn_blocking};

use super::capture::Log;

/// Nobody is there to page, edit or answer a prompt.
const UNATTENDED: [(&str, &str); 12] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// It costs nothing until the first command. Dropping it kills every process, without waiting.
pub(crate) struct Shell {
    environment: Arc<[(OsString, OsString)]>,
    sandbox: Arc<Sandbox>,
    supervisor: tokio::sync::Mutex<Option<Supervisor>>,
    logs: Mutex<Option<TempDir>>,
    /// Each command that still has a process holds a reference.
    running: Arc<()>,
}

impl Shell {
    pub(crate) fn new(environment: Arc<[(OsString, OsString)]>, sandbox: Arc<Sandbox>) -> Self {
        Self {
            environment,
            sandbox,
            supervisor: None.into(),
            logs: Mutex::default(),
            running: Arc::default(),
        }
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment
            .iter()
            .rfind(|(known, _)| known == name)
            .map(|(_, value)| value.as_os_str())
    }

    /// Whether `path` is one of its logs.
    pub(crate) fn logged(&self, path: &Path) -> bool {
        self.logs().as_ref().is_some_and(|logs| path.starts_with(logs))
    }

    /// Whether a command has left something running.
    pub(crate) fn is_busy(&self) -> bool {
        Arc::strong_count(&self.running) > 1
    }

    /// Is busy until `command` returns.
    pub(super) fn follow(
        &self,
        command: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<()> {
        let running = self.running.clone();
        tokio::spawn(async move {
            command.await;
            drop(running);
        })
    }

    /// Ends every process, and removes the logs.
    pub(crate) async fn close(&self) {
        if let Some(supervisor) = self.supervisor.lock().await.take() {
            supervisor.close().await;
        }
        self.logs().take();
    }

    pub(super) async fn spawn(&self, script: &str, cwd: &Path, gate: &Gate) -> io::Result<Process> {
        let mut slot = self.supervisor.lock().await;
        let supervisor = match slot.take().filter(|supervisor| !supervisor.is_lost()) {
            Some(supervisor) => supervisor,
            None => self
                .supervise(gate)
                .await
                .map_err(|error| io::Error::other(format!("the sandbox did not start: {error}")))?,
        };
        slot.insert(supervisor).spawn(script, cwd).await
    }

    async fn supervise(&self, gate: &Gate) -> io::Result<Supervisor> {
        let confinement = gate.confinement();
        let sandbox = Arc::clone(&self.sandbox);
        // Landlock may have to allow the temporary folder entry by entry, and would miss a later one.
        if confinement.is_some()
            && spawn_blocking(move || sandbox.level()).await? == Level::Landlock
        {
            let _ = self.log_folder(gate);
        }
        Supervisor::start(Arc::clone(&self.sandbox), confinement, self.variables()).await
    }

    /// Whether a sandbox holds the commands that it has started.
    pub(super) async fn is_confined(&self) -> bool {
        let supervisor = self.supervisor.lock().await;
        supervisor.as_ref().is_some_and(|supervisor| supervisor.level() > Level::None)
    }

    pub(super) fn log(&self, gate: &Gate) -> io::Result<Log> {
        let folder = self.log_folder(gate)?;
        let (file, path) =
            tempfile::Builder::new().prefix("").suffix(".log").tempfile_in(folder)?.keep()?;
        Ok(Log::new(file, path))
    }

    fn log_folder(&self, gate: &Gate) -> io::Result<PathBuf> {
        let mut logs = self.logs();
        let logs = match &mut *logs {
            Some(logs) => logs,
            none => {
                let temp = gate
                    .scope()
                    .temp
                    .iter()
                    .find(|temp| temp.is_dir())
                    .map_or("/tmp".as_ref(), Path::new);
                let private = Permissions::from_mode(0o700);
                none.insert(
                    tempfile::Builder::new()
                        .prefix("muleteer-")
                        .permissions(private)
                        .tempdir_in(temp)?,
                )
            }
        };
        Ok(logs.path().to_owned())
    }

    fn variables(&self) -> Vec<(OsString, OsString)> {
        let inherited = self.environment.iter().cloned();
        inherited
            .filter(|(name, _)| !REPOSITORY_VARIABLES.iter().any(|variable| name == variable))
            .chain(UNATTENDED.map(|(name, value)| (name.into(), value.into())))
            .collect()
    }

    fn logs(&self) -> MutexGuard<'_, Option<TempDir>> {
        self.logs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
