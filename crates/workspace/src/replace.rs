//! Replacing a file in one stroke.
//!
//! The new content is drafted beside the file. The draft's name follows from the file's, so one that
//! a kill has left behind is found without a search. The price is that, of two processes that replace
//! one file in the same instant, one may fail.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write as _};
use std::os::unix::fs::{MetadataExt as _, OpenOptionsExt as _, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use muleteer_core::Key;

/// How the name of a file starts until [`replace`] has put it in its place.
pub const DRAFT_PREFIX: &str = ".muleteer-draft-";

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
    let (draft, _turn) = claim_draft(path);
    let made = make(&draft).or_else(|error| {
        match error.kind() {
            ErrorKind::AlreadyExists => fs::remove_file(&draft)?,
            ErrorKind::NotFound => fs::create_dir_all(folder)?,
            _ => return Err(error),
        }
        make(&draft)
    });
    made.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Removes what a process may have left, if it was killed while it replaced `path`.
pub fn discard_draft(path: &Path) {
    let (draft, _turn) = claim_draft(path);
    let _ = fs::remove_file(draft);
}

/// Where `path` is drafted, once no other thread is drafting there.
fn claim_draft(path: &Path) -> (PathBuf, MutexGuard<'static, ()>) {
    static TURNS: [Mutex<()>; 32] = [const { Mutex::new(()) }; 32];
    let key = Key::of(path.file_name().unwrap_or_default().to_string_lossy().into());
    let name = &key.as_str()[..12];
    let turn = &TURNS[name.bytes().map(usize::from).sum::<usize>() % TURNS.len()];
    let draft = path.with_file_name(format!("{DRAFT_PREFIX}{name}"));
    (draft, turn.lock().unwrap_or_else(PoisonError::into_inner))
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
        std::os::unix::fs::symlink(&other, claim_draft(&file).0).unwrap();
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| (0..25).for_each(|_| replace(&file, b"whole").unwrap()));
            }
        });
        assert_eq!(fs::read_to_string(&file).unwrap(), "whole");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
