//! Reads and writes single files of a tree, for restores and merges. Everything here blocks.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write as _};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::{OpenOptionsExt as _, PermissionsExt as _, symlink};
use std::path::Path;

use muleteer_core::Version;
use muleteer_os::{replace, replace_with};

use super::stamp::Stamper;

/// How much of a version's mode to believe.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ModeSource {
    /// The mode was read from this disk, so all of its permissions are restored.
    Disk,
    /// The mode came through git, which keeps only the executable bit. A private file stays private.
    Git,
}

/// The content of the file or link at `path`, and the version that it has if it is too large to store.
pub(super) fn read(root: &Path, path: &Path) -> Option<(Vec<u8>, Version)> {
    let stamp = Stamper::new(root).stamp(path)?;
    Some((stamp.read(&root.join(path)).ok()?, stamp.version()))
}

/// Writes `target` atomically. It may replace empty folders, but never a folder with a file in it.
pub(super) fn write(
    target: &Path,
    bytes: &[u8],
    version: Version,
    source: ModeSource,
) -> io::Result<()> {
    let found = target.symlink_metadata().ok();
    if found.as_ref().is_some_and(Metadata::is_dir) {
        remove_empty_folders(target)?;
    }
    if version.is_link() {
        return replace_with(target, |draft| symlink(OsStr::from_bytes(bytes), draft));
    }
    let Some(found) = found.filter(Metadata::is_file) else {
        return replace_with(target, |draft| create(draft, bytes, version, source));
    };
    replace(target, bytes)?;
    let old = found.permissions().mode();
    let mode = match source {
        _ if (Version { mode: old, ..version }) == version => return Ok(()),
        ModeSource::Disk => version.mode,
        ModeSource::Git if is_executable(version) => old | (old & 0o444) >> 2,
        ModeSource::Git => old & !0o111,
    };
    fs::set_permissions(target, Permissions::from_mode(mode & 0o7777))
}

/// Removes the file at `path`, and each folder that this leaves empty unless it is or holds `spared`.
pub(super) fn remove(root: &Path, path: &Path, spared: &Path) -> io::Result<()> {
    let file = root.join(path);
    fs::remove_file(&file)?;
    let may_go =
        |folder: &&Path| folder.starts_with(root) && *folder != root && !spared.starts_with(folder);
    let _ = file.ancestors().skip(1).take_while(may_go).try_for_each(fs::remove_dir);
    Ok(())
}

/// The outermost file or link that stands where `path` needs a folder.
pub(super) fn file_above<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    let is_file = |above: &&Path| root.join(above).symlink_metadata().is_ok_and(|it| !it.is_dir());
    path.ancestors().skip(1).filter(is_file).last()
}

pub(super) fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn create(file: &Path, bytes: &[u8], version: Version, source: ModeSource) -> io::Result<()> {
    // The umask applies to this mode.
    let mode = match source {
        ModeSource::Disk => 0o600,
        ModeSource::Git if is_executable(version) => 0o777,
        ModeSource::Git => 0o666,
    };
    let mut file = File::options().write(true).create_new(true).mode(mode).open(file)?;
    file.write_all(bytes)?;
    if source == ModeSource::Disk {
        file.set_permissions(Permissions::from_mode(version.mode & 0o7777))?;
    }
    Ok(())
}

fn is_executable(version: Version) -> bool {
    version.mode & 0o100 != 0
}

/// Removes `folder` and the folders in it. Fails if it holds a file.
fn remove_empty_folders(folder: &Path) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_folders(&entry.path())?;
        }
    }
    fs::remove_dir(folder)
}
