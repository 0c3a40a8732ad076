//! The folder that one worker process keeps its depots and workspaces in.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muleteer_core::{Fault, Key};
use muleteer_workspace::Git;
use tempfile::TempDir;
use tokio::sync::Mutex;

use crate::cannot;
use crate::store::{GitStore, Remote};

const LOCK: &str = "lock";

pub(super) struct WorkerDir {
    folder: TempDir,
    /// Tells other workers that this one lives.
    _lock: File,
    stores: Mutex<HashMap<Remote, Arc<GitStore>>>,
}

impl WorkerDir {
    /// Also clears away what killed workers have left in `parent`.
    pub(super) fn open(parent: &Path) -> Result<Self, Fault> {
        let open = || {
            fs::create_dir_all(parent)?;
            // Held until ours is locked, or another worker could take it for a dead one's.
            let door = File::open(parent)?;
            door.lock()?;
            for other in fs::read_dir(parent)?.flatten().map(|entry| entry.path()) {
                if File::open(other.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
                    let _ = fs::remove_dir_all(other);
                }
            }
            let folder = tempfile::Builder::new().prefix("").tempdir_in(parent.canonicalize()?)?;
            let lock = File::create(folder.path().join(LOCK))?;
            lock.lock()?;
            Ok(Self { folder, _lock: lock, stores: Mutex::default() })
        };
        open().map_err(cannot("write in", parent))
    }

    /// The depot that all legs from `remote` share, so that its history is fetched once.
    pub(super) async fn store(&self, git: &Git, remote: Remote) -> Result<Arc<GitStore>, Fault> {
        let mut stores = self.stores.lock().await;
        if let Some(store) = stores.get(&remote) {
            return Ok(store.clone());
        }
        let folder = self.folder.path().join(Key::of(remote.url().into()).as_str());
        let store = Arc::new(GitStore::open(git, &folder, remote.clone()).await?);
        stores.insert(remote, store.clone());
        Ok(store)
    }

    /// A new, empty folder.
    pub(super) fn workspace(&self) -> Result<PathBuf, Fault> {
        let parent = self.folder.path();
        let folder = tempfile::Builder::new().prefix("").tempdir_in(parent);
        folder.map(TempDir::keep).map_err(cannot("write in", parent))
    }
}
