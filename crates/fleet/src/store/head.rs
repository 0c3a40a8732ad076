//! The commit that a project is at. It travels, so that `git diff` and `git log` work on a worker.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use muleteer_core::Fault;
use muleteer_os::blocking;
use serde::{Deserialize, Serialize};

use super::{GitId, GitStore, Tree, check_id, nul_separated, text};
use crate::cannot;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) commit: GitId,
    /// `HEAD` if it is on no branch.
    branch: String,
}

/// The commit that travels for each commit that has been looked into.
#[derive(Default)]
pub(crate) struct Heads(HashMap<GitId, GitId>);

impl Heads {
    /// The head of `tree`, and the first time, why its history stays behind, if it does.
    pub(crate) async fn of(
        &mut self,
        store: &GitStore,
        tree: &Tree,
    ) -> Result<(Option<Head>, Option<String>), Fault> {
        let Some(found) = Repository::at(store, &tree.root).await else { return Ok((None, None)) };
        let Repository { commit, branch, .. } = found.clone();
        if let Some(known) = self.0.get(&commit) {
            return Ok((Some(Head { commit: known.clone(), branch }), None));
        }
        borrow(&store.folder, &found.objects)?;
        let obstacle = self.obstacle(store, tree, &found).await?;
        let travels = match obstacle {
            Some(_) => commit_without_history(store, tree, &commit).await?,
            None => commit.clone(),
        };
        self.0.insert(commit, travels.clone());
        let notice = obstacle.map(|why| format!("workers get no git history, because {why}"));
        Ok((Some(Head { commit: travels, branch }), notice))
    }

    async fn obstacle(
        &self,
        store: &GitStore,
        tree: &Tree,
        repository: &Repository,
    ) -> Result<Option<String>, Fault> {
        let promisors = ["config", "--get-regexp", r"^remote\..*\.promisor$"];
        if repository.is_shallow || store.plain.run(&tree.root, &promisors).await.is_ok() {
            return Ok(Some("this clone has only a part of it".to_owned()));
        }
        let mut log = ["log", "--format=", "--name-only", "--no-renames", "--diff-filter=A", "-z"]
            .into_iter()
            .chain(["--root", "-c", &repository.commit, "--not"])
            .collect::<Vec<_>>();
        log.extend(self.0.iter().filter(|(own, sent)| own == sent).map(|(own, _)| own.as_str()));
        let secret = withheld(tree, store.git.paths(&store.folder, &log).await?).await.pop_first();
        Ok(secret.map(|path| format!("it holds {}", path.display())))
    }
}

impl Head {
    /// Makes `root` a repository that borrows the depot's objects, and is at `head`.
    pub(crate) async fn init_repository(
        head: Option<&Self>,
        store: &GitStore,
        root: &Path,
    ) -> Result<(), Fault> {
        let git = &store.plain;
        let branch = head.map(|head| head.branch.as_str()).filter(|branch| *branch != "HEAD");
        let init = ["init", "--quiet", "--template=", "--object-format=sha1", "--initial-branch"];
        git.run(root, &[&init[..], &[branch.unwrap_or("main")]].concat()).await?;
        borrow(&root.join(".git"), &store.folder.join("objects"))?;
        if let Some(Self { commit, .. }) = head {
            check_id(commit)?;
            git.run(root, &["update-ref", "HEAD", commit]).await?;
            git.run(root, &["read-tree", commit]).await?;
        }
        Ok(())
    }

    /// Whether the repository at `root` is no longer at `head`.
    pub(crate) async fn has_moved(head: Option<&Self>, store: &GitStore, root: &Path) -> bool {
        store.plain.commit(root, "HEAD").await.as_ref() != head.map(|head| &head.commit)
    }
}

#[derive(Clone)]
struct Repository {
    objects: PathBuf,
    is_shallow: bool,
    commit: GitId,
    branch: String,
}

impl Repository {
    /// Absent where there is no repository, no commit, or a kind of commit that a depot cannot hold.
    async fn at(store: &GitStore, root: &Path) -> Option<Self> {
        let question =
            "rev-parse --git-path objects --is-shallow-repository HEAD --abbrev-ref HEAD";
        let answer = store.plain.run(root, &Vec::from_iter(question.split(' '))).await.ok()?;
        let mut lines = answer.split(|&byte| byte == b'\n');
        let objects = root.join(OsStr::from_bytes(lines.next()?));
        let mut words = lines.map(|line| text(line.to_vec()));
        let (is_shallow, commit, branch) = (words.next()? == "true", words.next()?, words.next()?);
        check_id(&commit).is_ok().then_some(Self { objects, is_shallow, commit, branch })
    }
}

/// A commit with no parent, and with those files of `commit` that may travel.
async fn commit_without_history(
    store: &GitStore,
    tree: &Tree,
    commit: &str,
) -> Result<GitId, Fault> {
    let scratch = tempfile::tempdir_in(&store.folder).map_err(cannot("write in", &store.folder))?;
    let (git, root) =
        (tree.git.pointed("GIT_INDEX_FILE", &scratch.path().join("index")), &tree.root);
    git.run(root, &["read-tree", commit]).await?;
    let secrets = withheld(tree, git.paths(root, &["ls-files", "-z"]).await?).await;
    let remove = ["update-index", "--force-remove", "-z", "--stdin"];
    git.feed(root, &remove, &nul_separated(&secrets)).await?;
    let files = git.text(root, &["write-tree"]).await?;
    store.commit(&files, &[], &format!("The files of {commit}").into()).await
}

async fn withheld(tree: &Tree, paths: Vec<PathBuf>) -> BTreeSet<PathBuf> {
    let filter = tree.filter.clone();
    blocking(move || {
        paths
            .into_iter()
            .filter(|path| filter.withholds(path, muleteer_workspace::Destination::Worker))
            .collect()
    })
    .await
}

/// Lets the repository whose git folder is `borrower` read `objects`.
fn borrow(borrower: &Path, objects: &Path) -> Result<(), Fault> {
    let file = borrower.join("objects/info/alternates");
    let objects = objects.canonicalize().map_err(cannot("find", objects))?;
    let line = [objects.as_os_str().as_bytes(), b"\n"].concat();
    // Another git may be reading it.
    if fs::read(&file).is_ok_and(|old| old == line) {
        return Ok(());
    }
    fs::write(&file, line).map_err(cannot("write", &file))
}
