//! Replacing a file in one stroke.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind, Write as _};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _, fchown};
use std::path::Path;

/// How the name of a file starts until [`replace`] has put it in its place.
pub const DRAFT_PREFIX: &str = ".muleteer-draft-";

/// Gives `path` this content, so that no reader meets half a file, even if this process is killed.
///
/// Missing folders are made, and a file that was there passes on its mode and owner, even if it was
/// read-only. A link at `path` is replaced, not followed. It does not wait for the disk.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    let old = path.symlink_metadata().ok().filter(Metadata::is_file);
    // The old file may be private. A new one gets what the umask allows.
    let mode = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
    let draft = || {
        tempfile::Builder::new().prefix(DRAFT_PREFIX).permissions(mode.clone()).tempfile_in(folder)
    };
    let mut draft = draft().or_else(|_| fs::create_dir_all(folder).and_then(|()| draft()))?;
    draft.as_file_mut().write_all(content)?;
    if let Some(old) = old {
        // Only root may give a file away, as it must in a container that mounts the user's project.
        let _ = fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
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
}
