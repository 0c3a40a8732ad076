//! Muleteer's end of a step's sandbox.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt as _;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::keeper::{self, Means, Order};
use crate::protocol::{self, Ending, Id, Report, Request, Variables};
use crate::{Confinement, Level, Sandbox, server};

/// How long a process that hangs in the kernel may hold a step up.
const PATIENCE: Duration = Duration::from_secs(10);

/// Runs one step's commands. Dropping it kills all that they started, without waiting.
pub struct Supervisor {
    level: Level,
    requests: mpsc::UnboundedSender<Request>,
    listeners: Arc<Mutex<HashMap<Id, mpsc::Sender<Report>>>>,
    last: Id,
    /// Owns the socket.
    relay: Relay,
    host: Host,
}

struct Relay(JoinHandle<()>);

/// Where the server runs.
enum Host {
    /// Under a keeper, which ends everything when its stdin closes.
    Keeper(Child),
    /// In this process, for want of a helper. Only process groups are ended.
    Task(JoinHandle<io::Result<()>>),
}

/// One command. Dropping it kills its process group, unless its shell has ended.
pub struct Process {
    id: Id,
    group: i32,
    reports: mpsc::Receiver<Report>,
    requests: mpsc::UnboundedSender<Request>,
}

impl Supervisor {
    /// Sets the sandbox up. If that fails, no command can run.
    pub async fn start(
        sandbox: Arc<Sandbox>,
        confinement: Option<Confinement>,
        environment: Vec<(OsString, OsString)>,
    ) -> io::Result<Self> {
        let helper = sandbox.setup.as_ref().map(|setup| setup.helper.clone());
        let (means, confinement) = match confinement {
            Some(confinement) => {
                let probe = tokio::task::spawn_blocking(move || sandbox.reached().means.clone());
                (probe.await?, confinement)
            }
            None => (Means::None, Confinement::default()),
        };
        let (level, variables) = (means.level(), Variables(environment));
        let (mut socket, theirs) = UnixStream::pair()?;
        let mut host = match helper {
            Some(helper) => {
                let theirs = theirs.into_std()?;
                let mut keeper = Command::from(keeper::command(&helper, theirs)).spawn()?;
                let order = protocol::line(&Order { means, confinement, variables })?;
                if let Some(stdin) = &mut keeper.stdin {
                    stdin.write_all(&order).await?;
                }
                Host::Keeper(keeper)
            }
            None => Host::Task(tokio::spawn(server::serve(theirs, variables))),
        };
        if socket.read_u8().await.is_err() {
            let mut said = Vec::new();
            if let Host::Keeper(Child { stderr: Some(stderr), .. }) = &mut host {
                stderr.read_to_end(&mut said).await?;
            }
            return Err(keeper::complaint(&said));
        }
        let (requests, outbox) = mpsc::unbounded_channel();
        let listeners = Arc::default();
        let relay = Relay(tokio::spawn(relay(socket, outbox, Arc::clone(&listeners))));
        Ok(Self { level, requests, listeners, last: 0, relay, host })
    }

    /// What holds its commands.
    pub fn level(&self) -> Level {
        self.level
    }

    /// Whether it can run no more commands, because one of them killed the server.
    pub fn is_lost(&self) -> bool {
        self.requests.is_closed()
    }

    /// Starts `script` in a new shell.
    pub async fn spawn(&mut self, script: &str, cwd: &Path) -> io::Result<Process> {
        self.last += 1;
        let (id, (listener, reports)) = (self.last, mpsc::channel(4));
        self.listeners.lock().await.insert(id, listener);
        let mut process = Process { id, group: 0, reports, requests: self.requests.clone() };
        let start = Request::Start { id, script: script.to_owned(), cwd: cwd.into() };
        self.requests.send(start).map_err(|_| lost())?;
        match timeout(6 * PATIENCE, process.reports.recv()).await {
            Ok(Some(Report::Started(group))) => process.group = group,
            Ok(Some(Report::Failed(number))) => return Err(io::Error::from_raw_os_error(number)),
            _ => {
                self.relay.0.abort();
                return Err(lost());
            }
        }
        Ok(process)
    }

    /// Kills all that its commands started, and waits until it has gone.
    pub async fn close(self) {
        drop(self.relay);
        match self.host {
            Host::Keeper(mut keeper) => _ = timeout(PATIENCE, keeper.wait()).await,
            Host::Task(server) => _ = server.await,
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn relay(
    mut socket: UnixStream,
    mut requests: mpsc::UnboundedReceiver<Request>,
    listeners: Arc<Mutex<HashMap<Id, mpsc::Sender<Report>>>>,
) {
    let (reader, mut writer) = socket.split();
    let send = async {
        while let Some(request) = requests.recv().await {
            writer.write_all(&protocol::line(&request)?).await?;
        }
        io::Result::Ok(())
    };
    let deliver = async {
        let mut reader = BufReader::new(reader);
        while let Ok((id, report)) = protocol::receive_report(&mut reader).await {
            let listener = match report {
                Report::Failed(_) | Report::Gone => listeners.lock().await.remove(&id),
                _ => listeners.lock().await.get(&id).cloned(),
            };
            if let Some(listener) = listener {
                let _ = listener.send(report).await;
            }
        }
    };
    tokio::select! {
        _ = send => {}
        () = deliver => {}
    }
    requests.close();
    listeners.lock().await.clear();
}

impl Process {
    /// Its process group, by the number that the step's other commands know.
    pub fn group(&self) -> i32 {
        self.group
    }

    /// Records its output until its shell ends. Dropping the future loses nothing.
    pub async fn exit(&mut self, record: &mut impl FnMut(&[u8])) -> io::Result<ExitStatus> {
        loop {
            match self.reports.recv().await {
                Some(Report::Output(bytes)) => record(&bytes),
                Some(Report::Exited(status)) => return Ok(ExitStatus::from_raw(status)),
                _ => return Err(lost()),
            }
        }
    }

    /// Asks its group to end, and then kills it.
    pub async fn stop(&mut self, record: &mut impl FnMut(&[u8])) {
        let _ = self.requests.send(Request::End { id: self.id, how: Ending::Stop });
        let _ = timeout(PATIENCE, self.exit(record)).await;
    }

    /// Records what is printed after its shell has ended.
    pub async fn drain(mut self, mut record: impl FnMut(&[u8])) {
        while let Some(Report::Output(bytes)) = self.reports.recv().await {
            record(&bytes);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.requests.send(Request::End { id: self.id, how: Ending::Kill });
    }
}

fn lost() -> io::Error {
    io::Error::other("the process that runs this step's commands was killed, and they with it")
}
