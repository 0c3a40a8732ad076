//! One running command.

use std::io::{self, PipeReader};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use super::reaper::Reaper;

/// How long a command that timed out has to remove its lock files.
const GRACE: Duration = Duration::from_secs(2);
/// How long output may trail the shell's exit, as it does through `> >(tee log)`.
const TRAILING: Duration = Duration::from_millis(100);
/// An empty group is forgotten this soon, long before its number can be given to a stranger.
const POLL: Duration = Duration::from_millis(500);

/// Takes a command's output as it comes.
pub(super) type Record<'a> = &'a mut (dyn FnMut(&[u8]) + Send);

/// A shell and its process group. Dropping it kills the group.
pub(super) struct Process {
    shell: Child,
    /// Absent once every writer has closed it.
    output: Option<Receiver>,
    group: Group,
}

struct Group {
    id: Pid,
    reaper: Arc<Reaper>,
}

impl Process {
    pub(super) fn new(shell: Child, output: PipeReader, reaper: Arc<Reaper>) -> io::Result<Self> {
        let id = shell
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()))
            .ok_or(io::ErrorKind::NotFound)?;
        reaper.adopt(id);
        let group = Group { id, reaper };
        Ok(Self { shell, output: Some(Receiver::from_owned_fd(output.into())?), group })
    }

    pub(super) fn group(&self) -> i32 {
        self.group.id.as_raw_pid()
    }

    /// Waits for the shell alone: a child in the background may hold the pipe for ever.
    pub(super) async fn exit(&mut self, record: Record<'_>) -> io::Result<ExitStatus> {
        tokio::select! {
            status = self.shell.wait() => return status,
            () = pump(&mut self.output, record) => {}
        }
        self.shell.wait().await
    }

    /// Asks the group to end, and then kills it.
    pub(super) async fn stop(&mut self, record: Record<'_>) {
        let _ = kill_process_group(self.group.id, Signal::TERM);
        let _ = timeout(GRACE, async {
            pump(&mut self.output, record).await;
            self.shell.wait().await
        })
        .await;
        self.group.reaper.kill(self.group.id);
    }

    /// Takes what was written before the shell ended.
    pub(super) async fn settle(&mut self, record: Record<'_>) {
        let _ = timeout(TRAILING, pump(&mut self.output, record)).await;
        // On a busy machine the time can pass before the pipe is seen to be readable.
        if let Some(output) = &self.output {
            let mut rest = vec![0; 1 << 16];
            let length = rustix::io::read(output, &mut rest[..]).unwrap_or(0);
            record(&rest[..length]);
        }
    }

    /// Stays with what the shell left running, which would block or die if its pipe were not read.
    pub(super) async fn linger(self, record: Record<'_>) {
        let Self { mut shell, mut output, group } = self;
        let emptied = async move {
            let _ = shell.wait().await;
            while group.reaper.holds(group.id) && test_kill_process_group(group.id).is_ok() {
                sleep(POLL).await;
            }
            drop(group);
        };
        tokio::join!(emptied, pump(&mut output, record));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.reaper.kill(self.id);
    }
}

/// Records `output` to its end. Dropping the future loses nothing.
async fn pump(output: &mut Option<Receiver>, record: Record<'_>) {
    let Some(pipe) = output else { return };
    let mut chunk = vec![0; 16 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        record(&chunk[..length]);
    }
    *output = None;
}
