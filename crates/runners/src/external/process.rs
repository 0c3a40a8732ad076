//! A program's process, which cannot outlive Muleteer.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Split};
use tokio::process::{Child, ChildStdout, Command};

/// Leads the process group. Its input closes however Muleteer ends, even by `kill -9`.
const WATCHER: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";

/// Stands outside the group, and reads the watcher's output. So it removes the folder only once
/// the group is killed: a live program would make the folder again. The second try is for a write
/// that was already under way.
const SWEEPER: &str =
    r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

const STDERR: &str = "stderr";
const LAST_LINES: usize = 12;
/// How long a program that has closed its output may take to exit.
const GRACE: Duration = Duration::from_secs(2);

/// A process group and a private folder. Dropping it kills the one and removes the other.
pub(super) struct Cell {
    watcher: Child,
    sweeper: Child,
    group: Pid,
    folder: TempDir,
}

pub(super) struct Process {
    cell: Cell,
    child: Child,
    lines: Split<BufReader<ChildStdout>>,
}

impl Cell {
    pub(super) fn new(parent: &Path) -> io::Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        fs::create_dir_all(parent)?;
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("").permissions(private).tempdir_in(parent)?;
        let (sweeper_input, watcher_output) = io::pipe()?;
        let watcher = shell(WATCHER, "muleteer-watcher")
            .stdin(Stdio::piped())
            .stdout(watcher_output)
            .spawn()?;
        let sweeper =
            shell(SWEEPER, "muleteer-sweeper").arg(folder.path()).stdin(sweeper_input).spawn()?;
        let group = watcher.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok(Self { group: group.ok_or(io::ErrorKind::NotFound)?, watcher, sweeper, folder })
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn run(self, mut command: Command, input: &str) -> io::Result<Process> {
        let stdin = self.folder().join("stdin");
        fs::write(&stdin, input)?;
        command.stdin(File::open(stdin)?).stderr(File::create(self.folder().join(STDERR))?);
        command.stdout(Stdio::piped()).process_group(self.group.as_raw_pid());
        let mut child = command.spawn()?;
        let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Process { cell: self, child, lines: BufReader::new(stdout).split(b'\n') })
    }

    fn kill(&self) {
        // Until the watcher is reaped, no other group can have its number.
        if self.watcher.id().is_some() {
            let _ = kill_process_group(self.group, Signal::KILL);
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

impl Drop for Cell {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Process {
    /// The next line of JSON, or nothing once the output has closed. Cancelling it loses no line.
    pub(super) async fn line(&mut self) -> Option<Value> {
        loop {
            if let Ok(line) = serde_json::from_slice(&self.lines.next_segment().await.ok()??) {
                return Some(line);
            }
        }
    }

    /// How it ended, and the last that it wrote to its standard error.
    pub(super) async fn last_words(&mut self) -> (String, String) {
        let status = match tokio::time::timeout(GRACE, self.child.wait()).await {
            Ok(Ok(status)) => status.to_string(),
            _ => "closed output".to_owned(),
        };
        let stderr = fs::read(self.cell.folder().join(STDERR)).unwrap_or_default();
        let stderr = String::from_utf8_lossy(&stderr);
        let lines: Vec<&str> = stderr.lines().collect();
        (status, lines[lines.len().saturating_sub(LAST_LINES)..].join("\n"))
    }

    /// Returns once it is gone.
    pub(super) async fn end(mut self) {
        self.cell.kill();
        let _ = self.child.kill().await;
        let _ = self.cell.watcher.wait().await;
        let _ = self.cell.sweeper.wait().await;
    }
}
