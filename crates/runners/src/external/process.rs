//! A program's process, with a private folder that lasts as long as the process does.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use muleteer_os::{Process, ProcessGroup};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Split};
use tokio::process::{ChildStdout, Command};

const STDERR_BYTES: usize = 64 << 10;
const STDERR_LINES: usize = 12;
/// How long a program that has closed its output may take to exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct ProgramProcess {
    process: Process,
    lines: Split<BufReader<ChildStdout>>,
    /// Dropped after `process`, which would otherwise create the folder again.
    _folder: ProcessFolder,
}

/// A private folder for one process, which is also its `TMPDIR`.
pub(crate) struct ProcessFolder(TempDir);

/// How a program ended, in words.
pub(super) struct Exit {
    pub(super) status: String,
    pub(super) stderr: String,
}

impl ProcessFolder {
    fn create(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let private = Permissions::from_mode(0o700);
        tempfile::Builder::new().prefix("").permissions(private).tempdir_in(parent).map(Self)
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes the file `name`, which may be in a subfolder, and returns its path.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<PathBuf> {
        let path = self.path().join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&path, content)?;
        Ok(path)
    }
}

impl ProgramProcess {
    /// Creates a folder in `parent` and starts `command`. Blocks.
    ///
    /// `prepare` fills the folder, completes the command, and returns the program's standard input.
    pub(super) fn start(
        mut command: Command,
        parent: &Path,
        prepare: impl FnOnce(&ProcessFolder, &mut Command) -> io::Result<String>,
    ) -> io::Result<Self> {
        let folder = ProcessFolder::create(parent)?;
        let group = ProcessGroup::removing(folder.path())?;
        let input = prepare(&folder, command.env("TMPDIR", folder.path()))?;
        let stdin = folder.write("stdin", input)?;
        let (process, stdout) = group.spawn(command.stdin(File::open(stdin)?), STDERR_BYTES)?;
        Ok(Self { process, lines: BufReader::new(stdout).split(b'\n'), _folder: folder })
    }

    /// The next line of JSON, or `None` once the output has closed. Cancelling this loses no line.
    pub(super) async fn next_line(&mut self) -> Option<Value> {
        loop {
            if let Ok(line) = serde_json::from_slice(&self.lines.next_segment().await.ok()??) {
                return Some(line);
            }
        }
    }

    /// Waits briefly for a program whose output has closed, and then kills what is left of it.
    pub(super) async fn exit(&mut self) -> Exit {
        let status = match tokio::time::timeout(EXIT_TIMEOUT, self.process.wait()).await {
            Ok(Ok(status)) => status.to_string(),
            _ => "closed output".to_owned(),
        };
        // A process that the program started may still hold stderr open.
        self.process.kill().await;
        let stderr = self.process.last_stderr().await;
        let lines: Vec<&str> = stderr.lines().collect();
        Exit { status, stderr: lines[lines.len().saturating_sub(STDERR_LINES)..].join("\n") }
    }

    /// Returns once the process and its folder are gone.
    pub(super) async fn kill(mut self) {
        self.process.kill().await;
    }
}
