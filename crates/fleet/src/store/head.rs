//! Sends the project's `HEAD`, so that `git diff` and `git log` work on a worker.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use muleteer_core::Fault;
use muleteer_os::blocking;
use muleteer_workspace::{Destination, SecretFilter};
use serde::{Deserialize, Serialize};

use super::{GitId, GitStore, check_id, text};
use crate::cannot;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) commit: GitId,
    /// `HEAD` if the project is on no branch.
    branch: String,
}

/// Maps each commit of the project that has been examined to the commit that is sent for it.
#[derive(Default)]
pub(crate) struct Heads(HashMap<GitId, GitId>);

impl Heads {
    /// The head to send for the project at `root`. The first call for a commit also returns a
    /// notice if its history is left out.
    pub(crate) async fn of(
        &mut self,
        store: &GitStore,
        root: &Path,
        filter: &SecretFilter,
    ) -> Result<(Option<Head>, Option<String>), Fault> {
        let Some(found) = ProjectHead::at(store, root).await else { return Ok((None, None)) };
        let ProjectHead { commit, branch, .. } = found.clone();
        if let Some(known) = self.0.get(&commit) {
            return Ok((Some(Head { commit: known.clone(), branch }), None));
        }
        borrow_objects(&store.folder, &found.objects)?;
        let reason = self.reason_to_omit_history(store, root, filter, &found).await?;
        let sent_commit = match reason {
            Some(_) => commit_without_history(store, root, filter, &commit).await?,
            None => commit.clone(),
        };
        self.0.insert(commit, sent_commit.clone());
        let notice = reason.map(|why| format!("workers get no git history, because {why}"));
        Ok((Some(Head { commit: sent_commit, branch }), notice))
    }

    async fn reason_to_omit_history(
        &self,
        store: &GitStore,
        root: &Path,
        filter: &SecretFilter,
        project: &ProjectHead,
    ) -> Result<Option<String>, Fault> {
        let promisors = ["config", "--get-regexp", r"^remote\..*\.promisor$"];
        if project.is_shallow || store.user_git.run(root, &promisors).await.is_ok() {
            return Ok(Some("this clone has only a part of it".to_owned()));
        }
        let mut log = ["log", "--format=", "--name-only", "--no-renames", "--diff-filter=A", "-z"]
            .into_iter()
            .chain(["--root", "-c", &project.commit, "--not"])
            .collect::<Vec<_>>();
        log.extend(self.0.iter().filter(|(own, sent)| own == sent).map(|(own, _)| own.as_str()));
        let secret =
            withheld(filter, store.git.paths(&store.folder, &log).await?).await.pop_first();
        Ok(secret.map(|path| format!("it holds {}", path.display())))
    }
}

impl Head {
    /// Makes `root` a repository that borrows the store's objects, and is at `head`.
    pub(crate) async fn init_repository(
        head: Option<&Self>,
        store: &GitStore,
        root: &Path,
    ) -> Result<(), Fault> {
        let git = &store.user_git;
        let branch = head.map(|head| head.branch.as_str()).filter(|branch| *branch != "HEAD");
        let init = ["init", "--quiet", "--template=", "--object-format=sha1", "--initial-branch"];
        git.run(root, &[&init[..], &[branch.unwrap_or("main")]].concat()).await?;
        borrow_objects(&root.join(".git"), &store.folder.join("objects"))?;
        if let Some(Self { commit, .. }) = head {
            check_id(commit)?;
            git.run(root, &["update-ref", "HEAD", commit]).await?;
            git.run(root, &["read-tree", commit]).await?;
        }
        Ok(())
    }

    /// Whether the repository at `root` is no longer at `head`.
    pub(crate) async fn has_moved(head: Option<&Self>, store: &GitStore, root: &Path) -> bool {
        store.user_git.commit(root, "HEAD").await.as_ref() != head.map(|head| &head.commit)
    }
}

#[derive(Clone)]
struct ProjectHead {
    objects: PathBuf,
    is_shallow: bool,
    commit: GitId,
    branch: String,
}

impl ProjectHead {
    /// `None` if there is no repository or no commit, or the repository does not use SHA-1.
    async fn at(store: &GitStore, root: &Path) -> Option<Self> {
        let question =
            "rev-parse --git-path objects --is-shallow-repository HEAD --abbrev-ref HEAD";
        let answer = store.user_git.run(root, &Vec::from_iter(question.split(' '))).await.ok()?;
        let mut lines = answer.split(|&byte| byte == b'\n');
        let objects = root.join(OsStr::from_bytes(lines.next()?));
        let mut words = lines.map(|line| text(line.to_vec()));
        let (is_shallow, commit, branch) = (words.next()? == "true", words.next()?, words.next()?);
        check_id(&commit).is_ok().then_some(Self { objects, is_shallow, commit, branch })
    }
}

/// A commit with no parent, and with the files of `commit` that `filter` does not withhold.
async fn commit_without_history(
    store: &GitStore,
    root: &Path,
    filter: &SecretFilter,
    commit: &str,
) -> Result<GitId, Fault> {
    let (git, _index) = store.with_temporary_index(root)?;
    git.run(root, &["read-tree", commit]).await?;
    let secrets = withheld(filter, git.paths(root, &["ls-files", "-z"]).await?).await;
    let remove = ["update-index", "--force-remove", "-z", "--stdin"];
    git.feed_paths(root, &remove, &secrets).await?;
    let files = git.text(root, &["write-tree"]).await?;
    store.commit(&files, &[], &format!("The files of {commit}").into()).await
}

async fn withheld(filter: &SecretFilter, paths: Vec<PathBuf>) -> BTreeSet<PathBuf> {
    let filter = filter.clone();
    blocking(move || {
        paths.into_iter().filter(|path| filter.withholds(path, Destination::Worker)).collect()
    })
    .await
}

/// Lets the repository whose git folder is `borrower` read `objects`.
fn borrow_objects(borrower: &Path, objects: &Path) -> Result<(), Fault> {
    let file = borrower.join("objects/info/alternates");
    let objects = objects.canonicalize().map_err(cannot("find", objects))?;
    let line = [objects.as_os_str().as_bytes(), b"\n"].concat();
    // Another git may be reading the file.
    if fs::read(&file).is_ok_and(|old| old == line) {
        return Ok(());
    }
    fs::write(&file, line).map_err(cannot("write", &file))
}
