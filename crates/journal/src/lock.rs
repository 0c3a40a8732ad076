//! Which process holds a run. The kernel frees the lock when that process dies, however it dies.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt as _;
use std::path::Path;
use std::time::Duration;

use crate::holder::HolderProof;

/// A process that only asks who holds a run has the lock for an instant, so a claim tries again.
const TRIES: u32 = 20;
const BETWEEN_TRIES: Duration = Duration::from_millis(10);

/// The right to write to one run.
#[derive(Debug)]
pub struct Lock {
    // First, so that it is dropped while the run is still held.
    proof: Option<HolderProof>,
    file: File,
}

impl Lock {
    /// Takes the lock at `path` for this process, unless another holds it.
    pub(crate) fn take(path: &Path) -> io::Result<Option<Self>> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        for _ in 0..TRIES {
            match file.try_lock() {
                Ok(()) => {
                    let lock = Self { proof: HolderProof::take(path), file };
                    lock.assign(std::process::id())?;
                    return Ok(Some(lock));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(BETWEEN_TRIES),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(None)
    }

    /// A lock that the parent process passed on with [`Lock::share`].
    pub fn inherited(file: File) -> Self {
        Self { proof: None, file }
    }

    /// Lets others prove that this process holds the inherited lock, which is at `path`.
    pub(crate) fn prove(&mut self, path: &Path) {
        self.proof = HolderProof::take(path);
    }

    /// A second handle for a child process to inherit, so that the run is never unheld in between.
    pub fn share(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Names the process that holds the run.
    pub fn assign(&self, pid: u32) -> io::Result<()> {
        // One write of a fixed width, so that a reader never sees half a number.
        self.file.write_all_at(format!("{pid:>10}\n").as_bytes(), 0)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Only while the file still names this process: the lock may have been passed on.
        if named_in(&self.file) == Some(std::process::id()) {
            let _ = self.file.set_len(0);
        }
    }
}

/// Whether a process holds the lock at `path`.
pub(crate) fn is_held(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// The id that the holder of the lock at `path` has in its own PID namespace, which may not be ours.
pub(crate) fn named_pid(path: &Path) -> Option<u32> {
    File::open(path).ok().filter(|_| is_held(path)).and_then(|file| named_in(&file))
}

fn named_in(file: &File) -> Option<u32> {
    let mut digits = [0; 10];
    file.read_exact_at(&mut digits, 0).ok()?;
    str::from_utf8(&digits).ok()?.trim().parse().ok()
}
