//! One running command, as the server sees it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use crate::protocol::{CHUNK, Id, Report, Termination};
use crate::variables::Variables;

/// How long a command that is stopped has to remove its lock files.
const GRACE: Duration = Duration::from_secs(2);
/// How long output may trail the shell's exit, as it does through `> >(tee log)`.
const TRAILING: Duration = Duration::from_millis(100);
/// How often a group is checked. An empty one must be forgotten before its id can be reused.
const POLL: Duration = Duration::from_millis(500);

/// A shell and its process group. Dropping it kills the group.
pub(crate) struct RunningCommand {
    shell: Child,
    group: Group,
    output: Output,
}

struct Group(Pid);

struct Output {
    /// Absent once every writer has closed it.
    pipe: Option<Receiver>,
    id: Id,
    reports: mpsc::Sender<(Id, Report)>,
}

impl RunningCommand {
    pub(crate) fn start(
        id: Id,
        script: &str,
        cwd: &Path,
        variables: &Variables,
        reports: mpsc::Sender<(Id, Report)>,
    ) -> io::Result<Self> {
        // One pipe for both streams keeps their lines in order.
        let (output, input) = io::pipe()?;
        let spawn = |program: &str, options: &[&str]| {
            let mut command = Command::new(program);
            command.args(options).arg(script).current_dir(cwd);
            command.env_clear().envs(variables.0.iter().cloned());
            command.stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input.try_clone()?);
            in_own_session(command.as_std_mut());
            command.spawn()
        };
        // Under ssh, bash would read `.bashrc`, where keys are often exported.
        let shell = match spawn("bash", &["--norc", "-c", "--"]) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => spawn("/bin/sh", &["-c"]),
            spawned => spawned,
        }?;
        let leader = shell.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let group = Group(leader.ok_or(Errno::SRCH)?);
        let pipe = Some(Receiver::from_owned_fd(output.into())?);
        Ok(Self { shell, group, output: Output { pipe, id, reports } })
    }

    /// Reports the command's output and exit, until its process group is empty.
    pub(crate) async fn supervise(self, termination: oneshot::Receiver<Termination>) {
        let Self { mut shell, group, mut output } = self;
        output.report(Report::Started(group.0.as_raw_pid())).await;
        // The shell alone is waited for: a child in the background may hold the pipe for ever.
        let how = tokio::select! {
            _ = shell.wait() => None,
            Ok(how) = termination => Some(how),
            () = async { output.pump().await; std::future::pending().await } => None,
        };
        if let Some(Termination::Stop) = how {
            group.signal(Signal::TERM);
            let _ = timeout(GRACE, async { tokio::join!(output.pump(), shell.wait()) }).await;
        }
        if how.is_some() {
            group.signal(Signal::KILL);
        }
        let Ok(status) = shell.wait().await else { return output.report(Report::Gone).await };
        output.flush().await;
        output.report(Report::Exited(status.into_raw())).await;
        // Background processes would block or die if the pipe were not read.
        tokio::join!(group.emptied(), output.pump());
        output.report(Report::Gone).await;
    }
}

impl Group {
    fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.0, signal);
    }

    async fn emptied(self) {
        while test_kill_process_group(self.0).is_ok() {
            sleep(POLL).await;
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

impl Output {
    async fn report(&self, report: Report) {
        let _ = self.reports.send((self.id, report)).await;
    }

    /// Reports the output to its end. Dropping the future loses nothing.
    async fn pump(&mut self) {
        let Some(pipe) = &self.pipe else { return };
        let mut chunk = vec![0; CHUNK];
        while pipe.readable().await.is_ok()
            && let Ok(room) = self.reports.reserve().await
        {
            match pipe.try_read(&mut chunk) {
                Ok(length @ 1..) => room.send((self.id, Report::Output(chunk[..length].to_vec()))),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => break,
            }
        }
        self.pipe = None;
    }

    /// Reports what was written before the shell ended.
    async fn flush(&mut self) {
        let _ = timeout(TRAILING, self.pump()).await;
        // On a busy machine the time can pass before the pipe is seen to be readable.
        if let Some(pipe) = &self.pipe {
            let mut rest = vec![0; CHUNK];
            let length = rustix::io::read(pipe, &mut rest[..]).unwrap_or(0);
            rest.truncate(length);
            self.report(Report::Output(rest)).await;
        }
    }
}

/// A session has its own process group, and no terminal on which `ssh` or `sudo` could prompt.
#[expect(unsafe_code, reason = "the standard library has no stable way to start a session")]
fn in_own_session(command: &mut std::process::Command) {
    use std::os::unix::process::CommandExt as _;
    // SAFETY: the closure makes one async-signal-safe system call, and does not allocate.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}
