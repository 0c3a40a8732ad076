//! A bare repository of Muleteer's own, through which files and reports pass to and from the remote.
//!
//! It borrows the project's objects, and writes nothing to the project's repository.

mod head;
mod merge;
mod remote;
mod tree;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use muleteer_core::{Fault, FaultKind};
use muleteer_workspace::Git;
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};

pub(crate) use self::head::{Head, Heads};
pub(crate) use self::merge::{Merged, side_suffix};
pub use self::remote::Remote;
pub(crate) use self::tree::Tree;
use crate::cannot;

/// An SSH server turns away more than ten connections that have not yet signed in.
const TRANSFERS_AT_ONCE: usize = 8;
/// Long enough for the first push of a large repository.
const TRANSFER_TIMEOUT: Duration = Duration::from_mins(15);

/// Whatever the user's own settings say.
const SETTINGS: &str = "\
[core]\n\tsplitIndex = false\n\tsparseCheckout = false\n\tignoreStat = false\n\
[gc]\n\tautoDetach = false\n\
[i18n]\n\tlogOutputEncoding = UTF-8\n\
[push]\n\tgpgSign = false\n\trecurseSubmodules = no\n";
/// Files travel byte for byte.
const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding\n";

/// The name of a git object.
pub(crate) type GitId = String;
const ID_DIGITS: usize = 40;

pub(crate) struct GitStore {
    folder: PathBuf,
    remote: Remote,
    /// Git as the user has it.
    plain: Git,
    /// The same, at work in the depot.
    git: Git,
    transfers: Semaphore,
    /// Set once the first transfer has brought the history, which the others then need not repeat.
    primed: OnceCell<()>,
}

/// A commit of a leg.
pub(crate) struct LogCommit {
    pub(crate) commit: GitId,
    pub(crate) tree: GitId,
    pub(crate) message: String,
}

impl GitStore {
    /// Makes the depot at `folder`, or takes up the one that is there.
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
            plain: git.clone(),
            git: git.pointed("GIT_DIR", folder),
            transfers: Semaphore::new(TRANSFERS_AT_ONCE),
            primed: OnceCell::new(),
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn remote(&self) -> &Remote {
        &self.remote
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
        // `commit-tree` would "mend" characters such as U+FFFF.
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

    /// Copies the remote's ref `name` to the depot.
    pub(crate) async fn fetch(&self, name: &str) -> Result<(), Fault> {
        let refspec = format!("+{name}:{name}");
        let options = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"];
        self.transfer(&options, &[refspec]).await.map(drop)
    }

    /// Moves the remote's ref `name` to `commit`, only if it is at `from`. Empty means that it is new.
    pub(crate) async fn push(&self, name: &str, from: &str, commit: &str) -> Result<(), Fault> {
        let lease = format!("--force-with-lease={name}:{from}");
        self.transfer(&["push", "--quiet", &lease], &[format!("{commit}:{name}")]).await.map(drop)
    }

    /// Points the depot's own ref `name` at `commit`, or deletes it.
    pub(crate) async fn set(&self, name: &str, commit: Option<&str>) -> Result<(), Fault> {
        let arguments = commit.map_or(["update-ref", "-d", name], |to| ["update-ref", name, to]);
        self.git.run(&self.folder, &arguments).await.map(drop)
    }

    /// The remote's refs under `prefix`.
    pub(crate) async fn list(&self, prefix: &str) -> Result<Vec<String>, Fault> {
        let listing = self.transfer(&["ls-remote"], &[format!("{prefix}/*")]).await?;
        Ok(listing.lines().filter_map(|line| Some(line.split_once('\t')?.1.to_owned())).collect())
    }

    /// Deletes refs from the remote.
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
            let git = self.git.run(&self.folder, &arguments);
            self.remote.within(TRANSFER_TIMEOUT, git).await.map(text)
        };
        let mut first = None;
        self.primed.get_or_init(|| async { first = Some(run().await) }).await;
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

/// Paths as git reads them under `-z`.
fn nul_separated<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    let bytes = paths.into_iter().map(|path| path.as_os_str().as_encoded_bytes());
    bytes.flat_map(|path| path.iter().copied().chain([0])).collect()
}

fn unexpected(what: &str) -> Fault {
    Fault::new(FaultKind::Workspace, format!("git printed {what} that Muleteer cannot read"))
}
