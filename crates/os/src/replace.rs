//! Replacing a file in one stroke.
//!
//! The new content is drafted beside the file. Writers take turns at a folder and use one name, so a
//! draft that a kill has left behind is known to be dead, and is found without a search.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Write as _};
use std::os::unix::fs::{FileExt as _, MetadataExt as _, OpenOptionsExt as _, fchown};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr, listxattr};

/// How the name of a file starts until [`replace`] has put it in its place.
pub const DRAFT_PREFIX: &str = ".muleteer-draft";

/// Any program may lock a folder, and for any time.
const PATIENCE: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_micros(50);

/// Linux allows no more for an extended attribute, or for the list of their names.
const ATTRIBUTE_BYTES: usize = 64 << 10;

/// Gives `path` this content, so that no reader meets half a file, even if this process is killed.
///
/// Missing folders are made. A file that was there passes on its mode, owner and extended attributes
/// as far as this user may, even if it was read-only. A link at `path` is replaced, not followed. It
/// does not wait for the disk.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_with(path, |draft| write_draft(draft, path, content).map(drop))
}

/// Changes the content of `path` and nothing else about it, unless `check` fails.
///
/// No other writer has a turn between the check and the change. The file is replaced in one stroke
/// if a new one can be all that it was. Otherwise, or if `in_place`, it is written over.
pub fn overwrite(
    path: &Path,
    content: &[u8],
    in_place: bool,
    check: impl Fn() -> io::Result<()>,
) -> io::Result<()> {
    if !in_place && !path.metadata().is_ok_and(|found| found.nlink() > 1) {
        let replaced = replace_with(path, |draft| match write_draft(draft, path, content)? {
            true => check(),
            false => Err(ErrorKind::Unsupported.into()),
        });
        match replaced.as_ref().map_err(io::Error::kind) {
            // The last two are a folder that is not ours, and a file that is mounted by itself.
            Err(ErrorKind::Unsupported | ErrorKind::PermissionDenied | ErrorKind::ResourceBusy)
                if path.is_file() => {}
            _ => return replaced,
        }
    }
    let _turn = path.parent().map(take_turn);
    check().and_then(|()| write_over(path, content))
}

/// Says whether the draft has the owner, mode and attributes of the file at `path`, if there is one.
fn write_draft(draft: &Path, path: &Path, content: &[u8]) -> io::Result<bool> {
    let old = path.symlink_metadata().ok().filter(Metadata::is_file);
    // The old file may be private. A new one gets what the umask allows.
    let mode = if old.is_some() { 0o600 } else { 0o666 };
    let mut file = File::options().write(true).create_new(true).mode(mode).open(draft)?;
    file.write_all(content)?;
    let Some(old) = old else { return Ok(true) };
    // Only root may give a file away, as it must in a container that mounts the user's project.
    let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
    // The draft may have inherited an access list from its folder.
    let wanted = attributes(path);
    for name in attributes(draft).keys().filter(|&name| !wanted.contains_key(name)) {
        let _ = fremovexattr(&file, &name[..]);
    }
    for (name, value) in wanted.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
        let _ = fsetxattr(&file, &name[..], value, XattrFlags::empty());
    }
    file.set_permissions(old.permissions())?;
    let access = |found: &Metadata| (found.uid(), found.gid(), found.mode());
    Ok(access(&file.metadata()?) == access(&old) && attributes(draft) == wanted)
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

fn write_over(path: &Path, content: &[u8]) -> io::Result<()> {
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

/// Puts what `make` creates in the place of `path`. `make` must fail if its draft exists already.
pub fn replace_with(path: &Path, make: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    let turn = take_turn(folder).or_else(|error| match error.kind() {
        ErrorKind::NotFound => fs::create_dir_all(folder).and_then(|()| take_turn(folder)),
        _ => Err(error),
    });
    let draft = folder.join(if turn.is_ok() { DRAFT_PREFIX.to_owned() } else { unique_name() });
    let made = make(&draft).or_else(|error| match error.kind() {
        ErrorKind::AlreadyExists => fs::remove_file(&draft).and_then(|()| make(&draft)),
        ErrorKind::NotFound => fs::create_dir_all(folder).and_then(|()| make(&draft)),
        _ => Err(error),
    });
    made.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Removes what a process may have left, if it was killed while it replaced `path`.
pub fn discard_draft(path: &Path) {
    if let Some(Ok(_turn)) = path.parent().map(take_turn) {
        let _ = fs::remove_file(path.with_file_name(DRAFT_PREFIX));
    }
}

/// Locks `folder`, which not every file system allows.
fn take_turn(folder: &Path) -> io::Result<File> {
    // With `.`, a pipe in the folder's place is an error and not an endless wait.
    let (turn, since) = (File::open(folder.join("."))?, Instant::now());
    loop {
        match turn.try_lock() {
            Err(TryLockError::WouldBlock) if since.elapsed() < PATIENCE => std::thread::sleep(POLL),
            locked => return locked.map(|()| turn).map_err(Into::into),
        }
    }
}

/// For a draft that is made out of turn.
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
    fn a_draft_that_was_left_goes_with_the_next_writers() {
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
        let _turn = take_turn(folder.path()).unwrap();
        fs::write(&draft, "half").unwrap();
        replace(&file, b"whole").unwrap();
        discard_draft(&file);
        assert_eq!([file, draft].map(|path| fs::read_to_string(path).unwrap()), ["whole", "half"]);
    }
}
