//! Keeping up with runs and settings that other processes change, at little cost.

use std::fs;
use std::hash::{DefaultHasher, Hash as _, Hasher as _};
use std::path::PathBuf;
use std::time::Duration;

use muleteer_core::{Fault, StepId};
use muleteer_journal::{Cursor, RunEntry, RunView};

use crate::App;
use crate::view::details::{RunDetails, StepsFold};
use crate::view::log::LogEntry;
use crate::view::runs::RunReport;
use crate::view::{log, runs};

/// A file's fingerprint changes once more after it has lain still for this long. SQLite publishes
/// a commit only after writing it, and two writes in one tick of the clock have the same time.
const SETTLING: Duration = Duration::from_secs(1);

/// Fingerprints of Muleteer's files. While they stay the same, so does all that is read from them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprints {
    /// Of the journal.
    pub journal: u64,
    /// Of the settings, trust, health and the rest.
    pub others: u64,
}

/// A reader of one run, which reads each event only once.
#[derive(Debug)]
pub struct Follower {
    project: PathBuf,
    name: String,
    step: Option<StepId>,
    read: Progress,
}

#[derive(Debug, Default)]
struct Progress {
    run: Option<RunEntry>,
    cursor: Cursor,
    view: RunView,
    steps: StepsFold,
    log: Vec<LogEntry>,
}

/// Opens no file, so it can be asked often.
pub fn fingerprints(app: &App) -> Fingerprints {
    let listed = fs::read_dir(&app.folders.data).into_iter().flatten().flatten();
    let settings = [app.folders.settings_file(), app.place.root.join(".muleteer/config.toml")];
    let mut fingerprints = Fingerprints::default();
    for path in listed.map(|entry| entry.path()).chain(settings) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // A mere reader touches SQLite's index, and leaves empty files.
        let Ok(file) = fs::metadata(&path) else { continue };
        if file.len() == 0 || name.ends_with("-shm") {
            continue;
        }
        let mut hasher = DefaultHasher::new();
        let written = file.modified().ok();
        let is_settling = written.is_some_and(|at| at.elapsed().is_ok_and(|age| age < SETTLING));
        (&path, file.len(), written, is_settling).hash(&mut hasher);
        let sum = if name.starts_with("journal.") {
            &mut fingerprints.journal
        } else {
            &mut fingerprints.others
        };
        *sum = sum.wrapping_add(hasher.finish());
    }
    fingerprints
}

impl Follower {
    /// For the run of `project` called `name`. It keeps the log of `step`, or else the run's own.
    pub fn new(project: PathBuf, name: String, step: Option<StepId>) -> Self {
        Self { project, name, step, read: Progress::default() }
    }

    /// Reads what has happened since the last call, and gives the run as it stands.
    pub fn report(&mut self, app: &App) -> Result<RunReport, Fault> {
        let (journal, run) = runs::find(&app.within(&self.project), &self.name)?;
        // `--fresh` gives a name to another run.
        if self.read.run.as_ref().is_some_and(|known| known.started_at != run.started_at) {
            self.read = Progress::default();
        }
        // Asked first: a run that nobody holds has written all that it ever will.
        let is_held = journal.is_held(&run);
        // Taken, so that a failure halfway leaves no event to be counted twice.
        let mut read = std::mem::take(&mut self.read);
        read.cursor = journal.read(&run, read.cursor, |record| {
            read.view.apply(&record);
            read.steps.apply(&record);
            let step = record.event.step();
            if self.step.is_none() || step == self.step.as_ref() {
                let entries = log::describe(&record.event).into_iter();
                let kept = entries.filter(|(kind, _)| self.step.is_some() || !kind.is_spoken());
                read.log.extend(kept.map(|(kind, text)| LogEntry {
                    at: record.at,
                    step: step.cloned(),
                    kind,
                    text,
                    simulated: run.simulated,
                }));
            }
        })?;
        self.read = Progress { run: Some(run.clone()), ..read };
        Ok(RunReport::of(run, self.read.view.clone(), is_held))
    }

    /// The same, in depth.
    pub fn details(&mut self, app: &App) -> Result<RunDetails, Fault> {
        let report = self.report(app)?;
        Ok(self.read.steps.clone().finish(report))
    }

    /// The log, as far as it has been read.
    pub fn log(&self) -> &[LogEntry] {
        &self.read.log
    }
}
