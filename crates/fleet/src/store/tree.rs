//! A folder of files, and its snapshots in the depot.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muleteer_core::{Fault, Key};
use muleteer_workspace::snapshots::{self, Purpose, Snapshots, Store};
use muleteer_workspace::{Destination, Git, SecretFilter};

use super::{GitId, GitStore};

/// A project, a worktree, or a worker's copy of either.
pub(crate) struct Tree {
    pub(super) root: PathBuf,
    pub(super) filter: SecretFilter,
    /// Git at work on these files, with an index in the depot.
    pub(super) git: Git,
    pub(super) index: PathBuf,
    pub(super) files: snapshots::Tree,
}

impl Tree {
    pub(crate) fn new(
        store: &GitStore,
        root: &Path,
        filter: SecretFilter,
        destination: Destination,
    ) -> Self {
        let name = format!("index-{}", Key::of(root.to_string_lossy().into()).as_str());
        let index = store.folder.join(name);
        let _ = fs::remove_file(&index);
        let snapshots = Snapshots {
            store: Store::new(store.folder.clone()),
            project: root.to_owned(),
            git: store.plain.clone(),
            filter: filter.clone(),
            excluded: Arc::new(|_| false),
        };
        Self {
            root: root.to_owned(),
            filter,
            git: store.git.pointed("GIT_WORK_TREE", root).pointed("GIT_INDEX_FILE", &index),
            index,
            files: snapshots::Tree::new(&snapshots, root, Purpose::Send(destination)),
        }
    }

    /// From now on these travel, even if git ignores them.
    pub(crate) fn want(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.files.include(paths);
    }

    /// The files of the last snapshot.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.paths()
    }

    /// Fills an empty folder with `files`.
    pub(crate) async fn lay_out(&mut self, files: &str) -> Result<(), Fault> {
        self.git.run(&self.root, &["read-tree", "--reset", "-u", files]).await?;
        self.want(self.git.paths(&self.root, &["ls-files", "-z"]).await?);
        Ok(())
    }

    /// Stores the files that travel, as they are now.
    pub(crate) async fn snapshot(&mut self) -> Result<GitId, Fault> {
        self.files.scan().await?;
        Ok(self.files.snapshot().await?.to_string())
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.index);
    }
}

#[cfg(test)]
mod tests {
    use muleteer_core::{Secrets, StepId};

    use super::*;
    use crate::Remote;

    #[tokio::test]
    async fn a_file_that_comes_to_hold_a_key_neither_leaves_nor_is_overwritten() {
        let scratch = tempfile::tempdir().unwrap();
        let [root, store, replaced_folder] = ["project", "depot", "attic"]
            .map(|name| scratch.path().canonicalize().unwrap().join(name));
        let git = Git::new([("PATH".into(), env!("PATH").into())].into());
        let store = GitStore::open(&git, &store, Remote::new("unused").unwrap()).await.unwrap();
        let filter =
            SecretFilter::new(&root, Secrets::new(["sk-canary".into()].into()), |_: &Path| false);
        let mut tree = Tree::new(&store, &root, filter, Destination::Worker);
        let file = root.join("live.env");
        fs::create_dir(&root).unwrap();
        let mut snapshot = async |text: &str| {
            fs::write(&file, text).unwrap();
            (tree.snapshot().await.unwrap(), tree.files().count())
        };

        let (base, sent) = snapshot("A=").await;
        let (theirs, _) = snapshot("A=step").await;
        let (_, sent_later) = snapshot("A=sk-canary").await;
        let merged =
            tree.merge(&base, &theirs, &StepId("s".into()), &replaced_folder).await.unwrap();

        assert_eq!((sent, sent_later), (1, 0));
        assert_eq!(merged.withheld, [Path::new("live.env")]);
        assert_eq!(fs::read_to_string(&file).unwrap(), "A=sk-canary");
    }
}
