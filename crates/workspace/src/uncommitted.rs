//! Records the user's uncommitted work for agents to start from, and takes it out of their commits.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, text};
use muleteer_os::blocking;

use crate::folder::copy;
use crate::index::{Difference, Index};
use crate::repository::Repository;
use crate::{cannot, has_git};

/// A larger untracked file is taken for data, which would stay in the user's repository for good.
const LARGEST_MIB: u64 = 64;
const MESSAGE: &str = "Uncommitted changes that the agents started from\n";

/// Where agents start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Base {
    /// The commit at which the agents' branch begins.
    pub head: String,
    /// The commit that agents see: `head`, or a child of it with the user's uncommitted work.
    pub commit: String,
}

/// The user's changes, by whether they go into the commit that agents start from.
#[derive(Default)]
struct SortedChanges {
    wanted: Vec<Difference>,
    unwanted: Vec<Difference>,
    /// The absolute paths of the unwanted files that the user would expect agents to get.
    to_report: Vec<PathBuf>,
}

impl Base {
    /// A start with no uncommitted work.
    pub fn at(commit: &str) -> Self {
        Self { head: commit.to_owned(), commit: commit.to_owned() }
    }
}

impl Repository {
    /// Commits the files as the user sees them, without changing a file, the index or a branch.
    ///
    /// Adds to `notices` what the user should know.
    pub(crate) async fn record_files(&self, notices: &mut Vec<String>) -> Result<Base, Fault> {
        let mut left_out = Vec::new();
        let base = self.record(&mut left_out).await?;
        if base.commit != base.head {
            notices.push("the agents start from your files, uncommitted changes included".into());
        }
        if !left_out.is_empty() {
            notices.push(format!(
                "the agents do not get your changes to {}: each holds secrets, cannot be read, \
                 or is untracked and over {LARGEST_MIB} MiB",
                text::some_of(left_out.iter().map(|path| path.display()))
            ));
        }
        Ok(base)
    }

    async fn record(&self, left_out: &mut Vec<PathBuf>) -> Result<Base, Fault> {
        let (root, head) = (&self.root, self.head().await?);
        let scratch = self.scratch_folder()?;
        let file = scratch.path().join("index");
        let (git, users_index) = (self.git.with_index(&file), self.git_dir.join("index"));
        blocking(move || copy(&users_index, &file).map_err(cannot("write", &file))).await?;
        let index = Index { git: &git, root };
        index.unhide().await?;

        let (repository, changes) = (self.clone(), index.changed_files().await?);
        let SortedChanges { wanted, unwanted, to_report } =
            blocking(move || repository.sort_changes(changes)).await;
        left_out.extend(to_report);
        index.stage(&wanted, &unwanted).await?;
        for (path, _) in index.entries().await?.gitlinks {
            let Some(submodule) = self.submodule(&path).await else { continue };
            let base = Box::pin(submodule.record(left_out)).await?;
            if base.commit != base.head {
                submodule.pin_commit(&base.commit).await?;
                index.set_gitlink(&path, &base.commit).await?;
            }
        }
        let commit = self.git.commit_tree(root, &index.write_tree().await?, &head, MESSAGE).await?;
        Ok(Base { head, commit })
    }

    /// Blocks, to search new files for keys.
    fn sort_changes(&self, changes: Vec<Difference>) -> SortedChanges {
        let mut sorted = SortedChanges::default();
        for change in changes {
            let (file, is_new) = (self.root.join(&change.path), change.is_new);
            // An untracked secret is copied into the worktree instead.
            let is_skipped = change.is_byproduct || (is_new && self.is_secret(&change.path, true));
            let is_unfit = |found: Metadata| {
                found.is_file()
                    && ((is_new && found.len() > LARGEST_MIB << 20)
                        || (!is_new && self.is_secret(&change.path, false))
                        || File::open(&file).is_err())
            };
            if is_skipped {
                sorted.unwanted.push(change);
            } else if file.symlink_metadata().is_ok_and(is_unfit) {
                sorted.to_report.push(file);
                sorted.unwanted.push(change);
            } else {
                sorted.wanted.push(change);
            }
        }
        sorted
    }

    /// The untracked files that [`record_files`](Self::record_files) leaves out as secrets.
    pub(crate) async fn untracked_secrets(&self) -> Result<Vec<PathBuf>, Fault> {
        let changed = Index { git: &self.project_git, root: &self.root }.changed_files().await?;
        let new = changed.into_iter().filter(|it| it.is_new && !it.is_byproduct).map(|it| it.path);
        let repository = self.clone();
        Ok(blocking(move || new.filter(|path| repository.is_secret(path, true)).collect()).await)
    }

    /// The user's copy of the submodule at `path`, if it is checked out.
    pub(crate) async fn submodule(&self, path: &Path) -> Option<Self> {
        let root = self.root.join(path);
        let mut found =
            has_git(&root).then_some(Self::open(&self.project_git, &root))?.await.ok()?;
        found.secrets = self.secrets.as_ref().map(|filter| filter.for_submodule(path));
        found.head().await.is_ok().then_some(found)
    }

    /// A base at `head` plus the changes in the commit `uncommitted`. If they conflict, `head`
    /// alone.
    pub(crate) async fn with_uncommitted(
        &self,
        head: &str,
        uncommitted: &str,
    ) -> Result<Base, Fault> {
        let parent = self.git.text(&self.root, &["rev-parse", &format!("{uncommitted}^")]).await?;
        let commit = if parent == head {
            uncommitted.to_owned()
        } else if let Some(tree) = self.apply_diff(&parent, uncommitted, head).await? {
            self.git.commit_tree(&self.root, &tree, head, MESSAGE).await?
        } else {
            head.to_owned()
        };
        Ok(Base { head: head.to_owned(), commit })
    }

    /// Rebases the agents' commits up to `tip` onto `base.head`. `None` if they need the user's
    /// work.
    ///
    /// The same commits always give the same result.
    pub(crate) async fn without_uncommitted(
        &self,
        base: &Base,
        tip: &str,
    ) -> Result<Option<String>, Fault> {
        let (Self { git, root, .. }, Base { head, commit: start }) = (self, base);
        if head == start {
            return Ok(Some(tip.to_owned()));
        }
        if !git.contains(root, tip, start).await {
            // An agent rewrote the history, perhaps by amending, so only the final files can be
            // carried over.
            let Some(tree) = self.apply_diff(start, tip, head).await? else { return Ok(None) };
            return self.recommit(tip, &tree, |_| vec![head.clone()]).await.map(Some);
        }
        let range = format!("{start}..{tip}");
        let list = ["rev-list", "--ancestry-path", "--topo-order", "--reverse", &range];
        let mut copies = HashMap::from([(start.clone(), head.clone())]);
        for commit in git.text(root, &list).await?.lines() {
            let Some(tree) = self.apply_diff(start, commit, head).await? else { return Ok(None) };
            let parents = |old: Vec<String>| {
                old.into_iter().map(|it| copies.get(&it).cloned().unwrap_or(it)).collect()
            };
            let copy = self.recommit(commit, &tree, parents).await?;
            copies.insert(commit.to_owned(), copy);
        }
        Ok(copies.remove(tip))
    }

    /// The tree of `onto` with the change from `from` to `to`, unless they conflict.
    async fn apply_diff(&self, from: &str, to: &str, onto: &str) -> Result<Option<String>, Fault> {
        let (root, scratch) = (&self.root, self.scratch_folder()?);
        let git = self.git.with_index(&scratch.path().join("index"));
        let diff = ["diff-tree", "--patch", "--binary", "--ignore-submodules=none", from, to];
        let mut patch = git.run(root, &diff).await?;
        git.run(root, &["read-tree", onto]).await?;
        if !patch.is_empty() {
            patch.push(b'\n');
            let apply = "-c rerere.enabled=false apply --cached --3way --whitespace=nowarn";
            if git.feed(root, &Vec::from_iter(apply.split(' ')), &patch).await.is_err() {
                return Ok(None);
            }
        }
        Index { git: &git, root }.write_tree().await.map(Some)
    }

    /// A commit with the message, authors and dates of `commit`, and no signature.
    async fn recommit(
        &self,
        commit: &str,
        tree: &str,
        parents: impl FnOnce(Vec<String>) -> Vec<String>,
    ) -> Result<String, Fault> {
        let old = self.git.run(&self.root, &["cat-file", "commit", commit]).await?;
        let mut lines = old.split(|&byte| byte == b'\n');
        let headers = Vec::from_iter(lines.by_ref().take_while(|line| !line.is_empty()));
        let old_parents = headers.iter().filter_map(|line| line.strip_prefix(b"parent "));
        let parents = parents(old_parents.map(|it| String::from_utf8_lossy(it).into()).collect());

        let mut new = format!("tree {tree}\n").into_bytes();
        new.extend(parents.iter().flat_map(|parent| format!("parent {parent}\n").into_bytes()));
        let kept = ["author ", "committer ", "encoding "].map(str::as_bytes);
        let kept = headers.into_iter().filter(|line| kept.iter().any(|it| line.starts_with(it)));
        new.extend(kept.chain([&b""[..]]).chain(lines).flat_map(|line| [line, b"\n"].concat()));
        let store = ["hash-object", "-t", "commit", "-w", "--stdin"];
        Ok(String::from_utf8_lossy(&self.git.feed(&self.root, &store, &new).await?).into_owned())
    }

    /// The folder is inside the git folder, since Muleteer may have no other disk that it can write
    /// the user's data to.
    fn scratch_folder(&self) -> Result<tempfile::TempDir, Fault> {
        let made = tempfile::Builder::new().prefix("muleteer-").tempdir_in(&self.common_dir);
        made.map_err(cannot("write in", &self.common_dir))
    }
}

/// What to tell the user about a `branch` that could not be kept free of their uncommitted work.
pub fn holds_uncommitted(branch: &str) -> String {
    format!(
        "branch {branch} has a commit with your uncommitted changes too, since the agents' work \
         does not apply without them"
    )
}
