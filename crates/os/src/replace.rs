//! Atomic writes: the new content goes into a draft beside the file, and the draft is renamed.
//!
//! Writers lock the folder and share one name for the draft. A draft that a killed process left behind
//! is therefore known to be dead, and is found without a search.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Write as _};
use std::os::unix::fs::{FileExt as _, MetadataExt as _, OpenOptionsExt as _, fchown};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr, listxattr};

/// The start of every draft's file name.
pub const DRAFT_PREFIX: &str = ".muleteer-draft";

/// Any program may lock a folder for any time, so a writer goes on without the lock after this wait.
const LOCK_TIMEOUT: Duration = Duration::from_millis(200);
const LOCK_POLL: Duration = Duration::from_micros(50);

const OWNER_ONLY: u32 = 0o600;
/// The mode that leaves access to the umask.
const UNRESTRICTED: u32 = 0o666;

/// Linux's limit on one extended attribute, and on the list of their names.
const ATTRIBUTE_BYTES: usize = 64 << 10;

/// Gives `path` this content, so that no reader sees half a file, even if this process is killed.
///
/// Creates missing folders. An existing file passes on its mode, owner and extended attributes as far
/// as this user may set them, even if it is read-only. A link at `path` is replaced, not followed.
/// Does not wait for the disk.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_with(path, |draft| write_like(draft, path, content, UNRESTRICTED).map(drop))
}

/// Like [`replace`], but only the owner can read the file, and the write survives a power failure
/// whole or not at all.
pub fn replace_private(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_with(path, |draft| write_new(draft, content, OWNER_ONLY)?.sync_all())
}

/// Replaces `path` with what `create` puts at the draft's path. `create` must fail if the draft exists.
pub fn replace_with(path: &Path, create: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    let lock = lock_folder(folder).or_else(|error| match error.kind() {
        ErrorKind::NotFound => fs::create_dir_all(folder).and_then(|()| lock_folder(folder)),
        _ => Err(error),
    });
    let name = if lock.is_ok() { DRAFT_PREFIX.to_owned() } else { unique_name() };
    Draft::create(folder, &name, create)?.commit(path)
}

/// Changes the content of `path` and nothing else about it, unless `check` fails.
///
/// The folder stays locked between the check and the change. The write is atomic if a new file can
/// have the same owner, mode, attributes and links. Otherwise, or if `in_place`, the file is written over.
pub fn overwrite(
    path: &Path,
    content: &[u8],
    in_place: bool,
    check: impl Fn() -> io::Result<()>,
) -> io::Result<()> {
    if !in_place && !path.metadata().is_ok_and(|found| found.nlink() > 1) {
        let replaced = replace_with(path, |draft| {
            let written = write_like(draft, path, content, UNRESTRICTED)?;
            if written.kept_metadata { check() } else { Err(ErrorKind::Unsupported.into()) }
        });
        match replaced.as_ref().map_err(io::Error::kind) {
            // The last two are a folder that is not ours, and a file that is mounted by itself.
            Err(ErrorKind::Unsupported | ErrorKind::PermissionDenied | ErrorKind::ResourceBusy)
                if path.is_file() => {}
            _ => return replaced,
        }
    }
    let _lock = path.parent().map(lock_folder);
    check().and_then(|()| write_in_place(path, content))
}

/// Removes the draft that a process left if it was killed while it replaced `path`.
pub fn discard_draft(path: &Path) {
    if let Some(Ok(_lock)) = path.parent().map(lock_folder) {
        let _ = fs::remove_file(path.with_file_name(DRAFT_PREFIX));
    }
}

/// New content on disk, not yet renamed. Dropping a draft removes it.
pub struct Draft {
    /// `None` once the draft is committed.
    path: Option<PathBuf>,
}

impl Draft {
    /// The first half of an atomic write, for a caller that has more to prepare before it commits.
    ///
    /// Waits for the disk, and takes no lock. The draft gets the metadata of the file at `path` as in
    /// [`replace`]. If there is no such file, only the owner can read the draft.
    pub fn beside(path: &Path, content: &[u8]) -> io::Result<Self> {
        let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
        Self::create(folder, &unique_name(), |draft| {
            write_like(draft, path, content, OWNER_ONLY)?.file.sync_all()
        })
    }

    /// Renames the draft to `target`.
    pub fn commit(mut self, target: &Path) -> io::Result<()> {
        self.path.iter().try_for_each(|draft| fs::rename(draft, target))?;
        self.path = None;
        Ok(())
    }

    fn create(
        folder: &Path,
        name: &str,
        create: impl Fn(&Path) -> io::Result<()>,
    ) -> io::Result<Self> {
        let path = folder.join(name);
        // Built first, so that a partly written draft is removed on failure.
        let draft = Self { path: Some(path.clone()) };
        create(&path).or_else(|error| match error.kind() {
            ErrorKind::AlreadyExists => fs::remove_file(&path).and_then(|()| create(&path)),
            ErrorKind::NotFound => fs::create_dir_all(folder).and_then(|()| create(&path)),
            _ => Err(error),
        })?;
        Ok(draft)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            let _ = fs::remove_file(path);
        }
    }
}

struct Written {
    file: File,
    /// The file has the owner, mode and attributes of the original, if there is an original.
    kept_metadata: bool,
}

fn write_new(path: &Path, content: &[u8], mode: u32) -> io::Result<File> {
    let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    file.write_all(content)?;
    Ok(file)
}

/// Writes `draft` with the metadata of `original`, or with `new_mode` if there is no such file.
fn write_like(draft: &Path, original: &Path, content: &[u8], new_mode: u32) -> io::Result<Written> {
    let Some(old) = original.symlink_metadata().ok().filter(Metadata::is_file) else {
        return Ok(Written { file: write_new(draft, content, new_mode)?, kept_metadata: true });
    };
    // The original may be private, so the draft starts private.
    let file = write_new(draft, content, OWNER_ONLY)?;
    // Only root may give a file away, as it must in a container that mounts the user's project.
    let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
    // The draft may have inherited an access list from its folder.
    let wanted = attributes(original);
    for name in attributes(draft).keys().filter(|&name| !wanted.contains_key(name)) {
        let _ = fremovexattr(&file, &name[..]);
    }
    for (name, value) in wanted.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
        let _ = fsetxattr(&file, &name[..], value, XattrFlags::empty());
    }
    file.set_permissions(old.permissions())?;
    let access = |found: &Metadata| (found.uid(), found.gid(), found.mode());
    let kept_metadata = access(&file.metadata()?) == access(&old) && attributes(draft) == wanted;
    Ok(Written { file, kept_metadata })
}

/// The extended attributes of `path`, with the values that can be read. On Linux, ACLs are among them.
fn attributes(path: &Path) -> BTreeMap<Vec<u8>, Option<Vec<u8>>> {
    let fetch = |call: &dyn Fn(&mut [u8]) -> rustix::io::Result<usize>| {
        let mut buffer = vec![0; ATTRIBUTE_BYTES];
        call(&mut buffer).ok().map(|length| buffer[..length].to_vec())
    };
    let names = fetch(&|buffer| listxattr(path, buffer)).unwrap_or_default();
    (names.split(|&byte| byte == 0).filter(|name| !name.is_empty()))
        .map(|name| (name.to_vec(), fetch(&|buffer| getxattr(path, name, buffer))))
        .collect()
}

fn write_in_place(path: &Path, content: &[u8]) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    let old = file.metadata()?;
    // The file grows first, so that a full disk leaves the old content whole.
    let (start, growth) = content.split_at(content.len().min(old.len() as usize));
    file.write_all_at(growth, old.len()).inspect_err(|_| drop(file.set_len(old.len())))?;
    file.write_all_at(start, 0)?;
    file.set_len(content.len() as u64)?;
    // Writing clears the set-user-id bit, which only the owner may set again.
    let _ = file.set_permissions(old.permissions());
    Ok(())
}

/// Locks `folder`, which not every file system allows.
fn lock_folder(folder: &Path) -> io::Result<File> {
    // With `.`, a pipe in the folder's place is an error and not an endless wait.
    let (handle, since) = (File::open(folder.join("."))?, Instant::now());
    loop {
        match handle.try_lock() {
            Err(TryLockError::WouldBlock) if since.elapsed() < LOCK_TIMEOUT => {
                std::thread::sleep(LOCK_POLL)
            }
            locked => return locked.map(|()| handle).map_err(Into::into),
        }
    }
}

/// The name of a draft that is written without the folder's lock.
fn unique_name() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("{DRAFT_PREFIX}-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt as _;

    use super::*;

    #[test]
    fn a_file_keeps_its_mode_and_a_link_is_not_followed() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["new/file", "new/link"].map(|name| folder.path().join(name));
        replace(&file, b"first").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o770)).unwrap();
        replace(&file, b"second").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        replace(&link, b"third").unwrap();

        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o770);
        assert_eq!([file, link].map(|path| fs::read_to_string(path).unwrap()), ["second", "third"]);
        assert_eq!(fs::read_dir(folder.path().join("new")).unwrap().count(), 2);
    }

    #[test]
    fn an_overwritten_file_keeps_its_attributes_and_its_other_names() {
        // The temporary folder may be in memory, where older kernels keep no attributes.
        let folder = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap());
        let folder = folder.unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        fs::write(&file, "first").unwrap();
        rustix::fs::setxattr(&file, "user.note", b"kept", XattrFlags::empty()).unwrap();
        let before = attributes(&file);
        overwrite(&file, b"second", false, || Ok(())).unwrap();
        assert_eq!(attributes(&file), before);

        fs::hard_link(&file, &link).unwrap();
        for content in ["longer than before", "short"] {
            overwrite(&file, content.as_bytes(), false, || Ok(())).unwrap();
            assert_eq!(fs::read_to_string(&link).unwrap(), content);
        }
    }

    #[test]
    fn a_private_file_is_owner_only_whatever_it_replaces() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("file");
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
        replace_private(&file, b"new").unwrap();
        assert_eq!(file.metadata().unwrap().mode() & 0o777, OWNER_ONLY);
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
    }

    #[test]
    fn a_draft_changes_nothing_until_it_is_committed() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("file");
        let [kept, dropped] = [b"one", b"two"].map(|text| Draft::beside(&file, text).unwrap());
        drop(dropped);
        assert!(!file.exists());

        kept.commit(&file).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "one");
        assert_eq!(file.metadata().unwrap().mode() & 0o777, OWNER_ONLY);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_failed_check_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("file");
        fs::write(&file, "old").unwrap();
        for in_place in [false, true] {
            overwrite(&file, b"new", in_place, || Err(io::Error::other("changed"))).unwrap_err();
        }
        assert_eq!(fs::read_to_string(&file).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn the_next_writer_removes_an_abandoned_draft() {
        let folder = tempfile::tempdir().unwrap();
        let [file, other] = ["file", "other"].map(|name| folder.path().join(name));
        std::os::unix::fs::symlink(&other, folder.path().join(DRAFT_PREFIX)).unwrap();
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| (0..25).for_each(|_| replace(&file, b"whole").unwrap()));
            }
        });
        assert_eq!(fs::read_to_string(&file).unwrap(), "whole");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_live_draft_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let [file, draft] = ["file", DRAFT_PREFIX].map(|name| folder.path().join(name));
        let _lock = lock_folder(folder.path()).unwrap();
        fs::write(&draft, "half").unwrap();
        replace(&file, b"whole").unwrap();
        discard_draft(&file);
        assert_eq!([file, draft].map(|path| fs::read_to_string(path).unwrap()), ["whole", "half"]);
    }
}
