//! Child processes that cannot outlive Muleteer.

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinSet;

/// Leads the process group, and kills it when its input closes. The input closes however Muleteer
/// ends, even by `kill -9`.
const WATCHER: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";

/// Runs outside the group and reads the watcher's output, so it removes the folder only after the
/// group is killed: a live program would create the folder again. The second try is for a write that
/// was already under way.
const SWEEPER: &str =
    r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

/// How long [`Process::last_stderr`] waits for the stream to close.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);

/// A process group that is killed when this value is dropped, or when Muleteer dies.
pub struct ProcessGroup {
    id: Pid,
    watcher: Child,
    sweeper: Option<Child>,
}

/// A child in a [`ProcessGroup`]. Dropping it kills the child and all that the child started.
pub struct Process {
    group: ProcessGroup,
    child: Child,
    /// Holds the one task that reads stderr, and aborts it on drop.
    stderr: JoinSet<String>,
}

impl ProcessGroup {
    pub fn new() -> io::Result<Self> {
        Self::start(Stdio::null())
    }

    /// A group whose end also removes `folder`, however Muleteer ends.
    pub fn removing(folder: &Path) -> io::Result<Self> {
        let (sweeper_input, watcher_output) = io::pipe()?;
        let mut group = Self::start(watcher_output.into())?;
        let mut sweeper = shell(SWEEPER, "muleteer-sweeper");
        group.sweeper = Some(sweeper.arg(folder).stdin(sweeper_input).spawn()?);
        Ok(group)
    }

    /// Starts `command` in the group with its stdout piped, and keeps the last `stderr_bytes` of its stderr.
    pub fn spawn(
        self,
        command: &mut Command,
        stderr_bytes: usize,
    ) -> io::Result<(Process, ChildStdout)> {
        command.process_group(self.id.as_raw_pid()).kill_on_drop(true);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        tracing::info!(program = ?command.as_std().get_program(), pid = child.id(), "process started");
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (stdout, stderr_pipe) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let mut stderr = JoinSet::new();
        stderr.spawn(last_lines(stderr_pipe, stderr_bytes));
        Ok((Process { group: self, child, stderr }, stdout))
    }

    fn start(watcher_output: Stdio) -> io::Result<Self> {
        let mut watcher = shell(WATCHER, "muleteer-watcher");
        let watcher = watcher.stdin(Stdio::piped()).stdout(watcher_output).spawn()?;
        let id = watcher.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok(Self { id: id.ok_or(io::ErrorKind::NotFound)?, watcher, sweeper: None })
    }

    fn kill(&self) {
        // Until the watcher is reaped, no other group can have its number.
        if self.watcher.id().is_some() {
            let _ = kill_process_group(self.id, Signal::KILL);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Process {
    /// The child's stdin, if the command piped it.
    pub fn take_stdin(&mut self) -> Option<ChildStdin> {
        self.child.stdin.take()
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let pid = self.child.id();
        self.child.wait().await.inspect(|status| tracing::info!(pid, %status, "process ended"))
    }

    /// The last whole lines of stderr. Empty if the stream does not close soon, or on a second call.
    pub async fn last_stderr(&mut self) -> String {
        let read = tokio::time::timeout(STDERR_TIMEOUT, self.stderr.join_next()).await;
        read.ok().flatten().and_then(Result::ok).unwrap_or_default()
    }

    /// Kills the group. Returns once the child is gone and the group's folder is removed.
    pub async fn kill(&mut self) {
        self.group.kill();
        let _ = self.child.kill().await;
        let _ = self.group.watcher.wait().await;
        if let Some(sweeper) = &mut self.group.sweeper {
            let _ = sweeper.wait().await;
        }
    }
}

/// A silent shell that leads a process group of its own.
fn shell(script: &str, name: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, name]);
    command.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/").process_group(0);
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// The whole lines in the last `limit` bytes. Reads to the end, since a child blocks on a full pipe.
async fn last_lines(mut stderr: ChildStderr, limit: usize) -> String {
    let mut kept = Vec::with_capacity(2 * limit);
    while stderr.read_buf(&mut kept).await.is_ok_and(|count| count > 0) {
        kept.drain(..kept.len().saturating_sub(limit));
    }
    let text = String::from_utf8_lossy(&kept);
    // A line that was cut might start with the end of a key, which redaction would not recognise.
    text.split_inclusive('\n').skip(usize::from(kept.len() == limit)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sh(script: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).stdin(Stdio::null());
        command
    }

    #[tokio::test]
    async fn a_kill_ends_grandchildren_and_removes_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let group = ProcessGroup::removing(folder.path()).unwrap();
        let (mut process, mut stdout) = group.spawn(&mut sh("sleep 600 &"), 64).unwrap();
        process.wait().await.unwrap();

        process.kill().await;
        // The output ends only when the grandchild, which holds it open, is gone.
        assert_eq!(stdout.read_to_end(&mut Vec::new()).await.unwrap(), 0);
        assert!(!folder.path().exists());
    }

    #[tokio::test]
    async fn only_whole_lines_of_stderr_are_kept() {
        let mut command = sh("printf 'the-end-of-a-key\\nlast\\n' >&2");
        let (mut process, _stdout) = ProcessGroup::new().unwrap().spawn(&mut command, 12).unwrap();
        process.wait().await.unwrap();
        assert_eq!(process.last_stderr().await, "last\n");
    }
}
