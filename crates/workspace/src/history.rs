//! The states of scratch copies, kept so that any two can be compared once the copies are gone.

use std::ffi::OsStr;
use std::path::Path;

use muleteer_core::Fault;
use tempfile::TempDir;

use crate::{Git, cannot};

/// A repository of its own, so that nothing an agent does to a copy's repository matters.
pub struct History {
    git: Git,
    folder: TempDir,
}

/// The files of a tree at one moment.
#[derive(Clone, Debug)]
pub struct State(String);

/// What turns one state into another.
#[derive(Clone, Debug)]
pub struct Patch {
    /// The files that differ, from the root.
    pub files: Vec<String>,
    /// How many lines are added.
    pub added: u64,
    /// How many are removed.
    pub removed: u64,
    /// As a unified diff.
    pub text: String,
}

impl History {
    /// An empty one, in a new folder in `temp`. Dropping it removes it.
    pub async fn new(git: Git, temp: &Path) -> Result<Self, Fault> {
        let folder = tempfile::tempdir_in(temp).map_err(cannot("make a folder in", temp))?;
        git.run(folder.path(), &["init", "--quiet", "--bare", "--template="]).await?;
        Ok(Self { git, folder })
    }

    /// Turns to the tree at `root`, and records all that it holds.
    pub async fn begin(&self, root: &Path) -> Result<State, Fault> {
        self.run(root, &["read-tree", "--empty"]).await?;
        self.run(root, &["add", "--all", "--force"]).await?;
        self.run(root, &["write-tree"]).await.map(State)
    }

    /// Records that tree again, without the new files that it ignores.
    pub async fn end(&self, root: &Path) -> Result<State, Fault> {
        // Git fails on a pipe, or on a repository with no commit, and still adds all the rest.
        let _ = self.run(root, &["add", "--all", "--ignore-errors"]).await;
        self.run(root, &["write-tree"]).await.map(State)
    }

    /// How `to` differs from `from`.
    pub async fn patch(&self, from: &State, to: &State) -> Result<Patch, Fault> {
        let diff = async |form: &[&str]| {
            let start = ["-c", "core.quotePath=false", "diff-tree", "-r", &from.0, &to.0];
            self.run(self.folder.path(), &[&start, form].concat()).await
        };
        let (counts, mut text) = (diff(&["--numstat", "-z"]).await?, diff(&["--patch"]).await?);
        text.extend((!text.is_empty()).then_some('\n'));
        let mut patch = Patch { files: Vec::new(), added: 0, removed: 0, text };
        for entry in counts.split_terminator('\0') {
            if let [added, removed, file] = entry.splitn(3, '\t').collect::<Vec<_>>()[..] {
                // A binary file has a dash for each.
                patch.added += added.parse().unwrap_or(0);
                patch.removed += removed.parse().unwrap_or(0);
                patch.files.push(file.to_owned());
            }
        }
        Ok(patch)
    }

    async fn run(&self, root: &Path, arguments: &[&str]) -> Result<String, Fault> {
        let mut all =
            vec!["--work-tree=.".as_ref(), "--git-dir".as_ref(), self.folder.path().as_os_str()];
        all.extend(arguments.iter().map(OsStr::new));
        Ok(String::from_utf8_lossy(&self.git.run(root, &all).await?).into_owned())
    }
}
