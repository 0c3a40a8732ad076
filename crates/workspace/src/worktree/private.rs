//! The git folder that agents work in. It copies a repository's references and borrows its objects.
//!
//! No gate rule can see what a script does with git. Here a script may move, delete or stash
//! anything, and the user's repository, which the sandbox keeps read-only, stays as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use muleteer_core::Fault;
use muleteer_os::{blocking, list_folder};

use crate::folder::{copy, entries, read_paths, remove, remove_locks, write, write_paths};
use crate::repository::Repository;
use crate::{Git, cannot};

/// The file that names the user's git folder which this one stands in for.
const ORIGINAL: &str = "muleteer-lender";
/// The file that lists the references as they were copied.
const COPIED_REFS: &str = "muleteer-refs";
const STASH: &str = "refs/stash";
/// The references that belong to one work tree, or to Muleteer.
const NOT_COPIED: [&str; 5] =
    [STASH, "refs/bisect/", "refs/muleteer/", "refs/rewritten/", "refs/worktree/"];
/// Git's own folders. Any other folder belongs to a tool, such as git-crypt or Git LFS.
const GIT_FOLDERS: &str = "branches fsmonitor--daemon hooks info logs lost-found modules objects \
                           rebase-apply rebase-merge refs reftable remotes rr-cache sequencer worktrees";

/// Commits by the full name of their reference.
pub(crate) type Refs = BTreeMap<String, String>;

/// The folder need not exist yet.
#[derive(Clone)]
pub(crate) struct PrivateGit {
    pub(crate) folder: PathBuf,
    /// The work tree.
    pub(crate) root: PathBuf,
    /// Pinned to `folder` and `root`, whatever the work tree's `.git` says.
    pub(crate) git: Git,
}

impl PrivateGit {
    pub(crate) fn new(git: &Git, folder: &Path, root: &Path) -> Self {
        Self { folder: folder.to_owned(), root: root.to_owned(), git: git.pinned(folder, root) }
    }

    /// The git folder that `folder` stands in for. `None` if `folder` is not a private one.
    pub(crate) fn original(folder: &Path) -> Option<PathBuf> {
        read_paths(&folder.join(ORIGINAL)).pop()
    }

    /// Creates or updates the folder to stand in for `original`, a git folder of `repository`.
    ///
    /// Existing objects, index and stash are kept. The caller must then call [`Self::set_head`].
    pub(crate) async fn prepare(
        &self,
        repository: &Repository,
        original: &Path,
    ) -> Result<(), Fault> {
        let list = ["for-each-ref", "--format=%(objectname) %(refname) %(symref)"];
        let listing = repository.project_git.text(&repository.root, &list).await?;
        let format = repository.git.text(&repository.root, &["rev-parse", "--show-object-format"]);
        let config = config(&format.await?, &repository.common_dir, original);
        let (private, repository, original) =
            (self.clone(), repository.clone(), original.to_owned());
        blocking(move || private.write_files(&repository, &original, &listing, &config)).await
    }

    /// `listing` is the output of `for-each-ref`.
    fn write_files(
        &self,
        repository: &Repository,
        original: &Path,
        listing: &str,
        config: &[u8],
    ) -> Result<(), Fault> {
        let (mut refs, mut aliases) = (Refs::new(), Vec::new());
        for line in listing.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                [_, name, _] if NOT_COPIED.iter().any(|start| name.starts_with(start)) => {}
                [commit, name, ""] => drop(refs.insert(name.to_owned(), commit.to_owned())),
                [_, name, target] => aliases.push((name, target)),
                _ => {}
            }
        }
        self.lay_out(repository, original).map_err(cannot("write in", &self.folder))?;
        write(&self.folder.join("config"), config)?;
        let lines = String::from_iter(refs.iter().map(|(name, id)| format!("{id} {name}\n")));
        write(&self.folder.join("packed-refs"), &lines)?;
        write(&self.folder.join(COPIED_REFS), &lines)?;
        for (name, target) in aliases {
            write(&self.folder.join(name), format!("ref: {target}\n"))?;
        }
        if let Some(top) = self.stashes().last() {
            write(&self.folder.join(STASH), format!("{top}\n"))?;
        }
        link_tools(repository, &self.folder)?;
        write_paths(&self.folder.join(ORIGINAL), &[original.to_owned()])
    }

    fn lay_out(&self, repository: &Repository, original: &Path) -> io::Result<()> {
        let (folder, common) = (&self.folder, &repository.common_dir);
        for name in ["refs", "info", "hooks", "shallow", "config.worktree", "commondir"] {
            remove(&folder.join(name))?;
        }
        for name in ["refs", "info", "objects/info"] {
            fs::create_dir_all(folder.join(name))?;
        }
        let borrowed = [common.join("objects").as_os_str().as_bytes(), b"\n"].concat();
        muleteer_os::replace(&folder.join("objects/info/alternates"), &borrowed)?;
        symlink(common.join("hooks"), folder.join("hooks"))?;
        for name in ["shallow", "info/exclude", "info/attributes", "info/grafts"] {
            // The user's file may be a link.
            let real = common.join(name).canonicalize();
            real.map_or(Ok(()), |real| copy(&real, &folder.join(name)))?;
        }
        copy(&original.join("info/sparse-checkout"), &folder.join("info/sparse-checkout"))
    }

    /// Points `HEAD` at `branch`, or detaches it at `commit`. The work tree does not change.
    pub(crate) fn set_head(&self, branch: Option<&str>, commit: &str) -> Result<(), Fault> {
        let head = branch.map_or_else(|| commit.to_owned(), |it| format!("ref: refs/heads/{it}"));
        write(&self.folder.join("HEAD"), head + "\n")
    }

    pub(crate) fn set_branch(&self, branch: &str, commit: &str) -> Result<(), Fault> {
        write(&self.folder.join("refs/heads").join(branch), format!("{commit}\n"))
    }

    /// Sets a reference to what it has become on the user's side, so that it counts as copied.
    pub(crate) async fn adopt_ref(&self, name: &str, commit: &str) -> Result<(), Fault> {
        let file = self.folder.join(COPIED_REFS);
        let copied = fs::read_to_string(&file).unwrap_or_default();
        write(&file, format!("{copied}{commit} {name}\n"))?;
        self.ask(&["update-ref", name, commit]).await.map(drop)
    }

    /// Deletes a reference that is gone on the user's side, if it is still at `commit`.
    pub(crate) async fn forget_ref(&self, name: &str, commit: &str) {
        let _ = self.ask(&["update-ref", "-d", name, commit]).await;
    }

    /// The references as [`Self::prepare`] copied them.
    pub(crate) fn copied_refs(&self) -> Refs {
        parse(&fs::read_to_string(self.folder.join(COPIED_REFS)).unwrap_or_default())
    }

    /// The branches and tags that are new or have moved.
    pub(crate) async fn changed_refs(&self) -> Result<Refs, Fault> {
        let list = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags"];
        let (mut refs, copied) = (parse(&self.ask(&list).await?), self.copied_refs());
        refs.retain(|name, commit| copied.get(name) != Some(commit));
        Ok(refs)
    }

    /// The current branch and commit.
    pub(crate) async fn head(&self) -> (Option<String>, Option<String>) {
        let text = fs::read_to_string(self.folder.join("HEAD")).unwrap_or_default();
        let branch = text.trim_end().strip_prefix("ref: refs/heads/").map(str::to_owned);
        (branch, self.ask(&["rev-parse", "--verify", "--quiet", "HEAD^{commit}"]).await.ok())
    }

    /// The stash's commits, oldest first.
    pub(crate) fn stashes(&self) -> Vec<String> {
        self.log(STASH).filter_map(|line| Some(line.split(' ').nth(1)?.to_owned())).collect()
    }

    /// The commits that a detached `HEAD` switched away from. Only git's reflog records them.
    pub(crate) fn abandoned(&self) -> Vec<String> {
        let left = self.log("HEAD").filter_map(|line| {
            let (old, _) = line.split_once(' ')?;
            line.contains(&format!("\tcheckout: moving from {old} ")).then(|| old.to_owned())
        });
        left.collect()
    }

    /// The last commit of every line of work: changed references, `HEAD`, stashes and abandoned
    /// commits.
    pub(crate) async fn tips(&self) -> Result<BTreeSet<String>, Fault> {
        let named = self.changed_refs().await?.into_values().chain(self.head().await.1);
        Ok(named.chain(self.stashes()).chain(self.abandoned()).collect())
    }

    /// Gives `repository` the objects that were made here.
    ///
    /// A fetch would miss those that only the index or an unfinished rebase refers to.
    pub(crate) async fn send_objects(&self, repository: &Repository) -> Result<(), Fault> {
        let (private, repository) = (self.clone(), repository.clone());
        blocking(move || private.link_objects(&repository)).await
    }

    fn link_objects(&self, repository: &Repository) -> Result<(), Fault> {
        let is_hex = |name: &OsStr| name.as_bytes().iter().all(u8::is_ascii_hexdigit);
        let mut files = Vec::new();
        for part in entries(&self.folder.join("objects")) {
            let name = part.file_name();
            if part.file_type().is_ok_and(|it| it.is_dir()) && (name == "pack" || is_hex(&name)) {
                let found = entries(&part.path())
                    .filter(|file| file.file_type().is_ok_and(|kind| kind.is_file()))
                    .map(|file| file.file_name())
                    .filter(|file| is_hex(file) || file.as_bytes().starts_with(b"pack-"));
                files.extend(found.map(|file| Path::new("objects").join(&name).join(file)));
            }
        }
        // Indexes go last, since git takes a pack for complete once it has one.
        files.sort_by_key(|file| file.extension() == Some("idx".as_ref()));
        for file in files {
            let (from, to) = (self.folder.join(&file), repository.common_dir.join(&file));
            let link = || fs::create_dir_all(to.with_file_name("")).and(fs::hard_link(&from, &to));
            if !to.exists() && link().is_err() {
                let copied =
                    muleteer_os::replace_with(&to, |draft| fs::copy(&from, draft).map(drop));
                copied.map_err(cannot("write", &to))?;
            }
        }
        Ok(())
    }

    /// Removes the locks that a killed git leaves. No agent may be at work.
    pub(crate) async fn unlock(&self) {
        let folder = self.folder.clone();
        blocking(move || {
            let branches = crate::walk(&folder.join("refs")).standard_filters(false).build();
            let files = list_folder(&folder).into_iter();
            remove_locks(files.chain(branches.flatten().map(|entry| entry.into_path())));
        })
        .await;
    }

    /// Forgets the stash and the reflog.
    pub(crate) fn clear_logs(&self) -> Result<(), Fault> {
        remove(&self.folder.join("logs")).map_err(cannot("write in", &self.folder))
    }

    /// Runs a git command about references. The work tree need not exist any more.
    async fn ask(&self, arguments: &[&str]) -> Result<String, Fault> {
        self.git.pinned(&self.folder, &self.folder).text(&self.folder, arguments).await
    }

    fn log(&self, name: &str) -> impl Iterator<Item = String> + use<> {
        let bytes = fs::read(self.folder.join("logs").join(name)).unwrap_or_default();
        Vec::from_iter(String::from_utf8_lossy(&bytes).lines().map(str::to_owned)).into_iter()
    }
}

/// Links the folders that tools keep in `repository` into the git folder `folder`, and returns
/// them.
pub(crate) fn link_tools(repository: &Repository, folder: &Path) -> Result<Vec<PathBuf>, Fault> {
    let mut linked = Vec::new();
    for entry in entries(&repository.git_dir).chain(entries(&repository.common_dir)) {
        let name = entry.file_name();
        let is_tools = !GIT_FOLDERS.split_whitespace().any(|known| name == known)
            && !name.as_bytes().starts_with(b"muleteer");
        let Some(target) = entry.path().canonicalize().ok().filter(|it| is_tools && it.is_dir())
        else {
            continue;
        };
        let link = folder.join(name);
        if link.symlink_metadata().is_err() {
            symlink(&target, &link).map_err(cannot("link", &link))?;
        }
        linked.push(target);
    }
    Ok(linked)
}

/// The private folder's `config`. Git reads `core.worktree` and extensions only from this file, and
/// not from those it includes.
fn config(object_format: &str, common: &Path, original: &Path) -> Vec<u8> {
    let mut config = Vec::new();
    for file in [common.join("config"), original.join("config.worktree")] {
        config.extend(b"[include]\n\tpath = \"");
        for &byte in file.as_os_str().as_bytes() {
            match byte {
                b'\n' => config.extend(b"\\n"),
                b'"' | b'\\' => config.extend([b'\\', byte]),
                _ => config.push(byte),
            }
        }
        config.extend(b"\"\n");
    }
    let (version, extension) = match object_format {
        "sha1" => (0, String::new()),
        other => (1, format!("[extensions]\n\tobjectFormat = {other}\n")),
    };
    let own = format!(
        "[core]\n\trepositoryFormatVersion = {version}\n\tbare = false\n\tlogAllRefUpdates = true\n\
         \tsplitIndex = false\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n{extension}"
    );
    [config, own.into_bytes()].concat()
}

fn parse(listing: &str) -> Refs {
    let pairs = listing.lines().filter_map(|line| line.split_once(' '));
    pairs.map(|(commit, name)| (name.to_owned(), commit.to_owned())).collect()
}
