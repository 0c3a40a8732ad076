//! Earlier versions of the global settings.

use std::path::PathBuf;
use std::{fs, io};

use jiff::Timestamp;
use serde::Serialize;

use crate::Folders;

const MAX_REVISIONS: usize = 20;
/// A file's name is the time at which its contents were replaced.
const NAME: &str = "%Y%m%dT%H%M%S%.9f%z.toml";

/// The folder that keeps earlier versions of the global settings.
#[derive(Clone, Debug)]
pub struct SettingsHistory {
    folder: PathBuf,
}

/// One earlier version of the global settings.
#[derive(Clone, Debug, Serialize)]
pub struct Revision {
    /// A whole settings file.
    pub path: PathBuf,
    /// When an edit or a restore replaced it.
    pub replaced_at: Timestamp,
}

impl SettingsHistory {
    pub fn new(folders: &Folders) -> Self {
        Self { folder: folders.data.join("settings-history") }
    }

    /// Newest first.
    pub fn revisions(&self) -> Vec<Revision> {
        let revision = |entry: fs::DirEntry| {
            let replaced_at = Timestamp::strptime(NAME, entry.file_name().to_str()?).ok()?;
            Some(Revision { path: entry.path(), replaced_at })
        };
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut revisions: Vec<_> = entries.filter_map(revision).collect();
        revisions.sort_by_key(|revision| std::cmp::Reverse(revision.replaced_at));
        revisions
    }

    /// Stores a revision, unless there is one of that time.
    pub fn add(&self, replaced_at: Timestamp, bytes: &[u8]) -> io::Result<()> {
        muleteer_os::create_private_dir(&self.folder)?;
        let file = self.folder.join(replaced_at.strftime(NAME).to_string());
        if !file.exists() {
            muleteer_os::replace_private(&file, bytes)?;
        }
        Ok(())
    }

    /// Stores what an edit has just replaced, and forgets the oldest.
    pub(super) fn add_latest(&self, bytes: &[u8]) -> io::Result<()> {
        self.add(Timestamp::now(), bytes)?;
        self.revisions().iter().skip(MAX_REVISIONS).try_for_each(|old| fs::remove_file(&old.path))
    }
}
