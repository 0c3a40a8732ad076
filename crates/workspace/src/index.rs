//! How a work tree differs from its index, and bringing the index up to date.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use muleteer_core::Fault;

use crate::listing::files_of;
use crate::{Git, byproducts, walk};

const GITLINK: &str = "160000";

/// The index of the work tree at `root`.
#[derive(Clone, Copy)]
pub(crate) struct Index<'a> {
    pub(crate) git: &'a Git,
    pub(crate) root: &'a Path,
}

/// A path that differs from `HEAD`.
pub(crate) struct Difference {
    /// From the root. It is a folder if that is a repository, or is ignored as a whole.
    pub(crate) path: PathBuf,
    /// `HEAD` lacks it.
    pub(crate) is_new: bool,
    pub(crate) is_untracked: bool,
    /// It is new, and something that tools make. Only [`Index::changed_files`] tells.
    pub(crate) is_byproduct: bool,
    is_staged: bool,
    /// Its removal is staged.
    is_removal: bool,
}

/// What an index holds.
#[derive(Default)]
pub(crate) struct Entries {
    pub(crate) files: Vec<PathBuf>,
    /// Each submodule's folder and commit.
    pub(crate) gitlinks: Vec<(PathBuf, String)>,
}

impl Index<'_> {
    pub(crate) async fn entries(self) -> Result<Entries, Fault> {
        let listing = self.git.run(self.root, &["ls-files", "-z", "--stage"]).await?;
        let mut entries = Entries::default();
        for entry in listing.split(|&byte| byte == 0) {
            let Some(tab) = entry.iter().position(|&byte| byte == b'\t') else { continue };
            let path = PathBuf::from(OsStr::from_bytes(&entry[tab + 1..]));
            let facts = String::from_utf8_lossy(&entry[..tab]);
            match facts.split(' ').collect::<Vec<_>>()[..] {
                [GITLINK, commit, _] => entries.gitlinks.push((path, commit.to_owned())),
                _ => entries.files.push(path),
            }
        }
        Ok(entries)
    }

    /// All that differs. `ignored` is a value of `git status --ignored`.
    pub(crate) async fn differences(self, ignored: &str) -> Result<Vec<Difference>, Fault> {
        // Looking into a repository inside would run it under settings that an agent may have written.
        let status = "--no-optional-locks status --porcelain -z --no-renames --untracked-files=all \
                      --ignore-submodules=dirty";
        let ignored = format!("--ignored={ignored}");
        let status = Vec::from_iter(status.split_whitespace().chain([&*ignored]));
        let listing = self.git.run(self.root, &status).await?;
        let lines = listing.split(|&byte| byte == 0).filter_map(|line| line.split_at_checked(3));
        let differences = lines.map(|(code, path)| {
            let is_untracked = matches!(code[0], b'?' | b'!');
            Difference {
                path: Path::new(OsStr::from_bytes(path)).components().collect(),
                is_new: is_untracked || matches!(code, [b'A', b' ' | b'M' | b'D', _] | b" A "),
                is_staged: !is_untracked && (code[0] != b' ' || code[1] == b'A'),
                is_untracked,
                is_byproduct: false,
                is_removal: code == b"D  ",
            }
        });
        Ok(differences.collect())
    }

    /// The differences that are not ignored, with the files of an untracked repository one by one.
    ///
    /// Git would record only such a repository's commit, which no other clone has.
    pub(crate) async fn changed_files(self) -> Result<Vec<Difference>, Fault> {
        let mut changed = Vec::new();
        for difference in self.differences("no").await? {
            let folder = self.root.join(&difference.path);
            if !difference.is_untracked || folder.is_symlink() || !folder.is_dir() {
                changed.push(difference);
            } else if !is_linked_worktree(&folder) {
                let files = files_of(&walk(&folder));
                let paths = files.filter_map(|it| Some(it.strip_prefix(self.root).ok()?.into()));
                changed.extend(paths.map(|path| Difference { path, ..difference }));
            }
        }

        // A project that tracks its `node_modules` wants new files in there too.
        let mut tracked = HashMap::new();
        for difference in changed.iter_mut().filter(|it| it.is_new) {
            let Some(top) = byproducts::holding(self.root, &difference.path) else { continue };
            if !tracked.contains_key(top) {
                let list = ["--literal-pathspecs", "ls-tree", "HEAD", "--"].map(OsStr::new);
                let list = [&list[..], &[top.as_os_str()]].concat();
                let found = self.git.run(self.root, &list).await.is_ok_and(|it| !it.is_empty());
                tracked.insert(top.to_owned(), found);
            }
            difference.is_byproduct = !tracked[top];
        }
        Ok(changed)
    }

    /// Stages each change that is no byproduct and `is_wanted`, and unstages the others.
    pub(crate) async fn stage(
        self,
        mut is_wanted: impl FnMut(&Difference) -> bool,
    ) -> Result<(), Fault> {
        let (wanted, unwanted): (Vec<_>, Vec<_>) = self
            .changed_files()
            .await?
            .into_iter()
            .partition(|it| !it.is_byproduct && is_wanted(it));
        let unstage = "--literal-pathspecs reset -q --pathspec-from-file=- --pathspec-file-nul";
        let staged = unwanted.iter().filter(|it| it.is_staged);
        self.feed(unstage, staged.map(|it| &it.path)).await?;
        // A file that was only taken out of the index is listed again if it is to come back.
        let wanted = wanted.iter().filter(|it| !it.is_removal);
        self.feed("update-index --add --remove --replace -z --stdin", wanted.map(|it| &it.path))
            .await
    }

    /// Makes git look again at the files that it was told to take for unchanged.
    pub(crate) async fn unhide(self) -> Result<(), Fault> {
        let listing = self.git.run(self.root, &["ls-files", "-z", "-v"]).await?;
        let entries =
            listing.split(|&byte| byte == 0).filter_map(|entry| entry.split_at_checked(2));
        let hidden = entries.filter(|(tag, _)| matches!(*tag, b"h " | b"s " | b"S "));
        let mut hidden =
            Vec::from_iter(hidden.map(|(_, path)| PathBuf::from(OsStr::from_bytes(path))));
        // A sparse checkout hides the files that it leaves out in the same way.
        hidden.retain(|path| self.root.join(path).is_file());
        self.feed("update-index --no-assume-unchanged -z --stdin", hidden.iter()).await?;
        self.feed("update-index --no-skip-worktree -z --stdin", hidden.iter()).await
    }

    /// Takes `paths` out, and leaves their files.
    pub(crate) async fn remove(self, paths: &[PathBuf]) -> Result<(), Fault> {
        self.feed("update-index --force-remove -z --stdin", paths.iter()).await
    }

    pub(crate) async fn set_gitlink(self, path: &Path, commit: &str) -> Result<(), Fault> {
        let set = ["update-index", "--cacheinfo", GITLINK, commit].map(OsStr::new);
        self.git.run(self.root, &[&set[..], &[path.as_os_str()]].concat()).await.map(drop)
    }

    pub(crate) async fn write_tree(self) -> Result<String, Fault> {
        self.git.text(self.root, &["write-tree"]).await
    }

    async fn feed(self, command: &str, paths: impl Iterator<Item = &PathBuf>) -> Result<(), Fault> {
        let ended = paths.flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0]));
        let input = Vec::from_iter(ended);
        if !input.is_empty() {
            self.git.feed(self.root, &Vec::from_iter(command.split(' ')), &input).await?;
        }
        Ok(())
    }
}

/// Such as those that Claude Code keeps inside a project.
fn is_linked_worktree(folder: &Path) -> bool {
    crate::folder::git_link(folder).is_some_and(|record| record.join("commondir").exists())
}
