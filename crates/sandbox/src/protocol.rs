//! What Muleteer, the keeper and the server say to each other. Each message is a line of JSON.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

/// The most output that one report carries: all that a pipe holds.
pub(crate) const CHUNK: usize = 64 << 10;
/// Far more than the system lets a command be.
const MAX_LINE: u64 = 64 << 20;

/// Tells one command of a step from another.
pub(crate) type Id = u64;

/// From Muleteer to the server.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Start { id: Id, script: String, cwd: OsString },
    End { id: Id, how: Ending },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Ending {
    /// Ask first.
    Stop,
    Kill,
}

/// From the server to Muleteer, about one command.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// With its process group, as other commands see it.
    Started(i32),
    /// It could not start, with the system's error number.
    Failed(i32),
    /// The bytes travel raw, after the line.
    Output(#[serde(skip)] Vec<u8>),
    /// Its shell has ended, with this wait status. What it left running may still print.
    Exited(i32),
    /// Nothing of it is left.
    Gone,
}

/// The environment of a step's commands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Variables(pub(crate) Vec<(OsString, OsString)>);

impl Variables {
    pub(crate) fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_os_str())
    }

    pub(crate) fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.push((name.into(), value.into()));
    }

    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// The folders of `PATH`, without those that depend on the working directory.
    pub(crate) fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.get("PATH").unwrap_or_default())
            .filter(|folder| folder.is_absolute())
    }

    pub(crate) fn find(&self, program: impl AsRef<Path>) -> Option<PathBuf> {
        self.search_path().map(|folder| folder.join(&program)).find(|path| path.is_file())
    }
}

pub(crate) fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// The message with which a helper is told its job.
pub(crate) fn from_stdin<T: DeserializeOwned>() -> io::Result<T> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

pub(crate) async fn receive<T: DeserializeOwned>(
    from: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<T> {
    let mut line = Vec::new();
    from.take(MAX_LINE).read_until(b'\n', &mut line).await?;
    Ok(serde_json::from_slice(&line)?)
}

pub(crate) async fn send_reports(
    mut reports: mpsc::Receiver<(Id, Report)>,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    while let Some((id, report)) = reports.recv().await {
        let bytes = if let Report::Output(bytes) = &report { bytes.as_slice() } else { &[] };
        let mut frame = line(&(id, &report, bytes.len()))?;
        frame.extend_from_slice(bytes);
        to.write_all(&frame).await?;
    }
    Ok(())
}

pub(crate) async fn receive_report(
    from: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<(Id, Report)> {
    let (id, mut report, length): (Id, Report, usize) = receive(from).await?;
    if let Report::Output(bytes) = &mut report {
        bytes.resize(length.min(CHUNK), 0);
        from.read_exact(bytes).await?;
    }
    Ok((id, report))
}
