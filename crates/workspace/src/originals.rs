//! What a tree's files held before a command ran.
//!
//! Git has most of them already. Only the rest are read beforehand, and kept in memory.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::content::{Content, MAX_BYTES};
use crate::snapshot::{Snapshot, Stamp};
use crate::{Git, has_git};

const MAX_HELD_FILES: usize = 2_000;
const MAX_HELD_BYTES: u64 = 8 << 20;

/// The files of a snapshot, as far as they can be had again.
pub(crate) struct Originals(HashMap<PathBuf, Original>);

enum Original {
    Held(Content),
    InGit(Blob),
}

/// An entry of git's index, and how its file stood when the entry was made.
struct Blob {
    id: String,
    len: u64,
    modified: (i64, i64),
}

/// Git's index, as git printed it.
pub(crate) struct Index(Vec<u8>);

impl Index {
    /// Empty outside a repository.
    pub(crate) async fn list(git: &Git, root: &Path) -> Self {
        if !has_git(root) {
            return Self(Vec::new());
        }
        // Asking git which files are modified would run the repository's filters, outside the sandbox.
        Self(git.run(root, &["ls-files", "-z", "--stage", "--debug"]).await.unwrap_or_default())
    }

    /// Each entry is `MODE ID STAGE\tPATH\0` and five lines of figures. It stops at any other shape.
    fn entries(&self) -> impl Iterator<Item = (&Path, Blob)> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let id = str::from_utf8(take_until(&mut rest, b'\t')?).ok()?.split(' ').nth(1)?;
            let path = Path::new(OsStr::from_bytes(take_until(&mut rest, 0)?));
            let [_, modified, _, _, size] = [(); 5].map(|()| take_until(&mut rest, b'\n'));
            let figure = |line, name| {
                str::from_utf8(line).ok()?.trim_start().strip_prefix(name)?.split('\t').next()
            };
            let (seconds, nanoseconds) = figure(modified?, "mtime: ")?.split_once(':')?;
            let modified = (seconds.parse().ok()?, nanoseconds.parse().ok()?);
            let len = figure(size?, "size: ")?.parse().ok()?;
            Some((path, Blob { id: id.to_owned(), len, modified }))
        })
    }
}

impl Originals {
    /// Reads what `index` cannot give back. It blocks.
    pub(crate) fn keep(root: &Path, snapshot: &Snapshot, index: &Index) -> Self {
        let mut originals = HashMap::new();
        for (name, blob) in index.entries() {
            let path = root.join(name);
            let is_clean = |stamp: &Stamp| (stamp.len, stamp.modified) == (blob.len, blob.modified);
            if blob.len <= MAX_BYTES && snapshot.stamps.get(&path).is_some_and(is_clean) {
                originals.insert(path, Original::InGit(blob));
            }
        }
        let mut others: Vec<_> =
            snapshot.stamps.iter().filter(|(path, _)| !originals.contains_key(*path)).collect();
        // What changed last is the likeliest to change again.
        others.sort_unstable_by_key(|(_, stamp)| Reverse(stamp.modified));
        let mut room = MAX_HELD_BYTES;
        for (path, stamp) in others.into_iter().take(MAX_HELD_FILES) {
            if stamp.len > MAX_BYTES {
                originals.insert(path.clone(), Original::Held(Content::TooLarge));
            } else if let Some(left) = room.checked_sub(stamp.len) {
                room = left;
                originals.insert(path.clone(), Original::Held(Content::at(path)));
            }
        }
        Self(originals)
    }

    /// What each of `paths` held, if that is known.
    pub(crate) async fn recall(
        mut self,
        git: &Git,
        root: &Path,
        paths: Vec<PathBuf>,
    ) -> HashMap<PathBuf, Content> {
        let (mut recalled, mut wanted) = (HashMap::new(), Vec::new());
        for path in paths {
            match self.0.remove(&path) {
                Some(Original::Held(content)) => drop(recalled.insert(path, content)),
                Some(Original::InGit(blob)) => wanted.push((path, blob)),
                None => {}
            }
        }
        if wanted.is_empty() {
            return recalled;
        }
        let ids: String = wanted.iter().map(|(_, blob)| format!("{}\n", blob.id)).collect();
        let batch = git.feed(root, &["cat-file", "--batch"], ids.as_bytes()).await;
        let mut rest = batch.as_deref().unwrap_or_default();
        for (path, blob) in wanted {
            recalled.extend(take_blob(&mut rest, blob.len).map(|content| (path, content)));
        }
        recalled
    }
}

/// The next answer of `git cat-file --batch`, as the file of `len` bytes that was made from it.
fn take_blob(rest: &mut &[u8], len: u64) -> Option<Content> {
    let size = str::from_utf8(take_until(rest, b'\n')?).ok()?.split(' ').nth(2)?.parse().ok()?;
    let mut bytes = rest.split_off(..size)?.to_vec();
    rest.split_off_first();
    if bytes.len() as u64 != len {
        // Git converts line ends if it is told to. Any other filter cannot be undone here.
        bytes = bytes.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    }
    (bytes.len() as u64 == len).then_some(Content::Bytes(bytes))
}

/// Takes what comes before the next `end`, or else all that is left.
fn take_until<'a>(rest: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let whole: &'a [u8] = rest;
    let mut parts = whole.splitn(2, |&byte| byte == end);
    let taken = parts.next().filter(|_| !whole.is_empty())?;
    *rest = parts.next().unwrap_or_default();
    Some(taken)
}
