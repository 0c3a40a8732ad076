//! Opening and replacing files, for every tool that does.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use muleteer_core::text::nearest;
use muleteer_workspace::Content;
use rustix::fs::OFlags;
use tokio::sync::{Mutex, MutexGuard};

use crate::job::{Context, Result, Target};

/// Opens a regular file. Any other kind might block for ever, or never end.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    regular(path.metadata()?)?;
    // Some files under `/proc` look regular and block all the same.
    OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path)
}

/// The sole right, among this process's steps, to change the file at `path`.
pub(crate) async fn lock(path: &Path) -> MutexGuard<'static, ()> {
    static LOCKS: [Mutex<()>; 64] = [const { Mutex::const_new(()) }; 64];
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    LOCKS[hasher.finish() as usize % LOCKS.len()].lock().await
}

/// Gives `target` this content in one stroke, so that no reader or crash meets half a file.
pub(crate) fn save(target: &Target, content: &[u8], context: &Context) -> Result<()> {
    let is_pinned = context.gate.pins(&target.real) && target.real.is_file();
    let before = Content::at(&target.real);
    let saved =
        if is_pinned { fs::write(&target.real, content) } else { replace(&target.real, content) };
    saved.map_err(|error| explain(target, "write", &error))?;
    context.tracker.wrote(&target.real, before, content);
    Ok(())
}

/// Says why `target` could not be used, and what to try.
pub(crate) fn explain(target: &Target, verb: &str, error: &io::Error) -> String {
    let Target { given, real, .. } = target;
    match error.kind() {
        ErrorKind::NotFound => match similar_name(real) {
            Some(name) => {
                format!("{given} does not exist. Did you mean {name} in the same folder?")
            }
            None => format!(
                "{given} does not exist (looked for {}). Find it with find or ls.",
                real.display()
            ),
        },
        ErrorKind::IsADirectory => {
            format!("{given} is a folder. List it with ls, and name a file in it.")
        }
        ErrorKind::NotADirectory => {
            format!("Cannot {verb} {given}: a file is where it needs a folder. Check it with ls.")
        }
        _ => format!(
            "Cannot {verb} {given}: {error}. Use another path, or report it in your answer."
        ),
    }
}

fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let old = match path.metadata() {
        Ok(found) => Some(regular(found)?),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    // A rename would get past the file's own permissions.
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(io::Error::other("it is marked read-only"));
    }
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    let mode = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
    let draft = || {
        tempfile::Builder::new().prefix(".muleteer-").permissions(mode.clone()).tempfile_in(folder)
    };
    let mut draft = draft().or_else(|_| fs::create_dir_all(folder).and_then(|()| draft()))?;
    draft.as_file_mut().write_all(content)?;
    if let Some(old) = &old {
        // Only root may give a file away, as it must in a container that mounts the user's project.
        let _ = fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.persist(path)?;
    Ok(())
}

fn regular(found: Metadata) -> io::Result<Metadata> {
    match found {
        found if found.is_file() => Ok(found),
        found if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::other("it is a pipe, socket or device, not a regular file")),
    }
}

fn similar_name(missing: &Path) -> Option<String> {
    let siblings = missing.parent()?.read_dir().ok()?.flatten().take(2_000);
    let names: Vec<String> =
        siblings.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    nearest(missing.file_name()?.to_str()?, names.iter().map(String::as_str)).map(str::to_owned)
}
