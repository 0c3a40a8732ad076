//! The folder in which one worker process keeps its stores and workspaces.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use muleteer_core::{Fault, Key};
use muleteer_os::{LockedTempDir, blocking};
use muleteer_workspace::Git;
use tempfile::TempDir;
use tokio::sync::Mutex;

use crate::cannot;
use crate::store::{GitStore, Remote};

pub(super) struct WorkerDir {
    folder: LockedTempDir,
    stores: Mutex<HashMap<Remote, Arc<GitStore>>>,
}

impl WorkerDir {
    /// Makes a folder in `parent`, and removes what killed workers have left there.
    pub(super) async fn open(parent: PathBuf) -> Result<Self, Fault> {
        let make =
            move || LockedTempDir::new(&parent, "worker-").map_err(cannot("write in", &parent));
        Ok(Self { folder: blocking(make).await?, stores: Mutex::default() })
    }

    /// The store that all segments from `remote` share, so that the history is fetched once.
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
