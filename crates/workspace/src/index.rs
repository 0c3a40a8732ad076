//! Compares a work tree with its index, and stages changes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use muleteer_core::Fault;
use muleteer_os::blocking;

use crate::git::{SUBMODULE_MODE, TreeEntry};
use crate::listing::files_of;
use crate::{Git, byproducts, walk};

/// The index of the work tree at `root`.
#[derive(Clone, Copy)]
pub(crate) struct Index<'a> {
    pub(crate) git: &'a Git,
    pub(crate) root: &'a Path,
}

/// A path that differs from `HEAD`.
pub(crate) struct Difference {
    /// Relative to the root. A folder here is a repository, or is ignored as a whole.
    pub(crate) path: PathBuf,
    /// `HEAD` lacks the path.
    pub(crate) is_new: bool,
    pub(crate) is_untracked: bool,
    /// The path is a new byproduct. Only [`Index::changed_files`] sets this.
    pub(crate) is_byproduct: bool,
    is_staged: bool,
    /// The path's removal is staged.
    is_removal: bool,
}

#[derive(Default)]
pub(crate) struct IndexEntries {
    pub(crate) files: Vec<PathBuf>,
    /// Each submodule's folder and commit.
    pub(crate) gitlinks: Vec<(PathBuf, String)>,
}

impl Index<'_> {
    pub(crate) async fn entries(self) -> Result<IndexEntries, Fault> {
        let listing = self.git.run(self.root, &["ls-files", "-z", "--stage"]).await?;
        let mut entries = IndexEntries::default();
        for entry in listing.split(|&byte| byte == 0) {
            let Some(tab) = entry.iter().position(|&byte| byte == b'\t') else { continue };
            let path = PathBuf::from(OsStr::from_bytes(&entry[tab + 1..]));
            let facts = String::from_utf8_lossy(&entry[..tab]);
            let mut words = facts.split(' ');
            match words.next().zip(words.next()).and_then(|(mode, id)| TreeEntry::parse(mode, id)) {
                Some(entry) if entry.is_submodule() => entries.gitlinks.push((path, entry.id)),
                _ => entries.files.push(path),
            }
        }
        Ok(entries)
    }

    /// Runs `git status`. `ignored` is the value of its `--ignored`.
    pub(crate) async fn differences(self, ignored: &str) -> Result<Vec<Difference>, Fault> {
        // Entering a nested repository would run git under settings that an agent may have written.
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

    /// The differences that are not ignored. An untracked repository is listed file by file.
    ///
    /// Git would record only that repository's commit, which no other clone has.
    pub(crate) async fn changed_files(self) -> Result<Vec<Difference>, Fault> {
        let (root, differences) = (self.root.to_owned(), self.differences("no").await?);
        let found = blocking(move || {
            let files = differences.into_iter().flat_map(|it| it.into_files(&root));
            let with_byproduct = |file: Difference| {
                let byproduct = file.is_new.then(|| byproducts::holding(&root, &file.path));
                (byproduct.flatten().map(Path::to_owned), file)
            };
            Vec::from_iter(files.map(with_byproduct))
        });

        // A project that tracks its `node_modules` wants new files in there too.
        let (mut changed, mut is_tracked) = (Vec::new(), HashMap::new());
        for (byproduct, mut difference) in found.await {
            if let Some(byproduct) = byproduct {
                if !is_tracked.contains_key(&byproduct) {
                    is_tracked.insert(byproduct.clone(), self.is_in_head(&byproduct).await);
                }
                difference.is_byproduct = !is_tracked[&byproduct];
            }
            changed.push(difference);
        }
        Ok(changed)
    }

    async fn is_in_head(self, path: &Path) -> bool {
        let list = ["--literal-pathspecs", "ls-tree", "HEAD", "--"].map(OsStr::new);
        let list = [&list[..], &[path.as_os_str()]].concat();
        self.git.run(self.root, &list).await.is_ok_and(|found| !found.is_empty())
    }

    /// Stages the `wanted` changes, and unstages the `unwanted` ones.
    pub(crate) async fn stage(
        self,
        wanted: &[Difference],
        unwanted: &[Difference],
    ) -> Result<(), Fault> {
        let unstage = "--literal-pathspecs reset -q --pathspec-from-file=- --pathspec-file-nul";
        let staged = unwanted.iter().filter(|it| it.is_staged);
        self.feed(unstage, staged.map(|it| &it.path)).await?;
        // A staged removal needs no update. If the file still exists, it is listed again as
        // untracked.
        let wanted = wanted.iter().filter(|it| !it.is_removal);
        self.feed("update-index --add --remove --replace -z --stdin", wanted.map(|it| &it.path))
            .await
    }

    /// Clears `assume-unchanged` and `skip-worktree`, so that git sees changes to those files.
    pub(crate) async fn unhide(self) -> Result<(), Fault> {
        let listing = self.git.run(self.root, &["ls-files", "-z", "-v"]).await?;
        let entries =
            listing.split(|&byte| byte == 0).filter_map(|entry| entry.split_at_checked(2));
        let hidden = entries.filter(|(tag, _)| matches!(*tag, b"h " | b"s " | b"S "));
        let mut hidden =
            Vec::from_iter(hidden.map(|(_, path)| PathBuf::from(OsStr::from_bytes(path))));
        // A sparse checkout uses the same flag for the files that it leaves out.
        hidden.retain(|path| self.root.join(path).is_file());
        self.feed("update-index --no-assume-unchanged -z --stdin", hidden.iter()).await?;
        self.feed("update-index --no-skip-worktree -z --stdin", hidden.iter()).await
    }

    /// Removes `paths` from the index, and leaves the files.
    pub(crate) async fn remove(self, paths: &[PathBuf]) -> Result<(), Fault> {
        self.feed("update-index --force-remove -z --stdin", paths.iter()).await
    }

    pub(crate) async fn set_gitlink(self, path: &Path, commit: &str) -> Result<(), Fault> {
        let mode = format!("{SUBMODULE_MODE:o}");
        let set = ["update-index", "--cacheinfo", &mode, commit].map(OsStr::new);
        self.git.run(self.root, &[&set[..], &[path.as_os_str()]].concat()).await.map(drop)
    }

    pub(crate) async fn write_tree(self) -> Result<String, Fault> {
        self.git.text(self.root, &["write-tree"]).await
    }

    async fn feed(self, command: &str, paths: impl Iterator<Item = &PathBuf>) -> Result<(), Fault> {
        self.git.feed_paths(self.root, &Vec::from_iter(command.split(' ')), paths).await
    }
}

impl Difference {
    /// Expands an untracked repository to its files. Blocks.
    fn into_files(self, root: &Path) -> Vec<Self> {
        let folder = root.join(&self.path);
        if !self.is_untracked || folder.is_symlink() || !folder.is_dir() {
            return vec![self];
        }
        if is_linked_worktree(&folder) {
            return Vec::new();
        }
        let paths =
            files_of(&walk(&folder)).filter_map(|it| Some(it.strip_prefix(root).ok()?.into()));
        paths.map(|path| Self { path, ..self }).collect()
    }
}

/// Claude Code keeps linked worktrees inside a project.
fn is_linked_worktree(folder: &Path) -> bool {
    crate::folder::git_link(folder).is_some_and(|record| record.join("commondir").exists())
}
