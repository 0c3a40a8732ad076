//! Cheap polling of runs and settings that other processes change.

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

/// Fingerprints of Muleteer's files. While they stay the same, nothing needs to be read again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprints {
    pub journal: u64,
    /// Covers the settings, trust, health and every other file.
    pub others: u64,
}

/// A reader of one run, which reads each event only once.
#[derive(Debug)]
pub struct Follower {
    project: PathBuf,
    name: String,
    step: Option<StepId>,
    read: FollowerState,
}

#[derive(Debug, Default)]
struct FollowerState {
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
        let name = muleteer_os::file_name(&path);
        // Even a reader touches SQLite's index, and leaves empty files.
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
    /// Follows the run of `project` called `name`. Keeps the log of `step`, or else the run's own
    /// log.
    pub fn new(project: PathBuf, name: String, step: Option<StepId>) -> Self {
        Self { project, name, step, read: FollowerState::default() }
    }

    /// Reads what has happened since the last call, and gives the run as it stands.
    pub fn report(&mut self, app: &App) -> Result<RunReport, Fault> {
        let (journal, run) = runs::find(&app.within(&self.project), &self.name)?;
        // `--fresh` may have given the name to another run.
        if self.read.run.as_ref().is_some_and(|known| known.started_at != run.started_at) {
            self.read = FollowerState::default();
        }
        // Checked before reading: a run that nobody holds will write no more events.
        let is_held = journal.is_held(&run);
        // The state is taken out, so that after a failed read no event is counted twice.
        let mut read = std::mem::take(&mut self.read);
        read.cursor = journal.read(&run, read.cursor, |record| {
            read.view.apply(&record);
            read.steps.apply(&record);
            let entries = || log::entries(&record, run.simulated);
            match &self.step {
                None => read.log.extend(entries().filter(|entry| !entry.kind.is_conversation())),
                Some(step) if record.event.step() == Some(step) => read.log.extend(entries()),
                Some(_) => {}
            }
        })?;
        self.read = FollowerState { run: Some(run.clone()), ..read };
        Ok(RunReport::of(app, run, self.read.view.clone(), is_held))
    }

    /// Like [`report`](Self::report), with the details of each step.
    pub fn details(&mut self, app: &App) -> Result<RunDetails, Fault> {
        let report = self.report(app)?;
        Ok(self.read.steps.clone().finish(report))
    }

    /// The log, as far as it has been read.
    pub fn log(&self) -> &[LogEntry] {
        &self.read.log
    }
}
