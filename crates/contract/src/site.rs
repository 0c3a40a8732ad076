//! Where a contract's paths lead, and the policy under which code works there.

use std::fs;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use muleteer_core::{Conventions, Place, text};
use serde_json::Value;

/// Larger than any file that a model writes, and small enough to hold in memory.
const LARGEST_FILE: u64 = 64 << 20;

/// The folders that relative paths start from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bases {
    /// The working directory.
    pub cwd: PathBuf,
    /// The project's root.
    pub root: PathBuf,
    /// The script's `args.projectDir`.
    pub project: Option<PathBuf>,
}

impl Bases {
    /// The bases for a step that works in `place`.
    pub fn of(place: &Place, conventions: &Conventions) -> Self {
        let project = conventions.project_dir.as_ref().map(|folder| place.cwd.join(folder));
        Self { cwd: place.cwd.clone(), root: place.root.clone(), project }
    }

    /// The first place where `path` exists: the working directory, the root, then `projectDir`.
    ///
    /// A file that is not there yet belongs where its folder is, and otherwise in the working directory.
    pub fn locate(&self, path: &str) -> PathBuf {
        let places =
            || [&self.cwd, &self.root].into_iter().chain(&self.project).map(|base| base.join(path));
        let found = places()
            .find(|place| place.exists())
            .or_else(|| places().find(|place| place.parent().is_some_and(Path::exists)));
        found.unwrap_or_else(|| self.cwd.join(path)).components().collect()
    }

    /// The size of the file at `path`, or of all that the folder there lists.
    pub fn size(&self, path: &str) -> Option<u64> {
        let place = self.locate(path);
        let found = fs::metadata(&place).ok()?;
        Some(if found.is_dir() { fs::read_dir(place).ok()?.count() as u64 } else { found.len() })
    }

    /// Whether `path` exists and is not empty.
    pub fn is_present(&self, path: &str) -> bool {
        self.size(path).is_some_and(|size| size > 0)
    }

    /// The folder that the steps after the model work in.
    pub(crate) fn workbench(&self) -> &Path {
        self.project.as_ref().unwrap_or(&self.cwd)
    }
}

/// A step's workspace. Code that works for a contract is held to the step's policy, as its agent is.
#[async_trait]
pub trait Site: Send + Sync {
    /// Where relative paths start.
    fn bases(&self) -> &Bases;

    /// Says why `path` may not be read, if it may not.
    fn may_read(&self, path: &Path) -> Result<(), String>;

    /// Creates or replaces the file at `path`, and any folders on the way to it.
    async fn write(&self, path: &Path, content: &[u8]) -> Result<(), String>;

    /// Runs a shell command in the working directory. The error holds the end of its output.
    async fn run(&self, command: &str) -> Result<(), String>;
}

impl dyn Site + '_ {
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

/// The value at a dotted `path`, such as `levels.0.name` or `levels[0].name`. Null counts as absent.
pub(crate) fn dig<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let mut keys = path.split(['.', '[', ']']).filter(|key| !key.is_empty());
    let found = keys.try_fold(value, |value, key| match value {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        other => other.get(key),
    });
    found.filter(|found| !found.is_null())
}
