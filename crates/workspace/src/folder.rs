//! The folder of a worktree, apart from git.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use muleteer_core::Fault;

use crate::{blocking, cannot};

pub(crate) fn is_occupied(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}

pub(crate) async fn remove_tree(folder: &Path) -> Result<(), Fault> {
    let doomed = folder.to_owned();
    match blocking(move || fs::remove_dir_all(doomed)).await {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(cannot("remove", folder)(error)),
        _ => Ok(()),
    }
}

/// The file beside `folder` that marks it as half made or half removed.
pub(crate) fn note(folder: &Path) -> PathBuf {
    folder.with_added_extension("unfinished")
}

/// `folder` as git records it. The folders above it are made if need be.
pub(crate) fn with_real_parent(folder: &Path) -> io::Result<PathBuf> {
    let (parent, name) =
        folder.parent().zip(folder.file_name()).ok_or(ErrorKind::InvalidFilename)?;
    fs::create_dir_all(parent)?;
    Ok(parent.canonicalize()?.join(name))
}
