//! Starts a step's commands, and owns what they leave behind.

use std::ffi::{OsStr, OsString};
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muleteer_gate::Gate;
use muleteer_workspace::REPOSITORY_VARIABLES;
use tempfile::TempDir;
use tokio::process::Command;

use super::capture::Log;
use super::process::Process;
use super::reaper::Reaper;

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

/// It costs nothing until the first command.
pub(crate) struct Shell {
    environment: Arc<[(OsString, OsString)]>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    reaper: Option<Arc<Reaper>>,
    logs: Option<TempDir>,
}

impl Shell {
    pub(crate) fn new(
        environment: Arc<[(OsString, OsString)]>,
        _sandbox: Arc<muleteer_gate::sandbox::Sandbox>,
    ) -> Self {
        Self { environment, state: Mutex::default() }
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment
            .iter()
            .rfind(|(known, _)| known == name)
            .map(|(_, value)| value.as_os_str())
    }

    /// Whether `path` is one of its logs.
    pub(crate) fn logged(&self, path: &Path) -> bool {
        self.state().logs.as_ref().is_some_and(|logs| path.starts_with(logs))
    }

    /// Ends every process, and removes the logs.
    pub(crate) async fn close(&self) {
        let State { reaper, logs: _removed_last } = std::mem::take(&mut *self.state());
        if let Some(mut watcher) = reaper.and_then(|reaper| reaper.dismiss()) {
            // The sweep reads every process's memory, and can stick on one that hangs in the kernel.
            if tokio::time::timeout(std::time::Duration::from_secs(10), watcher.wait())
                .await
                .is_err()
            {
                let _ = watcher.kill().await;
            }
        }
    }

    pub(super) fn spawn(&self, script: &str, cwd: &Path) -> io::Result<Process> {
        let reaper = Arc::clone(
            self.state().reaper.get_or_insert_with(|| Reaper::new(self.variable("PATH"))),
        );
        reaper.watch()?;
        // One pipe for both streams keeps their lines in order.
        let (output, input) = io::pipe()?;
        let spawn = |program: &str, options: &[&str]| {
            let mut command = Command::new(program);
            command.args(options).arg(script).current_dir(cwd);
            command
                .env_clear()
                .envs(self.environment.iter().cloned())
                .envs(UNATTENDED)
                .env(reaper.marker(), "1");
            for name in REPOSITORY_VARIABLES {
                command.env_remove(name);
            }
            in_own_session(&mut command)
                .stdin(Stdio::null())
                .stdout(input.try_clone()?)
                .stderr(input.try_clone()?)
                .spawn()
        };
        // Under ssh, bash would read `.bashrc`, where keys are often exported.
        let child = match spawn("bash", &["--norc", "-c", "--"]) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => spawn("/bin/sh", &["-c"]),
            spawned => spawned,
        };
        Process::new(child?, output, reaper)
    }

    pub(super) fn log(&self, gate: &Gate) -> io::Result<Log> {
        let mut state = self.state();
        let logs = match &mut state.logs {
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
        let (file, path) =
            tempfile::Builder::new().prefix("").suffix(".log").tempfile_in(logs)?.keep()?;
        Ok(Log::new(file, path))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        if let Some(reaper) = self.state().reaper.take() {
            reaper.dismiss();
        }
    }
}

/// A session has its own process group, and no terminal on which `ssh` or `sudo` could prompt.
#[expect(unsafe_code, reason = "the standard library has no stable way to start a session")]
fn in_own_session(command: &mut Command) -> &mut Command {
    // SAFETY: the closure makes one async-signal-safe system call, and does not allocate.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
}
