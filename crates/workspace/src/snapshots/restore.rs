//! Makes edits to a tree that others may have changed meanwhile: all of them, or none.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write as _};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::{OpenOptionsExt as _, PermissionsExt as _, symlink};
use std::path::{Path, PathBuf};

use muleteer_core::{Edit, Fault, Version};
use muleteer_os::{replace, replace_with};

use super::redaction::KnownSecrets;
use super::stamp::Stamper;
use super::{Purpose, Snapshots, Tree, blob_id};
use crate::listing::files_of;
use crate::{cannot, walk};

/// What it takes to make some edits to one tree. Nothing has been changed yet.
pub struct Restore {
    root: PathBuf,
    writes: Vec<Write>,
    /// What would come of it.
    pub outcome: Restored,
}

/// What came of making edits to a tree.
#[derive(Clone, Debug, Default)]
pub struct Restored {
    /// The files that change.
    pub edits: Vec<Edit>,
    /// The files in which somebody else has changed the same lines. With any, nothing is written.
    pub conflicts: Vec<PathBuf>,
    /// The files that stay as they are, since no snapshot holds what is needed or what would go.
    pub left_out: Vec<PathBuf>,
    /// The files that get `[redacted]` in place of a secret which could not be found again.
    pub redacted: Vec<PathBuf>,
}

struct Write {
    path: PathBuf,
    old: Option<Content>,
    new: Option<Content>,
    private_folders: Vec<(usize, u32)>,
}

struct Content {
    bytes: Vec<u8>,
    version: Version,
}

impl Restore {
    /// Works out how to make `edits`, one for each file, to the tree at `root`.
    ///
    /// A file that the store lacks is looked for in the project's repository, and in the trees at `sources`.
    pub async fn plan(
        snapshots: &Snapshots,
        root: &Path,
        edits: &[Edit],
        sources: &[&Path],
    ) -> Result<Self, Fault> {
        let mut tree = Tree::new(snapshots, root, Purpose::Restore);
        tree.scan_files(&Vec::from_iter(edits.iter().map(|edit| edit.path.clone()))).await?;
        let mut restore =
            Self { root: root.to_owned(), writes: Vec::new(), outcome: Restored::default() };
        for edit in edits {
            let current = tree.version(&edit.path);
            match snapshots.store.merge(current, edit) {
                Ok(after) if after == current => {}
                Ok(after) => {
                    restore
                        .add(snapshots, Edit { before: current, after, ..edit.clone() }, sources)
                        .await?
                }
                // Whoever changed it, the edit could not have been made.
                Err(_)
                    if [edit.before, edit.after]
                        .iter()
                        .flatten()
                        .any(|it| !snapshots.store.has(it.id)) =>
                {
                    restore.outcome.left_out.push(edit.path.clone());
                }
                Err(_) => restore.outcome.conflicts.push(edit.path.clone()),
            }
        }
        restore.find_obstacles();
        Ok(restore)
    }

    /// Writes the files of every plan. If one fails, it puts back those that it has changed.
    ///
    /// A folder that is left empty goes too, unless it is or holds `spared`.
    pub fn apply(plans: &[Self], spared: &Path) -> Result<(), Fault> {
        let writes =
            plans.iter().flat_map(|plan| plan.writes.iter().map(move |write| (plan, write)));
        let mut writes: Vec<_> = writes.collect();
        // A removal may clear the way for a file.
        writes.sort_by_key(|(_, write)| write.new.is_some());
        for (done, (plan, write @ Write { path, new, .. })) in writes.iter().enumerate() {
            let written =
                plan.make_folders(write).and_then(|()| plan.put(path, new.as_ref(), spared));
            if let Err(error) = written {
                for (plan, Write { path, old, .. }) in writes[..done].iter().rev() {
                    // There is no more to be done for a file that cannot be put back. The store has it.
                    let _ = plan.put(path, old.as_ref(), spared);
                }
                return Err(cannot("write", &plan.root.join(path))(error));
            }
        }
        Ok(())
    }

    async fn add(
        &mut self,
        snapshots: &Snapshots,
        mut edit: Edit,
        sources: &[&Path],
    ) -> Result<(), Fault> {
        let path = edit.path.clone();
        let read = |version| read(&self.root, &path).map(|(bytes, _)| Content { bytes, version });
        let old = edit.before.and_then(read);
        let mut new = None;
        if let Some(version) = edit.after {
            new = snapshots.find(&path, version, old.as_ref(), sources).await;
        }
        let is_lost =
            edit.before.is_some_and(|it| edit.after.is_none() && !snapshots.store.has(it.id));
        if is_lost
            || old.is_some() != edit.before.is_some()
            || new.is_some() != edit.after.is_some()
        {
            self.outcome.left_out.push(path);
            return Ok(());
        }
        let new = new.map(|(content, is_whole)| {
            self.outcome.redacted.extend((!is_whole).then(|| path.clone()));
            content
        });
        if let Some(Content { bytes, version }) =
            new.as_ref().filter(|_| !snapshots.withholds(&path))
        {
            let kept = snapshots.store.keep(version.id, bytes, snapshots.filter.secrets());
            kept.map_err(snapshots.cannot_store())?;
        }
        edit.after = new.as_ref().map(|content| content.version);
        self.writes.push(Write { path, old, new, private_folders: edit.private_folders.clone() });
        self.outcome.edits.push(edit);
        Ok(())
    }

    /// Counts as a conflict any file or link that stands where a folder must be, and the other way round.
    fn find_obstacles(&mut self) {
        let (removals, writes): (Vec<&Write>, Vec<&Write>) =
            self.writes.iter().partition(|it| it.new.is_none());
        let removed: HashSet<PathBuf> =
            removals.iter().map(|it| self.root.join(&it.path)).collect();
        for write in writes {
            let target = self.root.join(&write.path);
            let above = target
                .ancestors()
                .skip(1)
                .filter(|it| it.symlink_metadata().is_ok_and(|it| !it.is_dir()));
            let is_blocked = match above.last() {
                Some(file) => !removed.contains(file),
                None if target.symlink_metadata().is_ok_and(|found| found.is_dir()) => {
                    files_of(walk(&target).standard_filters(false))
                        .any(|file| !removed.contains(&file))
                }
                None => false,
            };
            self.outcome.conflicts.extend(is_blocked.then(|| write.path.clone()));
        }
    }

    /// Brings back the private folders that went with a file, before the file could be read through open ones.
    fn make_folders(&self, write: &Write) -> io::Result<()> {
        let target = self.root.join(&write.path);
        for &(up, mode) in write.private_folders.iter().rev().filter(|_| write.new.is_some()) {
            if let Some(folder) = target.ancestors().nth(up).filter(|folder| !folder.exists()) {
                fs::create_dir_all(folder)?;
                fs::set_permissions(folder, Permissions::from_mode(mode | 0o700))?;
            }
        }
        Ok(())
    }

    fn put(&self, path: &Path, content: Option<&Content>, spared: &Path) -> io::Result<()> {
        let target = self.root.join(path);
        let Some(Content { bytes, version }) = content else {
            fs::remove_file(&target)?;
            let is_ours = |it: &&Path| {
                it.starts_with(&self.root) && *it != self.root && !spared.starts_with(it)
            };
            let _ = target.ancestors().skip(1).take_while(is_ours).try_for_each(fs::remove_dir);
            return Ok(());
        };
        let found = target.symlink_metadata().ok();
        if found.as_ref().is_some_and(fs::Metadata::is_dir) {
            remove_empty_folders(&target)?;
        }
        let permissions = Permissions::from_mode(version.mode & 0o7777);
        match found.filter(fs::Metadata::is_file) {
            _ if version.is_link() => {
                replace_with(&target, |draft| symlink(OsStr::from_bytes(bytes), draft))
            }
            Some(found) => {
                replace(&target, bytes)?;
                let is_as_wanted =
                    Version { mode: found.permissions().mode(), ..*version } == *version;
                if is_as_wanted { Ok(()) } else { fs::set_permissions(&target, permissions) }
            }
            None => replace_with(&target, |draft| {
                let mut draft =
                    File::options().write(true).create_new(true).mode(0o600).open(draft)?;
                draft.write_all(bytes).and_then(|()| draft.set_permissions(permissions.clone()))
            }),
        }
    }
}

impl Snapshots {
    /// The content of `version` of the file at `path`, and whether it has all of its secrets.
    async fn find(
        &self,
        path: &Path,
        version: Version,
        current: Option<&Content>,
        sources: &[&Path],
    ) -> Option<(Content, bool)> {
        let content =
            |bytes: Vec<u8>| Content { version: Version { id: blob_id(&bytes), ..version }, bytes };
        let kept = match self.store.content(version.id) {
            Some(kept) if !kept.has_placeholders => return Some((content(kept.bytes), true)),
            kept => kept,
        };
        let committed = [b"HEAD:", path.as_os_str().as_bytes()].concat();
        let names = [version.id.to_string().into(), committed]
            .into_iter()
            .filter(|it| !it.contains(&b'\n'));
        let mut others: Vec<Vec<u8>> =
            self.blobs(&Vec::from_iter(names)).await.into_iter().flatten().collect();
        for (bytes, unread) in sources.iter().filter_map(|root| read(root, path)) {
            if unread == version {
                return Some((content(bytes), true));
            }
            others.push(bytes);
        }
        if let Some(same) = others.iter().position(|bytes| blob_id(bytes) == version.id) {
            return Some((content(others.swap_remove(same)), true));
        }
        let others = others.iter().chain(current.map(|it| &it.bytes)).map(Vec::as_slice);
        let (bytes, is_whole) =
            KnownSecrets::of(self.filter.secrets(), others).reveal(&kept?.bytes);
        Some((content(bytes), is_whole))
    }
}

/// Removes `folder` and the folders in it. It fails at any file.
fn remove_empty_folders(folder: &Path) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_folders(&entry.path())?;
        }
    }
    fs::remove_dir(folder)
}

/// The file at `path` in the tree at `root`, and the version that it has if it is too large to keep.
fn read(root: &Path, path: &Path) -> Option<(Vec<u8>, Version)> {
    let stamp = Stamper::new(root).stamp(path)?;
    Some((stamp.read(&root.join(path)).ok()?, stamp.version()))
}
