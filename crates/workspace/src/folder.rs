//! File operations on worktrees and git folders.

use std::ffi::OsStr;
use std::fs::{self, DirEntry, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Component, Path, PathBuf};

use muleteer_core::Fault;
use muleteer_os::{blocking, replace};

use crate::cannot;

pub(crate) fn is_occupied(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}

pub(crate) async fn remove_tree(folder: &Path) -> Result<(), Fault> {
    let path = folder.to_owned();
    match blocking(move || remove(&path)).await {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(cannot("remove", folder)(error)),
        _ => Ok(()),
    }
}

/// The file beside `folder` that marks it as half made or half removed.
pub(crate) fn unfinished_marker(folder: &Path) -> PathBuf {
    folder.with_added_extension("unfinished")
}

/// `folder` with a canonical parent, as git records it. Creates the parent.
pub(crate) fn with_real_parent(folder: &Path) -> io::Result<PathBuf> {
    let (parent, name) =
        folder.parent().zip(folder.file_name()).ok_or(ErrorKind::InvalidFilename)?;
    fs::create_dir_all(parent)?;
    Ok(parent.canonicalize()?.join(name))
}

/// The git folder that the `.git` file in `folder` names.
pub(crate) fn git_link(folder: &Path) -> Option<PathBuf> {
    let link = folder.join(".git");
    let text = link.symlink_metadata().ok()?.is_file().then(|| fs::read(link).ok())??;
    let target = text.strip_prefix(b"gitdir: ")?.trim_ascii_end();
    folder.join(OsStr::from_bytes(target)).canonicalize().ok()
}

pub(crate) fn set_git_link(folder: &Path, target: &Path) -> Result<(), Fault> {
    write(&folder.join(".git"), [b"gitdir: ", target.as_os_str().as_bytes(), b"\n"].concat())
}

/// Writes `path` atomically.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Fault> {
    replace(path, content.as_ref()).map_err(cannot("write", path))
}

pub(crate) fn write_paths(file: &Path, paths: &[PathBuf]) -> Result<(), Fault> {
    write(file, Vec::from_iter(paths.iter().map(|it| it.as_os_str().as_bytes())).join(&0))
}

/// Reads what [`write_paths`] wrote. A missing file is an empty list.
pub(crate) fn read_paths(file: &Path) -> Vec<PathBuf> {
    let bytes = fs::read(file).unwrap_or_default();
    let names = bytes.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Removes a file, a link or a folder, if there is one.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => retry_with_write_access(path, || fs::remove_dir_all(path)),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Retries `change` with write access to `folder`, since Go and Bazel leave read-only folders.
pub(crate) fn retry_with_write_access(
    folder: &Path,
    change: impl Fn() -> io::Result<()>,
) -> io::Result<()> {
    match change() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            make_folders_writable(folder);
            change()
        }
        result => result,
    }
}

fn make_folders_writable(path: &Path) {
    if let Some(found) = path.symlink_metadata().ok().filter(Metadata::is_dir) {
        let _ =
            fs::set_permissions(path, Permissions::from_mode(found.permissions().mode() | 0o700));
        entries(path).for_each(|entry| make_folders_writable(&entry.path()));
    }
}

/// Removes the `*.lock` files among `files`, which a killed git leaves.
pub(crate) fn remove_locks(files: impl Iterator<Item = PathBuf>) {
    for lock in files.filter(|file| file.extension() == Some("lock".as_ref())) {
        let _ = fs::remove_file(lock);
    }
}

/// Copies a file or a folder, and skips links. Files keep their times, since git compares them with
/// the index's.
pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let Ok(found) = from.symlink_metadata() else { return Ok(()) };
    if found.is_dir() {
        entries(from).try_for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())))?;
    } else if found.is_file() {
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::copy(from, to)?;
        File::open(to)?.set_modified(found.modified()?)?;
    }
    Ok(())
}

/// Whether a link lies between `root` and its `path`, so that the path may lead anywhere.
pub(crate) fn is_beyond_link(root: &Path, path: &Path) -> bool {
    let mut above = path.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
    above.any(|folder| root.join(folder).is_symlink())
}

/// Whether `path`, joined to any folder, names something below that folder.
pub(crate) fn is_inside(path: &Path) -> bool {
    path.file_name().is_some() && path.components().all(|it| matches!(it, Component::Normal(_)))
}

/// `None` for a link, a pipe or a file that cannot be read.
pub(crate) fn read_regular_file(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(Metadata::is_file).and_then(|_| fs::read(path).ok())
}
