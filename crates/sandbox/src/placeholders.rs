//! Empty files and folders, made because Linux can grant only a path that exists.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// Dropping this removes the placeholders that are still empty.
#[derive(Debug, Default)]
pub struct Placeholders(Vec<PathBuf>);

impl Placeholders {
    /// Creates the missing `paths` and their parents: as files if they are in `files`, and
    /// otherwise as folders.
    pub fn create<'a>(paths: impl IntoIterator<Item = &'a PathBuf>, files: &[PathBuf]) -> Self {
        let mut made = Vec::new();
        for path in paths {
            let missing: Vec<&Path> = path.ancestors().take_while(|path| !path.exists()).collect();
            for part in missing.into_iter().rev() {
                let is_file = files.iter().any(|file| file == part);
                let created =
                    if is_file { File::create_new(part).map(drop) } else { fs::create_dir(part) };
                made.extend(created.ok().map(|()| part.to_owned()));
            }
        }
        Self(made)
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        for path in self.0.iter().rev() {
            let is_empty_file =
                path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == 0);
            let _ = if is_empty_file { fs::remove_file(path) } else { fs::remove_dir(path) };
        }
    }
}
