//! Atomic edits to the files of other programs.

use std::path::{Path, PathBuf};

use muleteer_core::Fault;

use super::file::{self, Original};
use crate::disk;

/// A text file as it was found. It need not exist.
pub struct TextFile {
    path: PathBuf,
    original: Original,
    exists: bool,
}

impl TextFile {
    /// Reads the file at `path`, and refuses one that is not text.
    pub fn read(path: &Path) -> Result<Self, Fault> {
        let exists = disk::read(path)?.is_some();
        Ok(Self { path: path.to_owned(), original: Original::read(path)?, exists })
    }

    /// The file's text, with `\n` for every line ending.
    pub fn text(&self) -> Option<String> {
        self.exists.then(|| self.original.text())
    }

    /// Replaces the file atomically, and keeps its links, line endings, encoding and permissions.
    pub fn replace(&self, text: &str) -> Result<(), Fault> {
        let _lock = file::lock(&[&self.path])?;
        self.original.draft(text)?.commit()
    }

    /// Copies the file to a name that no earlier backup has.
    pub fn back_up(&self) -> Result<PathBuf, Fault> {
        self.original.back_up()
    }
}
