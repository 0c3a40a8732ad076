//! Mounts over what Landlock cannot protect: the parts of a writable folder that are given less.
//!
//! These mounts keep all of `/tmp` writable around a home folder. They need a mount
//! namespace, which many machines allow though they have no bubblewrap.

use std::ffi::{CStr, CString, c_long};
use std::fs::{self, File};
use std::os::fd::{AsRawFd as _, FromRawFd as _, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{io, ptr};

use rustix::process::{getegid, geteuid};

use super::bubblewrap;
use crate::helper::own_program;
use crate::layout::{Access, Layout};

pub(crate) const ROLE: &str = "--sandbox-trial";

/// Moves the paths that lie inside writable folders from `layout` to the mounts that it returns.
/// Does nothing if this machine allows no mount namespace.
pub(super) fn take(layout: &mut Layout) -> Layout {
    let whole = layout.clone();
    let is_inner =
        |path: &Path| path.ancestors().skip(1).any(|folder| whole.access(folder) == Access::Write);
    let mut overmounts = bubblewrap::mounts(layout);
    overmounts.0.retain(|path, _| is_inner(path));
    if overmounts.0.values().all(|&access| access == Access::Write) || !are_allowed() {
        return Layout::default();
    }
    layout.0.retain(|path, _| !is_inner(path));
    overmounts
}

/// A process cannot leave a namespace that turns out to be useless, so a child tries it first.
fn are_allowed() -> bool {
    let tried = own_program().and_then(|program| {
        let mut command = Command::new(program);
        command.arg(ROLE).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status()
    });
    tried.is_ok_and(|status| status.success())
}

pub(crate) fn trial() -> io::Result<ExitCode> {
    mount_all(&Layout([("/proc".into(), Access::Hidden), ("/dev".into(), Access::Read)].into()))?;
    Ok(ExitCode::SUCCESS)
}

/// Moves this process, which has one thread, to a namespace with these mounts.
pub(super) fn mount_all(overmounts: &Layout) -> io::Result<()> {
    if overmounts.0.is_empty() {
        return Ok(());
    }
    enter_namespace()?;
    // Copy every source before any mount can hide it.
    let source = |(path, &access): (&PathBuf, &Access)| match access {
        Access::Hidden if path.is_dir() => Ok(None),
        Access::Hidden => copy("/dev/null".as_ref(), READ_ONLY | NO_DEVICES).map(Some),
        Access::Read => copy(path, READ_ONLY).map(Some),
        Access::Write => copy(path, 0).map(Some),
    };
    let sources: Vec<_> = overmounts.0.iter().map(source).collect::<io::Result<_>>()?;
    let mut emptied = Vec::new();
    for (path, source) in overmounts.0.keys().zip(sources) {
        let Some(source) = source.map(File::from) else {
            fs::create_dir_all(path)?;
            mount(Some(c"tmpfs"), path, 0)?;
            emptied.push(path);
            continue;
        };
        if source.metadata()?.is_dir() {
            fs::create_dir_all(path)?;
        } else if !path.exists() {
            fs::create_dir_all(path.with_file_name(""))?;
            File::create_new(path)?;
        }
        attach(&source, path)?;
    }
    // Remount last, since inner mounts need their mount points created first.
    let frozen = libc::MS_REMOUNT | libc::MS_BIND | libc::MS_RDONLY;
    emptied.into_iter().try_for_each(|folder| mount(None, folder, frozen))
}

const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
const NO_DEVICES: u64 = libc::MOUNT_ATTR_NODEV;

#[expect(unsafe_code, reason = "the standard library has no namespaces")]
fn enter_namespace() -> io::Result<()> {
    // SAFETY: it takes only flags, and these leave memory and descriptors as they are.
    let unshare = |flags| check(unsafe { libc::unshare(flags) }.into());
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    if unshare(libc::CLONE_NEWNS).is_err() {
        unshare(libc::CLONE_NEWNS | libc::CLONE_NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    // Otherwise the mounts would show outside.
    mount(None, "/".as_ref(), libc::MS_REC | libc::MS_SLAVE)
}

#[expect(unsafe_code, reason = "the standard library has no mounts")]
fn mount(kind: Option<&CStr>, path: &Path, flags: libc::c_ulong) -> io::Result<()> {
    let (kind, path) = (kind.map_or(ptr::null(), CStr::as_ptr), c_path(path)?);
    // SAFETY: each pointer is null, or a C string that outlives the call.
    check(unsafe { libc::mount(kind, path.as_ptr(), kind, flags, ptr::null()) }.into()).map(drop)
}

/// A mount of `path` and all below it, with `attributes` set, that is attached nowhere yet.
#[expect(unsafe_code, reason = "the standard library has no mounts")]
fn copy(path: &Path, attributes: u64) -> io::Result<OwnedFd> {
    let (path, attributes) = (c_path(path)?, [attributes, 0, 0, 0]);
    let how = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | libc::AT_RECURSIVE.cast_unsigned();
    let whole = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: the first call gives a new descriptor, and the second reads the four fields of `mount_attr`.
    unsafe {
        let tree = check(libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), how))?;
        let owned = OwnedFd::from_raw_fd(tree as RawFd);
        let (fields, size) = (attributes.as_ptr(), size_of_val(&attributes));
        check(libc::syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), whole, fields, size))?;
        Ok(owned)
    }
}

#[expect(unsafe_code, reason = "the standard library has no mounts")]
fn attach(tree: &File, path: &Path) -> io::Result<()> {
    let (tree, path, how) = (tree.as_raw_fd(), c_path(path)?, libc::MOVE_MOUNT_F_EMPTY_PATH);
    // SAFETY: the descriptor is open, and both C strings outlive the call.
    let status = unsafe {
        libc::syscall(libc::SYS_move_mount, tree, c"".as_ptr(), libc::AT_FDCWD, path.as_ptr(), how)
    };
    check(status).map(drop)
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

fn check(status: c_long) -> io::Result<c_long> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}
