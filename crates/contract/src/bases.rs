//! Resolves a contract's relative paths.

use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::{Conventions, Place};

/// The folders that relative paths start from. Methods that take a path block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bases {
    pub cwd: PathBuf,
    pub root: PathBuf,
    /// The script's `args.projectDir`.
    pub project: Option<PathBuf>,
}

impl Bases {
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

    /// The size of the file at `path`, or how many entries the folder there has.
    pub fn size(&self, path: &str) -> Option<u64> {
        let place = self.locate(path);
        let found = fs::metadata(&place).ok()?;
        Some(if found.is_dir() { fs::read_dir(place).ok()?.count() as u64 } else { found.len() })
    }

    /// Whether `path` exists and is not empty.
    pub fn is_present(&self, path: &str) -> bool {
        self.size(path).is_some_and(|size| size > 0)
    }

    /// The folder that `PROJECT` and `MERGE` work in.
    pub(crate) fn project_dir(&self) -> &Path {
        self.project.as_ref().unwrap_or(&self.cwd)
    }
}
