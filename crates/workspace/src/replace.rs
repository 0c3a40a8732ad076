//! Replacing a file in one stroke.
//!
//! The new content is drafted beside the file. Writers take turns at a folder and use one name, so a
//! draft that a kill has left behind is known to be dead, and is found without a search.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Write as _};
use std::os::unix::fs::{MetadataExt as _, OpenOptionsExt as _, fchown};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// How the name of a file starts until [`replace`] has put it in its place.
pub const DRAFT_PREFIX: &str = ".muleteer-draft";

/// Any program may lock a folder, and for any time.
const PATIENCE: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_micros(50);

/// Gives `path` this content, so that no reader meets half a file, even if this process is killed.
///
/// Missing folders are made, and a file that was there passes on its mode and owner, even if it was
/// read-only. A link at `path` is replaced, not followed. It does not wait for the disk.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_with(path, |draft| {
        let old = path.symlink_metadata().ok().filter(Metadata::is_file);
        // The old file may be private. A new one gets what the umask allows.
        let mode = if old.is_some() { 0o600 } else { 0o666 };
        let mut draft = File::options().write(true).create_new(true).mode(mode).open(draft)?;
        draft.write_all(content)?;
        let Some(old) = old else { return Ok(()) };
        // Only root may give a file away, as it must in a container that mounts the user's project.
        let _ = fchown(&draft, Some(old.uid()), Some(old.gid()));
        draft.set_permissions(old.permissions())
    })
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
