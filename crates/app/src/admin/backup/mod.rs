//! Making backups, and listing them.

use crate::admin::{memory, settings};
mod archive;
mod restore;
pub(super) mod scrub;
mod staging;

use std::cmp::Reverse;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use muleteer_config::{Revision, SettingsHistory};
use muleteer_core::{Fault, FaultKind};
use muleteer_journal::JournalCopy;
use muleteer_workspace::cannot;
use serde::Serialize;
use tempfile::NamedTempFile;

pub use self::archive::Part;
use self::archive::{Contents, Manifest};
pub use self::restore::{PreparedRestore, Restored, prepare_restore};
use self::scrub::{RemovedKey, ScrubbedSettings};
use self::staging::Staging;
use crate::App;

const EXTENSION: &str = ".tar.gz";
/// The time in a backup's name is in UTC, so that it means the same on any machine.
const TIME: &str = "%Y%m%d-%H%M%S";

/// An archive, or an earlier version of the settings.
#[derive(Clone, Debug, Serialize)]
pub struct Backup {
    /// The name that `backup restore` takes.
    pub name: String,
    pub path: PathBuf,
    pub kind: BackupKind,
    pub created_at: Timestamp,
    pub bytes: u64,
    pub parts: Vec<Part>,
    /// The number of runs in the backup's journal.
    pub runs: Option<usize>,
    /// Why the backup cannot be restored. Only its manifest has been read.
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BackupKind {
    /// Made by `backup create`, or before a restore.
    Archive,
    /// The global settings, as they were before an edit.
    Revision,
}

#[derive(Clone, Debug, Serialize)]
pub struct Created {
    pub backup: Backup,
    /// One for each place where a key was left out.
    pub notices: Vec<String>,
}

/// Backs everything up, to `output` or else to the backups folder. Live runs are not disturbed.
pub fn create(app: &App, output: Option<&Path>) -> Result<Created, Fault> {
    app.reserve_for_the_user("make a backup")?;
    let output = output.map(|file| app.place.cwd.join(file));
    if let Some(taken) = output.as_ref().filter(|file| file.symlink_metadata().is_ok()) {
        return Err(Fault::new(FaultKind::Usage, format!("{} already exists", taken.display()))
            .hint("name a new file, such as muleteer.tar.gz"));
    }
    back_up(app, &Part::ALL, output.as_deref(), "")
}

/// The backups in the data folder and the earlier versions of the settings, newest first.
pub fn list(app: &App) -> Result<Vec<Backup>, Fault> {
    let folder = backups_folder(app);
    let files = match fs::read_dir(&folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries.map_err(cannot("read", &folder))?.flatten().collect(),
    };
    let archives = (files.iter().map(fs::DirEntry::path))
        .filter(|file| file.to_string_lossy().ends_with(EXTENSION))
        .map(Backup::of_archive);
    let revisions =
        SettingsHistory::new(&app.folders).revisions().into_iter().map(Backup::of_revision);
    let mut backups: Vec<_> = archives.chain(revisions).collect();
    backups.sort_by_key(|backup| Reverse(backup.created_at));
    Ok(backups)
}

fn backups_folder(app: &App) -> PathBuf {
    app.folders.data.join("backups")
}

/// Backs up `parts`, and fails if any of them could not be restored.
///
/// With no `output`, the backup's name starts with `prefix`.
fn back_up(
    app: &App,
    parts: &[Part],
    output: Option<&Path>,
    prefix: &str,
) -> Result<Created, Fault> {
    let folder = backups_folder(app);
    let staging = Staging::new(&folder)?;
    let (mut contents, mut runs, mut notices) = (Contents::default(), None, Vec::new());
    for part in parts {
        match part {
            Part::Settings => notices = gather_settings(app, &mut contents, &staging)?,
            Part::Journal => {
                let copy = contents.journal.insert(staging.path().join("snapshot"));
                runs = Some(JournalCopy::take(&app.folders.data, copy)?.runs);
            }
            Part::Memory => {
                let memory = memory::store(app).load()?;
                let json = serde_json::to_vec_pretty(&memory).map_err(io::Error::from);
                contents.memory = Some(json.map_err(cannot("write in", &folder))?);
            }
        }
    }

    let manifest = Manifest::new(&contents, runs, notices);
    let write = || {
        let beside = output.and_then(Path::parent).unwrap_or(staging.path());
        // Checked first, so that the error for a missing folder does not name the draft.
        beside.metadata()?;
        let mut draft = NamedTempFile::new_in(beside)?;
        contents.pack(&manifest, &mut draft)?;
        draft.as_file().sync_all()?;
        match output {
            Some(file) => {
                draft.persist_noclobber(file).map(|_| file.to_owned()).map_err(Into::into)
            }
            None => {
                let name = format!("{prefix}{}", manifest.created_at.strftime(TIME));
                keep_under_a_free_name(draft, &folder, &name)
            }
        }
    };
    let file = write().map_err(cannot("write", output.unwrap_or(&folder)))?;
    Ok(Created { backup: Backup::of_archive(file), notices: manifest.notices })
}

/// The global settings as they are on disk, and empty if there are none.
fn read_valid_settings(app: &App, staging: &Staging) -> Result<Vec<u8>, Fault> {
    let file = app.folders.settings_file();
    let bytes = match fs::read(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.map_err(cannot("read", &file))?,
    };
    staging.check_settings(&bytes, &file.to_string_lossy()).map(|()| bytes)
}

/// Adds the settings and their history to `contents`. Gives a notice for each key left out.
fn gather_settings(
    app: &App,
    contents: &mut Contents,
    staging: &Staging,
) -> Result<Vec<String>, Fault> {
    let keys = settings::known_keys(app);
    // A file that does not load is left out, since its keys cannot be located.
    let scrub = |bytes: &[u8]| {
        ScrubbedSettings::of(bytes, &keys)
            .filter(|it| staging.check_settings(&it.bytes, "").is_ok())
    };
    let ScrubbedSettings { bytes, removed } = scrub(&read_valid_settings(app, staging)?)
        .ok_or_else(|| {
            Fault::new(FaultKind::Settings, "the settings hold a key that cannot be left out")
                .hint("take it out of the file; \"env:NAME\" reads one from a variable")
        })?;
    contents.settings = Some(bytes);
    let revision =
        |Revision { path, replaced_at }| Some((replaced_at, scrub(&fs::read(path).ok()?)?.bytes));
    let revisions = SettingsHistory::new(&app.folders).revisions();
    contents.history = revisions.into_iter().filter_map(revision).collect();
    let notice = |RemovedKey { place, replacement }| {
        format!("{place} held a key, so the backup has \"{replacement}\" there")
    };
    Ok(removed.into_iter().map(notice).collect())
}

impl Backup {
    fn of_archive(path: PathBuf) -> Self {
        let name = muleteer_os::file_name(&path);
        let name = name.strip_suffix(EXTENSION).unwrap_or(&name).to_owned();
        let manifest = Manifest::peek(&path);
        let file = Self::of_file(name, path, BackupKind::Archive);
        match manifest {
            Ok(Manifest { created_at, parts, runs, .. }) => {
                Self { created_at, parts, runs, ..file }
            }
            Err(error) => Self { problem: Some(error.to_string()), ..file },
        }
    }

    fn of_revision(Revision { path, replaced_at }: Revision) -> Self {
        let name =
            format!("settings-{}{}", replaced_at.strftime(TIME), replaced_at.strftime("%.3f"));
        let file = Self::of_file(name, path, BackupKind::Revision);
        Self { created_at: replaced_at, parts: vec![Part::Settings], ..file }
    }

    fn of_file(name: String, path: PathBuf, kind: BackupKind) -> Self {
        let file = path.metadata().ok();
        let modified = file.as_ref().and_then(|file| file.modified().ok()?.try_into().ok());
        Self {
            name,
            path,
            kind,
            created_at: modified.unwrap_or_default(),
            bytes: file.map_or(0, |file| file.len()),
            parts: Vec::new(),
            runs: None,
            problem: None,
        }
    }
}

fn keep_under_a_free_name(
    mut draft: NamedTempFile,
    folder: &Path,
    name: &str,
) -> io::Result<PathBuf> {
    let (mut file, mut number) = (folder.join(format!("{name}{EXTENSION}")), 1);
    loop {
        match draft.persist_noclobber(&file) {
            Ok(_) => return Ok(file),
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => draft = taken.file,
            Err(failed) => return Err(failed.error),
        }
        number += 1;
        file = folder.join(format!("{name}-{number}{EXTENSION}"));
    }
}
