//! `run-status.json`, as pi-runner's tools read it: one more fold over a run's events.

mod document;
mod files;
mod fold;
mod node;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use muleteer_core::{AttemptEvent, Event, Fault, FaultKind, Message, Record};
use muleteer_journal::{RunEntry, RunView};

use self::document::Header;
pub(crate) use self::files::{Files, folder, is_own};
use self::fold::StatusFold;
use crate::App;
use crate::run::plan::Plan;
use crate::run::{Assembly, Launch, RunNaming, plan, range};
use crate::view::runs;

const THROTTLE: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(10);
const DEBUG_HEARTBEAT: Duration = Duration::from_secs(4);

/// Keeps a pass's status file fresh, on a thread of its own so that a busy script cannot stop its heartbeat.
pub(crate) struct StatusFile {
    records: mpsc::Sender<Record>,
    writer: JoinHandle<Result<(), Fault>>,
}

/// Everything that the status file is made from.
struct StatusState {
    header: Header,
    /// The steps that are yet to come are known only from a plan.
    plan: Plan,
    /// The stages that the pass is to run.
    span: RangeInclusive<usize>,
    fold: StatusFold,
    is_simulated: bool,
}

/// The plan of a dry run, and where it wrote the status and the prompts.
#[derive(Debug)]
pub struct DryRun {
    pub plan: Plan,
    pub status: PathBuf,
    pub prompts: PathBuf,
}

/// Writes the prompts and the status of `launch`. It calls no model and makes no run.
pub fn dry_run(app: &App, launch: &Launch, naming: &RunNaming) -> Result<DryRun, Fault> {
    naming.check()?;
    let name = naming.name.as_deref().unwrap_or("run");
    let assembly = Assembly::load(app, launch)?;
    let is_it = |run: &RunEntry| run.name == name && run.project == assembly.app.place.root;
    if runs::find(app, name).is_ok_and(|(journal, run)| is_it(&run) && journal.is_held(&run)) {
        let message = format!("run {name} is running, and a dry run would replace its status");
        return Err(Fault::new(FaultKind::Usage, message).hint("choose another `--run`"));
    }
    range::validate(&assembly, &assembly.router(name)?, Some(name))?;
    let status = StatusState::new(&assembly, name, true, RunView::default())?;
    let files = Files::of_dry_run(&assembly, name)?;
    for step in status.plan.steps.iter().filter(|step| status.span.contains(&step.stage)) {
        files.write_prompt(&step.id, &step.prompt)?;
    }
    files.write_status(&status.document(Timestamp::now()))?;
    Ok(DryRun { plan: status.plan, status: files.status, prompts: files.steps.unwrap_or_default() })
}

impl StatusState {
    fn new(assembly: &Assembly, run: &str, is_dry: bool, earlier: RunView) -> Result<Self, Fault> {
        let plan = plan::of_run(assembly, run)?;
        Ok(Self {
            header: Header::new(assembly, run, is_dry, &plan),
            span: range::span(&assembly.choices.range, &plan.steps),
            is_simulated: false,
            fold: StatusFold::after(earlier),
            plan,
        })
    }
}

impl StatusFile {
    /// Writes the first status, if the run has a status file. `earlier` is the view of its earlier
    /// passes.
    pub(crate) fn start(
        assembly: &Assembly,
        run: &RunEntry,
        earlier: &RunView,
    ) -> Result<Option<Self>, Fault> {
        let Some(files) = Files::of_run(assembly, Some(&run.name))? else { return Ok(None) };
        let status = StatusState::new(assembly, &run.name, false, earlier.clone())?;
        let status = StatusState { is_simulated: run.simulated, ..status };
        files.write_status(&status.document(Timestamp::now()))?;
        let (records, inbox) = mpsc::channel();
        let writer =
            std::thread::Builder::new().spawn(move || write_until_closed(status, &files, &inbox));
        let writer = writer.map_err(|error| {
            Fault::new(FaultKind::Workspace, format!("cannot start a thread: {error}"))
        })?;
        Ok(Some(Self { records, writer }))
    }

    pub(crate) fn show(&self, record: &Record) {
        let _ = self.records.send(record.clone());
    }

    /// Writes the last status, and gives the first write that failed. A failed write never stops
    /// the run.
    pub(crate) fn finish(self) -> Result<(), Fault> {
        drop(self.records);
        self.writer.join().unwrap_or(Ok(()))
    }
}

fn write_until_closed(
    mut status: StatusState,
    files: &Files,
    inbox: &mpsc::Receiver<Record>,
) -> Result<(), Fault> {
    let heartbeat = if files.debug { DEBUG_HEARTBEAT } else { HEARTBEAT };
    let (mut written_at, mut interval, mut outcome) = (Instant::now(), heartbeat, Ok(()));
    loop {
        match inbox.recv_timeout(interval.saturating_sub(written_at.elapsed())) {
            Ok(record) => {
                status.fold.apply(&record);
                outcome = outcome.and(write_step_files(files, &status.fold, &record));
                interval = THROTTLE;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return outcome.and(files.write_status(&status.document(Timestamp::now())));
            }
        }
        // `done` must wait until the pass has tidied up, since its readers then look for the results.
        if written_at.elapsed() >= interval {
            if status.fold.view.ended.is_none() {
                outcome = outcome.and(files.write_status(&status.document(Timestamp::now())));
            }
            (written_at, interval) = (Instant::now(), heartbeat);
        }
    }
}

fn write_step_files(files: &Files, fold: &StatusFold, record: &Record) -> Result<(), Fault> {
    if let Event::Progress {
        step,
        event: AttemptEvent::Said { message: Message::User(prompt), .. },
    } = &record.event
        && fold.activity.get(step).is_some_and(|activity| activity.has_just_opened)
    {
        files.write_prompt(step, prompt)?;
    }
    files.append_log(record)
}
