//! `SEED`: a file or a tree that is copied into place before the model starts.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

use super::tokens;
use crate::ContractIo;

const MOST_FILES: usize = 20_000;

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
    pub(super) async fn plant(&self, site: &dyn ContractIo) -> Result<(), String> {
        let source = site.bases().locate(&tokens::expand(&self.source, site));
        let destination = site.bases().locate(&self.destination);
        if !source.exists() {
            return Err(format!("there is no {}", site.name_of(&source)));
        }
        if source.is_dir() && entries(&source)?.iter().all(|name| destination.join(name).exists()) {
            return Ok(());
        }
        for (from, to) in files(source, destination)? {
            if to.metadata().is_ok_and(|found| found.len() > 0) {
                continue;
            }
            site.write(&to, &site.read(&from)?).await?;
            // A script stays executable, and a read-only template becomes a file that can be filled in.
            if let Ok(found) = from.metadata() {
                let _ = fs::set_permissions(
                    &to,
                    fs::Permissions::from_mode(found.permissions().mode() & 0o777 | 0o200),
                );
            }
        }
        Ok(())
    }
}

/// Each file under `source`, with its place under `destination`. Links to folders are not followed.
fn files(source: PathBuf, destination: PathBuf) -> Result<Vec<(PathBuf, PathBuf)>, String> {
    let (mut files, mut open) = (Vec::new(), vec![(source, destination)]);
    while let Some((from, to)) = open.pop() {
        if from.is_dir() {
            let inside = entries(&from)?.into_iter().map(|name| (from.join(&name), to.join(name)));
            open.extend(inside.filter(|(from, _)| !from.is_symlink() || from.is_file()));
        } else if files.len() < MOST_FILES {
            files.push((from, to));
        } else {
            return Err(format!("it has over {MOST_FILES} files"));
        }
    }
    Ok(files)
}

fn entries(folder: &Path) -> Result<Vec<std::ffi::OsString>, String> {
    let entries = fs::read_dir(folder)
        .map_err(|error| format!("cannot list {}: {error}", folder.display()))?;
    Ok(entries.flatten().map(|entry| entry.file_name()).collect())
}
