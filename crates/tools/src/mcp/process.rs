//! A server's process group, which ends with the run however the run ends.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

/// It leads the group, and kills it once its input closes, as that does when Muleteer is killed.
const WATCHER: &str = "trap '' HUP INT TERM; read -r never; kill -s KILL 0";

const LAST_BYTES: usize = 4_096;

pub(super) struct Process {
    server: Child,
    watcher: Child,
    complaints: JoinHandle<Vec<u8>>,
}

impl Process {
    pub(super) fn start(
        program: &str,
        args: &[String],
        cwd: &Path,
        environment: impl Iterator<Item = (OsString, OsString)>,
    ) -> io::Result<(Self, (ChildStdout, ChildStdin))> {
        let watcher = (Command::new("/bin/sh").args(["-c", WATCHER]).env_clear().process_group(0))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let group = leader(&watcher).ok_or(io::ErrorKind::NotFound)?;
        let mut server = (Command::new(program).args(args).current_dir(cwd))
            .env_clear()
            .envs(environment)
            .process_group(group.as_raw_pid())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let pipes = server.stdout.take().zip(server.stdin.take()).zip(server.stderr.take());
        let (pipes, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((Self { server, watcher, complaints: tokio::spawn(tail(stderr)) }, pipes))
    }

    pub(super) async fn exited(&mut self) {
        let _ = self.server.wait().await;
    }

    /// The last whole lines that it wrote to stderr, if it has ended.
    pub(super) async fn last_words(&mut self) -> Option<String> {
        let bytes =
            tokio::time::timeout(Duration::from_secs(1), &mut self.complaints).await.ok()?.ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // A line that was cut might start with the end of a key.
        let lines = text.lines().skip(usize::from(bytes.len() == LAST_BYTES)).map(str::trim);
        let lines: Vec<&str> =
            lines.filter(|line| !line.is_empty() && !line.starts_with("at ")).collect();
        Some(lines[lines.len().saturating_sub(8)..].join(" ")).filter(|words| !words.is_empty())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.complaints.abort();
        if let Some(group) = leader(&self.watcher) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

fn leader(watcher: &Child) -> Option<Pid> {
    Pid::from_raw(watcher.id()?.cast_signed())
}

/// Reads to the end, since a server blocks once its pipe is full.
async fn tail(mut stderr: ChildStderr) -> Vec<u8> {
    let mut kept = Vec::with_capacity(2 * LAST_BYTES);
    while stderr.read_buf(&mut kept).await.is_ok_and(|count| count > 0) {
        kept.drain(..kept.len().saturating_sub(LAST_BYTES));
    }
    kept
}
