//! One scan of a tree's files. Everything here blocks, and changes only the store.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use muleteer_core::{Edit, ObjectId, Version};

use super::stamp::{FolderModes, Stamp, Stamper};
use super::{Snapshots, blob_id};
use crate::Destination;

/// The most files that a snapshot covers.
pub const MAX_FILES: usize = 200_000;
/// The largest file whose content a snapshot holds.
pub const MAX_FILE_BYTES: u64 = 32 << 20;
/// How much one scan reads.
const MAX_BYTES: u64 = 2 << 30;
/// Up to these bounds, a scan reads and stores every file without trying to save work.
const FEW_FILES: usize = 2_000;
const FEW_BYTES: u64 = 32 << 20;

/// What a tree's snapshots are for, which decides how much they hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Telling later whether files have changed. No content is stored, and little is read.
    Compare,
    /// Diff and undo.
    Restore,
    /// Sending to another machine. A file is stored whole, whatever its size, or is not listed at
    /// all.
    Send(Destination),
}

/// A file as the last scan found it.
#[derive(Clone, Copy)]
pub(super) struct SeenFile {
    pub(super) version: Version,
    /// `None` if the file was loaded from a stored snapshot.
    pub(super) stamp: Option<Stamp>,
    /// The content cannot change without the stamp changing.
    pub(super) is_settled: bool,
}

pub(super) struct Scan {
    pub(super) snapshots: Snapshots,
    pub(super) root: PathBuf,
    pub(super) purpose: Purpose,
    pub(super) known: Arc<BTreeMap<OsString, SeenFile>>,
    pub(super) began: SystemTime,
    /// A newly listed file that is older than this was not created, but has ceased to be ignored.
    pub(super) watched_since: Option<SystemTime>,
}

/// The files whose stamps have changed: first the removed ones, which have no stamp, then by size.
pub(super) type StaleFiles = Vec<(OsString, Option<Stamp>)>;

#[derive(Default)]
pub(super) struct ScanResult {
    pub(super) updates: Vec<(OsString, Option<SeenFile>)>,
    pub(super) edits: Vec<Edit>,
    /// The files that are past a limit on size.
    pub(super) too_large: Vec<PathBuf>,
}

impl Scan {
    pub(super) fn stale_among(&self, paths: BTreeSet<OsString>) -> (StaleFiles, FolderModes) {
        let mut stamper = Stamper::new(&self.root);
        let stamped = paths.into_iter().map(|path| (stamper.stamp(path.as_ref()), path));
        let stale = stamped.filter(|(stamp, path)| match self.known.get(path) {
            Some(seen) => !seen.is_settled || seen.stamp != *stamp,
            None => stamp.is_some(),
        });
        let mut stale: StaleFiles = stale.map(|(stamp, path)| (path, stamp)).collect();
        stale.sort_by_key(|(_, stamp)| stamp.map(|stamp| stamp.len));
        (stale, stamper.folders)
    }

    /// Whether `stale` is large enough that committed files are better left in the project's
    /// repository.
    pub(super) fn may_skip_committed(&self, stale: &StaleFiles) -> bool {
        let bytes: u64 = stale.iter().flat_map(|(_, stamp)| stamp).map(|stamp| stamp.len).sum();
        self.purpose == Purpose::Restore && (stale.len() > FEW_FILES || bytes > FEW_BYTES)
    }

    /// Reads the `stale` files, and keeps those whose content is not among the `committed`.
    pub(super) fn read(
        &self,
        stale: StaleFiles,
        committed: &HashSet<ObjectId>,
    ) -> io::Result<ScanResult> {
        let (mut result, mut inodes) = (ScanResult::default(), None);
        let (mut count, mut bytes, mut removed) = (0, 0, HashSet::new());
        for (name, stamp) in stale {
            let (path, before) = (Path::new(&name), self.known.get(&name).map(|it| it.version));
            let mut seen = None;
            if let Some(stamp) = stamp {
                let is_unread = before == Some(stamp.version());
                (count, bytes) = (count + 1, bytes + if is_unread { 0 } else { stamp.len });
                let fits = match self.purpose {
                    Purpose::Send(_) => true,
                    Purpose::Compare if before.is_none() => {
                        count <= FEW_FILES && bytes <= FEW_BYTES
                    }
                    _ => stamp.len <= MAX_FILE_BYTES && bytes <= MAX_BYTES,
                };
                result.too_large.extend((!fits).then(|| path.to_owned()));
                let read =
                    if fits && !is_unread { self.keep(path, stamp, committed)? } else { None };
                let version =
                    read.or((!matches!(self.purpose, Purpose::Send(_))).then(|| stamp.version()));
                let is_settled = read.is_none() || stamp.is_settled_by(self.began);
                seen = version.map(|version| SeenFile { version, stamp: Some(stamp), is_settled });
            }
            let after = seen.map(|seen| seen.version);
            removed.extend(before.filter(|_| stamp.is_none()).map(|it| it.id));
            let was_ignored = stamp.filter(|_| before.is_none()).is_some_and(|stamp| {
                // A file that was moved or linked is old too, but was known under another name.
                // After a kill no inode is known, and only its content tells.
                self.watched_since.is_some_and(|since| stamp.predates(since))
                    && !inodes.get_or_insert_with(|| self.inodes()).contains(&stamp.inode)
                    && !after.is_some_and(|it| removed.contains(&it.id))
            });
            if before != after && !was_ignored {
                result.edits.push(Edit::new(path.to_owned(), before, after));
            }
            result.updates.push((name, seen));
        }
        result.edits.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(result)
    }

    /// The version of the file at `path`, unless it cannot be read, or may not be sent.
    fn keep(
        &self,
        path: &Path,
        stamp: Stamp,
        committed: &HashSet<ObjectId>,
    ) -> io::Result<Option<Version>> {
        let Snapshots { store, filter, .. } = &self.snapshots;
        let content = match stamp.read(&self.root.join(path)) {
            Ok(content) => content,
            Err(error) if is_unreadable_file(&error) => return Ok(None),
            Err(error) => return Err(error),
        };
        let id = blob_id(&content);
        match self.purpose {
            Purpose::Compare => {}
            Purpose::Restore if committed.contains(&id) || self.snapshots.withholds(path) => {}
            Purpose::Restore => store.keep(id, &content, filter.secrets())?,
            Purpose::Send(destination) if filter.withholds(path, destination) => return Ok(None),
            Purpose::Send(_) => store.keep_unredacted(id, &content)?,
        }
        Ok(Some(Version { id, mode: stamp.mode }))
    }

    fn inodes(&self) -> HashSet<u64> {
        self.known.values().filter_map(|seen| Some(seen.stamp?.inode)).collect()
    }
}

/// Whether the error is about one file, which is private or was replaced after it was stamped.
fn is_unreadable_file(error: &io::Error) -> bool {
    use ErrorKind::{
        InvalidInput, IsADirectory, NotADirectory, NotFound, PermissionDenied, WouldBlock,
    };
    [InvalidInput, IsADirectory, NotADirectory, NotFound, PermissionDenied, WouldBlock]
        .contains(&error.kind())
        || rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::LOOP)
}
