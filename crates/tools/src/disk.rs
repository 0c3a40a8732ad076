//! Opening and replacing files, for every tool that does.

use std::fs::{self, File, Metadata, OpenOptions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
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

/// Gives `target` this content, and tells the tracker.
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

/// Replaces a file in one stroke, unless it is one that a plain write would not change.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let is_read_only = match path.metadata() {
        Ok(found) => regular(found)?.permissions().readonly(),
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        Err(error) => return Err(error),
    };
    // A rename would get past the file's own permissions.
    if is_read_only {
        return Err(io::Error::other("it is marked read-only"));
    }
    muleteer_workspace::replace(path, content)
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
