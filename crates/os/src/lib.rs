//! Internal to Muleteer: files, locks and child processes.

mod listing;
mod locked_dir;
mod private_dir;
mod process;
mod replace;
mod resolve;

use std::fs::File;
use std::path::Path;
use std::{io, panic};

pub use listing::{file_name, file_stem, list_folder};
pub use locked_dir::LockedTempDir;
pub use private_dir::{create_private_dir, private_temp_dir};
pub use process::{Process, ProcessGroup};
pub use replace::{
    DRAFT_PREFIX, Draft, discard_draft, overwrite, replace, replace_private, replace_with,
};
pub use resolve::{resolve, resolve_or_keep};

/// Runs `work` on a thread for blocking calls. All attempts share one async thread, so anything that
/// waits for the disk, a lock or a process goes through here.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(payload)) => panic::resume_unwind(payload),
        // The runtime is shutting down, and is about to drop the caller.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}

/// Creates the lock file `path`, and waits for its lock. Dropping the result releases the lock.
pub fn lock_file(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    file.lock()?;
    Ok(file)
}
