//! Restoring a backup. It is checked in full first, and what it replaces is backed up.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;

use muleteer_config::{Editor, SettingsHistory};
use muleteer_core::{Fault, FaultKind, text};
use muleteer_journal::{IdleJournal, Integrity, JournalCopy};
use muleteer_triage::Memory;
use muleteer_workspace::cannot;
use serde::Serialize;

use super::archive::{Contents, Part, SETTINGS};
use super::staging::Staging;
use super::{Backup, BackupKind, back_up, backups_folder, gather_settings};
use crate::App;
use crate::admin::memory;

/// A backup that has passed its checks. Nothing changes until it is applied.
pub struct PreparedRestore {
    pub backup: Backup,
    /// What the restore would do, for the user to confirm.
    pub effects: Vec<String>,
    app: App,
    parts: Vec<Part>,
    contents: Contents,
    journal: Option<JournalCopy>,
    memory: Option<Memory>,
    staging: Staging,
}

#[derive(Clone, Debug, Serialize)]
pub struct Restored {
    pub backup: Backup,
    pub parts: Vec<Part>,
    /// The name of the backup of what was replaced. Absent if all of that was damaged.
    pub undo: Option<String>,
    /// Where the damaged journal was moved, if there was one.
    pub set_aside: Option<PathBuf>,
}

/// Checks the backup that has this name or path. With `only` empty, all of it will be restored.
pub fn prepare_restore(app: &App, backup: &str, only: &[Part]) -> Result<PreparedRestore, Fault> {
    app.reserve_for_the_user("restore a backup")?;
    let backup = find_backup(app, backup)?;
    let refuse = |why: &dyn Display| {
        Fault::new(FaultKind::Usage, format!("cannot restore {}: {why}", backup.path.display()))
            .hint("nothing was changed; `muleteer backup list` shows the others")
    };
    let staging = Staging::new(&backups_folder(app))?;
    let read = match backup.kind {
        BackupKind::Archive => Contents::unpack(&backup.path, staging.path())
            .map(|(manifest, contents)| (contents, manifest.notices)),
        BackupKind::Revision => fs::read(&backup.path)
            .map(|bytes| (Contents { settings: Some(bytes), ..Contents::default() }, Vec::new())),
    };
    let (mut contents, notices) = read.map_err(|error| refuse(&error))?;
    if let Some(part) = only.iter().find(|part| !backup.parts.contains(part)) {
        return Err(refuse(&format_args!("it holds no {part}")));
    }
    let mut parts = backup.parts.clone();
    parts.retain(|part| only.is_empty() || only.contains(part));

    let mut effects = Vec::new();
    contents.settings.take_if(|_| !parts.contains(&Part::Settings));
    if let Some(bytes) = &contents.settings {
        staging.check_settings(bytes, SETTINGS).map_err(|fault| refuse(&fault))?;
        effects.push(format!("{} is replaced", app.folders.settings_file().display()));
        effects.extend(notices);
    }
    let journal = contents.journal.as_deref().filter(|_| parts.contains(&Part::Journal));
    let journal = journal.map(JournalCopy::check).transpose();
    let journal = journal.map_err(|why| refuse(&format_args!("its journal is unfit ({why})")))?;
    if let Some(JournalCopy { runs, .. }) = &journal {
        IdleJournal::check(&app.folders.data)?;
        let runs = text::counted(*runs, "run");
        effects.push(format!("the journal of every project is replaced by one of {runs}"));
    }
    let memory = contents.memory.as_deref().filter(|_| parts.contains(&Part::Memory));
    let memory = memory.map(Memory::parse).transpose().map_err(|fault| refuse(&fault))?;
    effects.extend(memory.iter().map(|memory| {
        let rules = text::counted(memory.rules().len(), "rule");
        format!("routing memory is replaced by one of {rules}")
    }));
    Ok(PreparedRestore {
        backup,
        effects,
        app: app.clone(),
        parts,
        contents,
        journal,
        memory,
        staging,
    })
}

fn find_backup(app: &App, given: &str) -> Result<Backup, Fault> {
    let (backups, file) = (super::list(app)?, app.place.cwd.join(given));
    if let Some(known) = backups.iter().find(|it| it.name == given || it.path == file) {
        return Ok(known.clone());
    }
    if file.is_file() {
        return Ok(Backup::of_archive(file));
    }
    Err(Fault::new(FaultKind::Usage, format!("no backup or file is named `{given}`"))
        .hint("`muleteer backup list` shows the backups"))
}

impl PreparedRestore {
    /// Replaces each part whole. Refused, with nothing changed, if a run is writing to the journal.
    pub fn apply(self) -> Result<Restored, Fault> {
        let folders = &self.app.folders;
        let idle =
            self.journal.as_ref().map(|_| IdleJournal::acquire(&folders.data)).transpose()?;
        let intact = self.intact_parts()?;
        let undo =
            (!intact.is_empty()).then(|| back_up(&self.app, &intact, None, "before-restore-"));
        let undo = undo.transpose()?.map(|created| created.backup.name);

        let mut set_aside = None;
        let mut replace_data = || {
            if let Some((idle, journal)) = idle.as_ref().zip(self.journal.as_ref()) {
                set_aside = idle.set_aside_if_damaged()?;
                idle.restore(journal)?;
            }
            let Some(memory) = &self.memory else { return Ok(()) };
            let store = memory::store(&self.app);
            if !intact.contains(&Part::Memory) {
                store.reset()?;
            }
            store.replace(memory)
        };
        let replaced = match &self.contents.settings {
            Some(bytes) => Editor::replace_global(folders, bytes, replace_data)
                .and_then(|()| self.merge_history()),
            None => replace_data(),
        };
        replaced.map_err(|fault| match &undo {
            Some(undo) => fault.hint(format!(
                "mend that and restore again, or go back with `muleteer backup restore {undo}`"
            )),
            None => fault.hint("mend that and restore again"),
        })?;
        Ok(Restored { backup: self.backup, parts: self.parts, undo, set_aside })
    }

    /// The parts to be replaced that can be backed up. A damaged part is kept as a file instead.
    fn intact_parts(&self) -> Result<Vec<Part>, Fault> {
        let (data, mut intact) = (&self.app.folders.data, Vec::new());
        for &part in &self.parts {
            let is_intact = match part {
                Part::Settings => {
                    gather_settings(&self.app, &mut Contents::default(), &self.staging).is_ok()
                }
                Part::Journal => !matches!(Integrity::of(data)?, Integrity::Damaged(_)),
                Part::Memory => memory::store(&self.app).load().is_ok(),
            };
            intact.extend(is_intact.then_some(part));
        }
        Ok(intact)
    }

    fn merge_history(&self) -> Result<(), Fault> {
        let folders = &self.app.folders;
        let history = SettingsHistory::new(folders);
        (self.contents.history.iter())
            .try_for_each(|(&replaced_at, bytes)| history.add(replaced_at, bytes))
            .map_err(cannot("write in", &folders.data))
    }
}
