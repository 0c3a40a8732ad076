//! A folder of files, and its snapshots in the depot.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muleteer_core::{Fault, Key};
use muleteer_workspace::{Git, dependencies, project_files, walk};
use serde_json::Value;

use super::{Depot, Id, nul_separated, text};
use crate::blocking;

/// What may not leave a machine.
pub trait Discretion: Send + Sync {
    /// Whether the file at `path`, from the project's root, must stay.
    fn withholds(&self, path: &Path) -> bool;

    /// Takes every key out of `value`.
    fn scrub(&self, value: &mut Value);
}

/// A project, a worktree, or a worker's copy of either.
pub(crate) struct Tree {
    pub(super) root: PathBuf,
    pub(super) discretion: Arc<dyn Discretion>,
    /// Git as the user has it.
    plain: Git,
    /// Git at work on these files, with an index in the depot.
    pub(super) git: Git,
    pub(super) index: PathBuf,
    /// All that the index may hold. It is kept, so that git need read only the files that changed.
    pub(super) indexed: Arc<BTreeSet<PathBuf>>,
    /// Files and folders that travel even if git ignores them.
    pub(super) wanted: BTreeSet<PathBuf>,
}

impl Tree {
    pub(crate) fn new(depot: &Depot, root: &Path, discretion: Arc<dyn Discretion>) -> Self {
        let name = format!("index-{}", Key::of(root.to_string_lossy().into()).as_str());
        let index = depot.folder.join(name);
        let _ = fs::remove_file(&index);
        Self {
            root: root.to_owned(),
            discretion,
            plain: depot.plain.clone(),
            git: depot.git.pointed("GIT_WORK_TREE", root).pointed("GIT_INDEX_FILE", &index),
            index,
            indexed: Arc::default(),
            wanted: BTreeSet::new(),
        }
    }

    /// From now on these travel, even if git ignores them.
    pub(crate) fn want(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.wanted.extend(paths);
    }

    /// The files of the last snapshot.
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.indexed.iter()
    }

    /// Fills an empty folder with `files`.
    pub(crate) async fn lay_out(&mut self, files: &str) -> Result<(), Fault> {
        self.git.run(&self.root, &["read-tree", "--reset", "-u", files]).await?;
        self.wanted.extend(self.git.paths(&self.root, &["ls-files", "-z"]).await?);
        self.indexed = Arc::new(self.wanted.clone());
        Ok(())
    }

    /// Stores the files that travel, as they are now.
    pub(crate) async fn snapshot(&mut self) -> Result<Id, Fault> {
        let listed = project_files(&self.plain, &self.root).await;
        // A file that has been let through is judged again only if it changed, since it may now hold a key.
        let edited = self.git.paths(&self.root, &["diff-files", "--name-only", "-z"]).await?;
        let (root, wanted) = (self.root.clone(), self.wanted.clone());
        let (indexed, discretion) = (self.indexed.clone(), self.discretion.clone());
        let files = blocking(move || {
            let mut files = present(&root, listed, &wanted);
            let edited = BTreeSet::from_iter(edited);
            let is_cleared = |path: &PathBuf| indexed.contains(path) && !edited.contains(path);
            files.retain(|path| is_cleared(path) || !discretion.withholds(path));
            files
        })
        .await;

        // A snapshot that was cancelled may have left its lock, and any part of its work.
        let _ = fs::remove_file(self.index.with_added_extension("lock"));
        let gone = nul_separated(self.indexed.difference(&files));
        Arc::make_mut(&mut self.indexed).extend(files.iter().cloned());
        if !gone.is_empty() {
            let remove = ["update-index", "--force-remove", "-z", "--stdin"];
            self.git.feed(&self.root, &remove, &gone).await?;
        }
        let add = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
        self.git.feed(&self.root, &add, &nul_separated(&files)).await?;
        self.indexed = Arc::new(files);
        self.git.run(&self.root, &["write-tree"]).await.map(text)
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.index);
    }
}

/// The files and links among `listed` and in `wanted`, from `root`.
fn present(
    root: &Path,
    listed: impl Iterator<Item = PathBuf>,
    wanted: &BTreeSet<PathBuf>,
) -> BTreeSet<PathBuf> {
    let wanted = wanted.iter().map(|path| root.join(path)).flat_map(|path| {
        let is_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
        let inside = is_folder.then(|| walk(&path).standard_filters(false).build().flatten());
        inside.into_iter().flatten().map(|entry| entry.into_path()).chain([path])
    });
    let installed = Vec::from_iter(dependencies::installed(root).iter().map(|it| root.join(it)));
    let mut real_folders = HashMap::new();
    let mut is_beyond_link = |folder: &Path| {
        let is_real = || folder.canonicalize().is_ok_and(|real| real == folder);
        !*real_folders.entry(folder.to_owned()).or_insert_with(is_real)
    };
    (listed.chain(wanted))
        .filter(|path| path.symlink_metadata().is_ok_and(|it| it.is_file() || it.is_symlink()))
        .filter(|path| !installed.iter().any(|made| path.starts_with(made)))
        .filter(|path| !path.parent().is_some_and(&mut is_beyond_link))
        .filter_map(|path| Some(path.strip_prefix(root).ok()?.to_owned()))
        .filter(|path| !path.iter().any(|name| name == ".git"))
        .collect()
}

#[cfg(test)]
mod tests {
    use muleteer_core::StepId;

    use super::*;
    use crate::Remote;

    /// Withholds the files in its folder that hold a key.
    struct Keys(PathBuf);

    impl Discretion for Keys {
        fn withholds(&self, path: &Path) -> bool {
            fs::read_to_string(self.0.join(path)).is_ok_and(|text| text.contains("sk-"))
        }

        fn scrub(&self, _: &mut Value) {}
    }

    #[tokio::test]
    async fn a_file_that_comes_to_hold_a_key_neither_leaves_nor_is_overwritten() {
        let scratch = tempfile::tempdir().unwrap();
        let [root, depot, attic] = ["project", "depot", "attic"]
            .map(|name| scratch.path().canonicalize().unwrap().join(name));
        let git = Git::new([("PATH".into(), env!("PATH").into())].into());
        let depot = Depot::open(&git, &depot, Remote::new("unused").unwrap()).await.unwrap();
        let mut tree = Tree::new(&depot, &root, Arc::new(Keys(root.clone())));
        let file = root.join("live.env");
        fs::create_dir(&root).unwrap();
        let mut snapshot = async |text: &str| {
            fs::write(&file, text).unwrap();
            (tree.snapshot().await.unwrap(), tree.files().count())
        };

        let (base, sent) = snapshot("A=").await;
        let (theirs, _) = snapshot("A=step").await;
        let (_, sent_later) = snapshot("A=sk-canary").await;
        let merged = tree.merge(&base, &theirs, &StepId("s".into()), &attic).await.unwrap();

        assert_eq!((sent, sent_later), (1, 0));
        assert_eq!(merged.withheld, [Path::new("live.env")]);
        assert_eq!(fs::read_to_string(&file).unwrap(), "A=sk-canary");
    }
}
