//! `SEED`: a file or a tree that is copied into place before the model starts.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

use super::tokens;
use crate::{ContractIo, StepFiles};

const MAX_FILES: usize = 20_000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Seed {
    pub(crate) destination: String,
    pub(crate) source: String,
}

impl Seed {
    pub(crate) fn read(text: &str) -> Result<Self, &'static str> {
        match text.split_once("<=").map(|(destination, source)| (destination.trim(), source.trim()))
        {
            None | Some(("", _) | (_, "")) => Err("write it as DESTINATION <= SOURCE"),
            Some((destination, source)) => {
                Ok(Self { destination: destination.to_owned(), source: source.to_owned() })
            }
        }
    }

    /// Never replaces work that is already there, so it is safe to repeat on a resume.
    pub(super) async fn copy(&self, io: &dyn ContractIo) -> Result<(), String> {
        let seed = self.clone();
        for (from, to) in io.with_files(move |files| seed.copies(files)).await? {
            let (source, destination) = (from.clone(), to.clone());
            // Asked for each file as its turn comes, since others may fill it while the rest are copied.
            let content = io.with_files(move |files| {
                let has_content = destination.metadata().is_ok_and(|found| found.len() > 0);
                (!has_content).then(|| files.read(&source))
            });
            let Some(content) = content.await else { continue };
            io.write(&to, content?).await?;
            muleteer_os::blocking(move || copy_mode(&from, &to)).await;
        }
        Ok(())
    }

    /// The source and destination of each file. None if the destination has every entry of the source.
    fn copies(&self, files: &StepFiles) -> Result<Vec<(PathBuf, PathBuf)>, String> {
        let source = files.bases.locate(&tokens::expand(&self.source, files));
        let destination = files.bases.locate(&self.destination);
        if !source.exists() {
            return Err(format!("there is no {}", files.name_of(&source)));
        }
        if source.is_dir() && entries(&source)?.iter().all(|name| destination.join(name).exists()) {
            return Ok(Vec::new());
        }
        file_pairs(source, destination)
    }
}

/// A script stays executable, and a read-only template becomes a file that can be filled in.
fn copy_mode(from: &Path, to: &Path) {
    if let Ok(found) = from.metadata() {
        let mode = found.permissions().mode() & 0o777 | 0o200;
        let _ = fs::set_permissions(to, fs::Permissions::from_mode(mode));
    }
}

/// Each file under `source`, with its place under `destination`. Links to folders are not followed.
fn file_pairs(source: PathBuf, destination: PathBuf) -> Result<Vec<(PathBuf, PathBuf)>, String> {
    let (mut files, mut open) = (Vec::new(), vec![(source, destination)]);
    while let Some((from, to)) = open.pop() {
        if from.is_dir() {
            let inside = entries(&from)?.into_iter().map(|name| (from.join(&name), to.join(name)));
            open.extend(inside.filter(|(from, _)| !from.is_symlink() || from.is_file()));
        } else if files.len() < MAX_FILES {
            files.push((from, to));
        } else {
            return Err(format!("it has over {MAX_FILES} files"));
        }
    }
    Ok(files)
}

fn entries(folder: &Path) -> Result<Vec<std::ffi::OsString>, String> {
    let entries = fs::read_dir(folder)
        .map_err(|error| format!("cannot list {}: {error}", folder.display()))?;
    Ok(entries.flatten().map(|entry| entry.file_name()).collect())
}
