//! How a contract's own code reads, writes and runs commands.

use std::fs;
use std::path::Path;

use async_trait::async_trait;
use muleteer_core::text;
use serde_json::Value;

use crate::Bases;

/// Larger than any file that a model writes, and small enough to hold in memory.
const LARGEST_FILE: u64 = 64 << 20;

/// A step's workspace. Code that works for a contract is held to the step's policy, as its agent is.
#[async_trait]
pub trait ContractIo: Send + Sync {
    /// Where relative paths start.
    fn bases(&self) -> &Bases;

    /// Says why `path` may not be read, if it may not.
    fn may_read(&self, path: &Path) -> Result<(), String>;

    /// Creates or replaces the file at `path`, and any folders on the way to it.
    async fn write(&self, path: &Path, content: &[u8]) -> Result<(), String>;

    /// Runs a shell command in the working directory. The error holds the end of its output.
    async fn run(&self, command: &str) -> Result<(), CheckFailure>;
}

/// Why a check or a command failed.
#[derive(Debug)]
pub struct CheckFailure {
    /// For the agent and the user.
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

impl dyn ContractIo + '_ {
    pub(crate) fn read(&self, path: &Path) -> Result<Vec<u8>, String> {
        self.may_read(path)?;
        let unreadable =
            |cause: &dyn std::fmt::Display| format!("cannot read {}: {cause}", self.name_of(path));
        match fs::metadata(path).map_err(|error| unreadable(&error.kind()))? {
            found if !found.is_file() => Err(unreadable(&"it is not a file")),
            found if found.len() > LARGEST_FILE => {
                Err(unreadable(&format!("it is over {} MiB", LARGEST_FILE >> 20)))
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

    pub(crate) async fn write_json(&self, path: &Path, value: &Value) -> Result<(), String> {
        self.write(path, format!("{value:#}\n").as_bytes()).await
    }

    pub(crate) fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.bases().cwd).unwrap_or(path).display().to_string()
    }
}
