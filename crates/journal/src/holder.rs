//! Proves which process holds a run, so that no other is ever signalled.
//!
//! The pid in a lock file proves nothing: it may come from another PID namespace.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};

use crate::{Journal, RunEntry, lock};

/// A record lock. Unlike the run's own lock it belongs to one process, which the kernel will name.
///
/// The lock has a file of its own, since a process loses it by closing any handle on that file.
#[derive(Debug)]
pub(crate) struct HolderProof {
    _file: File,
}

impl HolderProof {
    /// Where the proof is for the run lock at `lock`.
    pub(crate) fn path(lock: &Path) -> PathBuf {
        let run = lock.file_name().unwrap_or_default();
        lock.with_file_name(format!("holder-of-{}", run.display()))
    }

    /// Without a proof a run still works, and still reads its inbox.
    pub(crate) fn take(lock: &Path) -> Option<Self> {
        let file =
            File::options().read(true).append(true).create(true).open(Self::path(lock)).ok()?;
        // Shared, because a detached run takes it before its parent has let go.
        fcntl_lock(&file, FlockOperation::NonBlockingLockShared).ok()?;
        Some(Self { _file: file })
    }

    fn owner(lock: &Path) -> Option<Pid> {
        let file = File::open(Self::path(lock)).ok()?;
        fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).ok()??.pid
    }
}

impl Journal {
    /// The process that holds `run`, by its id in our PID namespace, if that can be proved.
    pub fn holder(&self, run: &RunEntry) -> Option<Pid> {
        let lock = self.lock_path(run.id);
        let named = lock::named_pid(&lock)?;
        let pid = Pid::from_raw(named.try_into().ok()?)?;
        match HolderProof::owner(&lock) {
            // Both must agree: a virtual machine's locks may be owned by its file server.
            Some(owner) => (owner == pid || is_contained_as(owner, named)).then_some(owner),
            None if run.claim.reads_inbox() || !is_proc_ours() => None,
            // The first release took no proof.
            None => (has_locked(named, &lock) || has_adopted(named, run)).then_some(pid),
        }
    }
}

/// Whether `pid` is this program in a container, where it has the id `inner`.
fn is_contained_as(pid: Pid, inner: u32) -> bool {
    let read = |file| {
        fs::read_to_string(format!("/proc/{}/{file}", pid.as_raw_nonzero())).unwrap_or_default()
    };
    let status = read("status");
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
    ids.split_whitespace().last() == Some(&inner.to_string())
        && fs::read_to_string("/proc/self/comm").is_ok_and(|own| own == read("comm"))
}

/// Whether there is a `/proc`, and it shows our PID namespace.
fn is_proc_ours() -> bool {
    fs::read_link("/proc/self").is_ok_and(|own| own == Path::new(&std::process::id().to_string()))
}

/// Whether the kernel lists `pid` as having taken `lock`.
fn has_locked(pid: u32, lock: &Path) -> bool {
    let Ok(file) = lock.metadata() else { return false };
    // Not the device: on btrfs and overlayfs, `stat` gives another than the list does.
    let (pid, inode) = (pid.to_string(), format!(":{}", file.ino()));
    fs::read_to_string("/proc/locks").unwrap_or_default().lines().any(|line| {
        matches!(
            Vec::from_iter(line.split_whitespace())[..],
            [_, "FLOCK", _, "WRITE", owner, file, ..] if owner == pid && file.ends_with(&inode)
        )
    })
}

/// Whether `pid` is the detached process of `run`. The kernel lists its lock under its parent.
fn has_adopted(pid: u32, run: &RunEntry) -> bool {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let arguments = line.split(|&byte| byte == 0).map(OsStr::from_bytes);
    arguments.skip(1).take(3).eq([OsStr::new("adopt"), run.name.as_ref(), run.project.as_ref()])
}
