//! A folder of files that Muleteer owns.
//!
//! Each file ends in a seal, a comment with the hash of the rest. So the files of any version can be
//! told from the user's own and from edited ones, and no list of what was installed is needed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use muleteer_config::TextFile;
use muleteer_core::{Fault, FaultKind, Key};

use super::{FileAction, FileOutcome};

/// Makes `files` all that Muleteer has in `folder`. Nothing that the user wrote there is lost.
pub(super) fn sync(folder: &Path, files: &[(&str, String)]) -> Result<Vec<FileOutcome>, Fault> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut others: BTreeSet<PathBuf> = found.map(|entry| entry.path()).collect();
    let mut outcomes = Vec::new();
    for (name, body) in files {
        let path = folder.join(name);
        others.remove(&path);
        let (file, text) = (TextFile::read(&path)?, sealed(&path, body));
        let action = match file.text() {
            None => FileAction::Created,
            Some(old) if old == text => FileAction::Unchanged,
            Some(old) if is_intact(&path, &old) => FileAction::Updated,
            Some(_) => {
                outcomes.push(FileOutcome { path: file.back_up()?, action: FileAction::Kept });
                FileAction::Updated
            }
        };
        match action {
            FileAction::Created => create(&path, &text)?,
            FileAction::Updated => file.replace(&text)?,
            _ => {}
        }
        outcomes.push(FileOutcome { path, action });
    }
    for path in others {
        let text = TextFile::read(&path).ok().and_then(|file| file.text());
        if text.is_some_and(|text| is_intact(&path, &text)) {
            remove(&path)?;
            outcomes.push(FileOutcome { path, action: FileAction::Removed });
        } else if files.is_empty() {
            outcomes.push(FileOutcome { path, action: FileAction::Kept });
        }
    }
    Ok(outcomes)
}

/// Removes `folder`, and those above it that lie inside `top`, for as long as they are empty.
pub(super) fn prune(folder: &Path, top: &Path) {
    let mut inside = folder.ancestors().take_while(|folder| *folder != top);
    let _ = inside.try_for_each(fs::remove_dir);
}

pub(super) fn remove(path: &Path) -> Result<(), Fault> {
    fs::remove_file(path).map_err(|error| cannot("remove", path, &error))
}

/// Creates a file with the usual permissions, since unlike a settings file it holds no secret.
pub(super) fn create(path: &Path, text: &str) -> Result<(), Fault> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, text)).map_err(|error| cannot("write", path, &error))
}

fn sealed(path: &Path, body: &str) -> String {
    let is_markdown = path.extension().is_some_and(|extension| extension == "md");
    let (open, close) = if is_markdown { ("<!--", " -->") } else { ("//", "") };
    let hash = Key::of(body.into());
    format!("{body}\n{open} Written by `muleteer install`: {}{close}\n", hash.as_str())
}

fn is_intact(path: &Path, text: &str) -> bool {
    text.trim_end().rsplit_once('\n').is_some_and(|(body, _)| sealed(path, body) == text)
}

fn cannot(verb: &str, path: &Path, error: &io::Error) -> Fault {
    Fault::new(FaultKind::Workspace, format!("cannot {verb} {}: {error}", path.display()))
        .hint("check its folder's permissions and the free space, then run this again")
}
