//! How a contract's checks and hooks read files, write files and run commands.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_core::text;
use serde_json::Value;

use crate::Bases;

/// Larger than any file that a model writes, and small enough to hold in memory.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The I/O of one step's contract. An implementation must hold it to the step's policy.
#[async_trait]
pub trait ContractIo: Send + Sync {
    fn files(&self) -> &Arc<StepFiles>;

    /// Creates or replaces the file at `path`, and any folders on the way to it.
    async fn write(&self, path: &Path, content: Vec<u8>) -> Result<(), String>;

    /// Runs a shell command in the working directory. The error holds the end of its output.
    async fn run(&self, command: &str) -> Result<(), CheckFailure>;
}

impl dyn ContractIo + '_ {
    /// Runs `work` on a blocking thread.
    pub async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&StepFiles) -> T + Send + 'static,
    ) -> T {
        let files = self.files().clone();
        muleteer_os::blocking(move || work(&files)).await
    }
}

/// Why a check or a command failed.
#[derive(Debug)]
pub struct CheckFailure {
    /// Shown to the agent and the user.
    pub why: String,
    /// Present if a command ran and exited.
    pub exit_code: Option<i32>,
}

impl CheckFailure {
    /// Whether the shell found no such program, or could not start it.
    pub(crate) fn never_started(&self) -> bool {
        matches!(self.exit_code, Some(126 | 127))
    }
}

impl From<String> for CheckFailure {
    fn from(why: String) -> Self {
        Self { why, exit_code: None }
    }
}

type ReadPolicy = dyn Fn(&Path) -> Result<(), String> + Send + Sync;

/// Read access to a step's files. Reading blocks, so async code goes through `with_files`.
pub struct StepFiles {
    pub bases: Bases,
    may_read: Box<ReadPolicy>,
}

impl StepFiles {
    /// `may_read` allows a path, or gives the reason why it must not be read.
    pub fn new(
        bases: Bases,
        may_read: impl Fn(&Path) -> Result<(), String> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { bases, may_read: Box::new(may_read) })
    }

    /// The shortest name for `path` in a message.
    pub fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.bases.cwd).unwrap_or(path).display().to_string()
    }

    pub(crate) fn is_readable(&self, path: &Path) -> bool {
        (self.may_read)(path).is_ok()
    }

    pub(crate) fn read(&self, path: &Path) -> Result<Vec<u8>, String> {
        (self.may_read)(path)?;
        let unreadable =
            |cause: &dyn std::fmt::Display| format!("cannot read {}: {cause}", self.name_of(path));
        match fs::metadata(path).map_err(|error| unreadable(&error.kind()))? {
            found if !found.is_file() => Err(unreadable(&"it is not a file")),
            found if found.len() > MAX_FILE_BYTES => {
                Err(unreadable(&format!("it is over {} MiB", MAX_FILE_BYTES >> 20)))
            }
            _ => fs::read(path).map_err(|error| unreadable(&error)),
        }
    }

    pub(crate) fn read_text(&self, path: &Path) -> Result<String, String> {
        let bytes = self.read(path)?;
        Ok(text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub(crate) fn read_json(&self, path: &Path) -> Result<Value, String> {
        serde_json::from_str(&self.read_text(path)?)
            .map_err(|error| format!("{} is not valid JSON: {error}", self.name_of(path)))
    }
}
