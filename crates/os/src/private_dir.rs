//! Folders that only this user can enter.

use std::fs::{DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt as _, PermissionsExt as _};
use std::path::Path;

use tempfile::TempDir;

const OWNER_ONLY: u32 = 0o700;

/// Creates `folder` and its missing parents. A folder that already exists keeps its mode.
pub fn create_private_dir(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(folder)
}

pub fn private_temp_dir(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix("muleteer-")
        .permissions(Permissions::from_mode(OWNER_ONLY))
        .tempdir_in(parent)
}
