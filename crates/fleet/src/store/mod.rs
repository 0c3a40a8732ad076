//! A bare repository of Muleteer's own, through which files and reports pass to and from the remote.
//!
//! It borrows the project's objects, and writes nothing to the project's repository.

mod head;
mod remote;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use muleteer_core::{Fault, FaultKind};
use muleteer_workspace::snapshots::{Purpose, Snapshots, Store, Tree};
use muleteer_workspace::{Destination, Git, SecretFilter};
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::{OnceCell, Semaphore};

pub(crate) use self::head::{Head, Heads};
pub use self::remote::Remote;
use crate::cannot;

/// An SSH server turns away more than ten connections that have not yet signed in.
const TRANSFERS_AT_ONCE: usize = 8;
/// Long enough for the first push of a large repository.
const TRANSFER_TIMEOUT: Duration = Duration::from_mins(15);

/// Git settings that override the user's own.
const SETTINGS: &str = "\
[core]\n\tsplitIndex = false\n\tsparseCheckout = false\n\tignoreStat = false\n\
[gc]\n\tautoDetach = false\n\
[i18n]\n\tlogOutputEncoding = UTF-8\n\
[push]\n\tgpgSign = false\n\trecurseSubmodules = no\n";
/// Files are sent byte for byte.
const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding\n";

pub(crate) type GitId = String;
const ID_DIGITS: usize = 40;

pub(crate) struct GitStore {
    folder: PathBuf,
    remote: Remote,
    /// Git with the user's environment, for their repository and for workspaces.
    user_git: Git,
    /// Git, set to work on the store.
    git: Git,
    transfers: Semaphore,
    /// Set once the first transfer has carried the history, which later transfers then need not
    /// repeat.
    first_transfer: OnceCell<()>,
}

pub(crate) struct LogCommit {
    pub(crate) commit: GitId,
    pub(crate) tree: GitId,
    pub(crate) message: String,
}

impl GitStore {
    /// Opens the store at `folder`, and creates it if need be.
    pub(crate) async fn open(git: &Git, folder: &Path, remote: Remote) -> Result<Self, Fault> {
        let attributes = folder.join("info/attributes");
        if !attributes.exists() {
            fs::create_dir_all(folder.join("info")).map_err(cannot("create", folder))?;
            git.run(folder, &["init", "--quiet", "--bare", "--template=", "--object-format=sha1"])
                .await?;
            let file = folder.join("config");
            let settings = fs::read_to_string(&file).map_err(cannot("read", &file))?;
            fs::write(&file, settings + SETTINGS).map_err(cannot("write", &file))?;
            fs::write(&attributes, ATTRIBUTES).map_err(cannot("write", &attributes))?;
        }
        Ok(Self {
            folder: folder.to_owned(),
            remote,
            user_git: git.clone(),
            git: git.pointed("GIT_DIR", folder),
            transfers: Semaphore::new(TRANSFERS_AT_ONCE),
            first_transfer: OnceCell::new(),
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn remote(&self) -> &Remote {
        &self.remote
    }

    /// The folder at `root`, as a tree whose snapshots go in this store.
    pub(crate) fn tree(
        &self,
        root: &Path,
        filter: &SecretFilter,
        destination: Destination,
    ) -> Tree {
        let snapshots = Snapshots {
            store: Store::new(self.folder.clone()),
            project: root.to_owned(),
            git: self.user_git.clone(),
            filter: filter.clone(),
            excluded: Arc::new(|_| false),
        };
        Tree::new(&snapshots, root, Purpose::Send(destination))
    }

    /// Fills the empty `tree` with `files`. Later snapshots cover them, even if git ignores them.
    pub(crate) async fn check_out(&self, tree: &mut Tree, files: &str) -> Result<(), Fault> {
        let (git, _index) = self.with_temporary_index(tree.root())?;
        git.run(tree.root(), &["read-tree", "--reset", "-u", files]).await?;
        tree.include(git.paths(tree.root(), &["ls-files", "-z"]).await?);
        Ok(())
    }

    /// Git on the work tree `root`, with an empty index that lasts as long as the returned folder.
    fn with_temporary_index(&self, root: &Path) -> Result<(Git, TempDir), Fault> {
        let folder =
            tempfile::tempdir_in(&self.folder).map_err(cannot("write in", &self.folder))?;
        let git = self.user_git.pinned(&self.folder, root).with_index(&folder.path().join("index"));
        Ok((git, folder))
    }

    /// A commit whose message is one line of JSON.
    pub(crate) async fn commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: &Value,
    ) -> Result<GitId, Fault> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let author = format!("Muleteer <muleteer@localhost> {now} +0000");
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        // `commit-tree` would replace characters such as U+FFFF.
        let commit =
            format!("tree {tree}\n{parents}author {author}\ncommitter {author}\n\n{message}\n");
        let arguments = ["hash-object", "-t", "commit", "-w", "--stdin"];
        self.git.feed(&self.folder, &arguments, commit.as_bytes()).await.map(text)
    }

    /// The commits of `range`, oldest first.
    pub(crate) async fn log(&self, range: &str) -> Result<Vec<LogCommit>, Fault> {
        let arguments = ["rev-list", "--reverse", "--format=%H %T %B", range, "--"];
        let log = self.git.text(&self.folder, &arguments).await?;
        let entries = log.lines().filter_map(|line| {
            let mut fields = line.splitn(3, ' ').map(str::to_owned);
            Some(LogCommit {
                commit: fields.next()?,
                tree: fields.next()?,
                message: fields.next()?,
            })
        });
        Ok(entries.collect())
    }

    /// Copies the remote's ref `name` to the store.
    pub(crate) async fn fetch(&self, name: &str) -> Result<(), Fault> {
        let refspec = format!("+{name}:{name}");
        // Packing would remove the loose objects that a merge may be reading.
        let options = ["fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-write-fetch-head"];
        self.transfer(&options, &[refspec]).await.map(drop)
    }

    /// Moves the remote's ref `name` to `commit`, only if it is at `from`. An empty `from` means a
    /// new ref.
    pub(crate) async fn push(&self, name: &str, from: &str, commit: &str) -> Result<(), Fault> {
        let lease = format!("--force-with-lease={name}:{from}");
        self.transfer(&["push", "--quiet", &lease], &[format!("{commit}:{name}")]).await.map(drop)
    }

    /// Points the store's own ref `name` at `commit`, or deletes it.
    pub(crate) async fn set(&self, name: &str, commit: Option<&str>) -> Result<(), Fault> {
        let arguments = commit.map_or(["update-ref", "-d", name], |to| ["update-ref", name, to]);
        self.git.run(&self.folder, &arguments).await.map(drop)
    }

    /// Packs objects, if there are many. Must not run during a merge.
    pub(crate) async fn collect_garbage(&self) -> Result<(), Fault> {
        self.git.run(&self.folder, &["gc", "--auto", "--quiet"]).await.map(drop)
    }

    /// The remote's refs under `prefix`.
    pub(crate) async fn list(&self, prefix: &str) -> Result<Vec<String>, Fault> {
        let listing = self.transfer(&["ls-remote"], &[format!("{prefix}/*")]).await?;
        Ok(listing.lines().filter_map(|line| Some(line.split_once('\t')?.1.to_owned())).collect())
    }

    pub(crate) async fn delete(&self, names: &[String]) -> Result<(), Fault> {
        for batch in names.chunks(500) {
            let refspecs: Vec<String> = batch.iter().map(|name| format!(":{name}")).collect();
            self.transfer(&["push", "--quiet"], &refspecs).await?;
        }
        Ok(())
    }

    async fn transfer(&self, command: &[&str], refs: &[String]) -> Result<String, Fault> {
        let url = self.remote.url();
        let arguments: Vec<&OsStr> = (command.iter().chain(&["--"]).map(OsStr::new))
            .chain([url.as_ref()])
            .chain(refs.iter().map(OsStr::new))
            .collect();
        let run = || async {
            let _turn = self.transfers.acquire().await;
            let git = self.git.output(&self.folder, &arguments, &[]);
            self.remote.within(TRANSFER_TIMEOUT, git).await.map(text)
        };
        let mut first = None;
        self.first_transfer.get_or_init(|| async { first = Some(run().await) }).await;
        match first {
            Some(result) => result,
            None => run().await,
        }
    }
}

/// Fails unless `id`, which another machine gave, is one that git cannot take for an option.
pub(crate) fn check_id(id: &str) -> Result<(), Fault> {
    if id.len() == ID_DIGITS && id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Ok(());
    }
    Err(Fault::new(FaultKind::Fleet, format!("{id:?} does not name a commit")))
}

fn text(output: Vec<u8>) -> String {
    String::from_utf8_lossy(&output).into_owned()
}
