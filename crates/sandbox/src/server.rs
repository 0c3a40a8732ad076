//! The process inside the sandbox, which starts a step's commands.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd as _, RawFd};
use std::process::ExitCode;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWriteExt as _, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::command::Running;
use crate::protocol::{self, Report, Request, Variables};

pub(crate) const ROLE: &str = "--sandbox-server";

/// What the keeper tells the server.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(crate) variables: Variables,
    /// The open file through which the server was started, which commands must not inherit.
    pub(crate) program: Option<RawFd>,
    #[cfg(target_os = "linux")]
    pub(crate) restrictions: Option<super::linux::Restrictions>,
}

/// Its stdin brings the brief, and its stdout is the socket to Muleteer.
pub(crate) fn main() -> io::Result<ExitCode> {
    let brief: Brief = protocol::from_stdin()?;
    if let Some(program) = brief.program {
        #[expect(unsafe_code, reason = "an inherited descriptor is known only by its number")]
        // SAFETY: the keeper left it open for the `exec` alone, and nothing here owns it.
        unsafe {
            rustix::io::close(program);
        }
    }
    // Restrictions bind a thread and what it starts, so this comes while there is only one.
    #[cfg(target_os = "linux")]
    if let Some(restrictions) = &brief.restrictions {
        restrictions.apply(brief.variables.path("SSH_AUTH_SOCK"))?;
    }

    let socket = std::os::unix::net::UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async { serve(UnixStream::from_std(socket)?, brief.variables).await })?;
    Ok(ExitCode::SUCCESS)
}

/// Sends one byte to say that it is ready. When the socket closes, it kills every command's group.
pub(crate) async fn serve(mut socket: UnixStream, variables: Variables) -> io::Result<()> {
    socket.write_all(b"\n").await?;
    let (reader, writer) = socket.split();
    let (reports, outbox) = mpsc::channel(4);
    let mut commands = JoinSet::new();
    let obey = async {
        let (mut reader, mut endings) = (BufReader::new(reader), HashMap::new());
        while let Ok(request) = protocol::receive(&mut reader).await {
            while let Some(finished) = commands.try_join_next() {
                finished.map(|id| endings.remove(&id)).ok();
            }
            match request {
                Request::Start { id, script, cwd } => {
                    match Running::start(id, &script, cwd.as_ref(), &variables, reports.clone()) {
                        Ok(running) => {
                            let (end, ending) = oneshot::channel();
                            endings.insert(id, end);
                            commands.spawn(async move {
                                running.attend(ending).await;
                                id
                            });
                        }
                        Err(error) => {
                            let number = Errno::from_io_error(&error).unwrap_or(Errno::INVAL);
                            let _ = reports.send((id, Report::Failed(number.raw_os_error()))).await;
                        }
                    }
                }
                Request::End { id, how } => _ = endings.remove(&id).map(|end| end.send(how)),
            }
        }
    };
    tokio::select! {
        () = obey => {}
        _ = protocol::send_reports(outbox, writer) => {}
    }
    commands.shutdown().await;
    Ok(())
}
