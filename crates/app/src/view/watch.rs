//! `watch`: waiting for the next thing about a run that needs its user.

use std::collections::HashSet;
use std::convert::Infallible;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use muleteer_core::{AttemptEvent, Event, Fault, Record, RunStatus, StepId, StepStatus, ToolCall};
use muleteer_journal::{Cursor, RunEntry, RunView, StepView};
use serde::{Deserialize, Serialize};

use crate::App;
use crate::view::document::RunDocument;
use crate::view::runs;
use crate::view::runs::RunReport;

const POLL: Duration = Duration::from_millis(100);
/// A lost step often ends its run, and then the run's own end is the better news.
const LINGER: Duration = Duration::from_secs(2);

/// What to wait for, besides the end of the run and a lost step.
#[derive(Clone, Copy, Debug)]
pub struct WatchOptions {
    /// Any step that lands.
    pub next_step: bool,
    /// This long with no event.
    pub stall: Option<Duration>,
}

/// Why a watch is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    /// The run came to an end.
    Ended,
    /// Its process is gone, and it came to no end.
    Died,
    /// It has done nothing for too long.
    Stalled,
    /// A step was lost, and the run goes on.
    StepFailed,
    /// A step gave its answer, and the run goes on.
    StepLanded,
}

/// What a watch saw.
#[derive(Debug)]
pub struct WatchReport {
    /// Why it is over.
    pub news: News,
    /// The steps that the news is about.
    pub steps: Vec<StepId>,
    /// The run at that moment.
    pub report: RunReport,
}

/// What earlier watches of a run have told. Events are numbered from 1, across passes.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Told {
    landing: u64,
    failure: u64,
    stall: Timestamp,
}

/// A run's events so far.
#[derive(Default)]
struct Following {
    view: RunView,
    events: u64,
    /// Those of the last pass.
    landings: Vec<Landing>,
    /// The steps that are waiting for a tool or a check, such as a long build.
    busy: HashSet<StepId>,
}

struct Landing {
    event: u64,
    step: StepId,
    failed: bool,
}

/// Where it is kept what has been told of `run`.
pub(crate) fn state_file(app: &App, run: &RunEntry) -> PathBuf {
    app.folders.data.join("watched").join(runs::file_name(run))
}

/// Waits for news of the run called `name`. A step or a stall is news only once.
pub fn wait(app: &App, name: &str, watch: WatchOptions) -> Result<WatchReport, Fault> {
    let endless = |_: &RunView| ControlFlow::<Infallible>::Continue(());
    let ControlFlow::Continue(sighting) = wait_with(app, name, watch, endless)?;
    Ok(sighting)
}

/// The same, but `meanwhile` sees the run each time that there is no news, and may give up.
pub fn wait_with<B>(
    app: &App,
    name: &str,
    watch: WatchOptions,
    mut meanwhile: impl FnMut(&RunView) -> ControlFlow<B>,
) -> Result<ControlFlow<B, WatchReport>, Fault> {
    let (journal, run) = runs::find(app, name)?;
    let file = state_file(app, &run);
    let mut told = Told::load(&file);
    let (mut following, mut cursor, mut failed_at) =
        (Following::default(), Cursor::default(), None);
    let (news, landings) = loop {
        // Asked first: a run that nobody holds has written all that it ever will.
        let is_held = journal.is_held(&run);
        cursor = journal.read(&run, cursor, |record| following.apply(&record))?;
        let mut untold = following.landings.iter().filter(|landing| {
            if watch.next_step {
                landing.event > told.landing
            } else {
                landing.failed && landing.event > told.failure
            }
        });
        if !is_held {
            let news = if following.view.ended.is_some() { News::Ended } else { News::Died };
            break (news, untold.collect());
        }
        // A run that is held and has ended is tidying up, or about to begin its next pass.
        if following.view.ended.is_none() {
            match untold.next() {
                Some(landing) if !landing.failed => break (News::StepLanded, vec![landing]),
                Some(landing) if failed_at.get_or_insert_with(Instant::now).elapsed() >= LINGER => {
                    break (News::StepFailed, vec![landing]);
                }
                None if watch.stall.is_some_and(|limit| {
                    following.is_quiet(told.stall.max(run.started_at), limit)
                }) =>
                {
                    break (News::Stalled, Vec::new());
                }
                _ => {}
            }
        }
        if let ControlFlow::Break(reason) = meanwhile(&following.view) {
            return Ok(ControlFlow::Break(reason));
        }
        std::thread::sleep(POLL);
    };

    let mut steps: Vec<StepId> = landings.iter().map(|landing| landing.step.clone()).collect();
    if let Some(last) = landings.last() {
        told.failure = told.failure.max(last.event);
        told.landing = if watch.next_step { last.event } else { told.landing };
    }
    let mut view = following.view;
    let status = match news {
        News::Ended | News::Died => view.ended.unwrap_or(RunStatus::Interrupted),
        News::Stalled | News::StepFailed | News::StepLanded => RunStatus::Running,
    };
    if news == News::Stalled {
        told.stall = Timestamp::now();
        let running = view.steps.iter().filter(|step| step.status == StepStatus::Running);
        steps.extend(running.map(|step| step.id.clone()));
    } else if news == News::Died {
        view.close(status);
    }
    told.save(&file);
    Ok(ControlFlow::Continue(WatchReport { news, steps, report: RunReport { run, status, view } }))
}

impl Following {
    fn apply(&mut self, record: &Record) {
        self.view.apply(record);
        self.events += 1;
        match &record.event {
            Event::PassStarted { .. } => {
                self.landings.clear();
                self.busy.clear();
            }
            // A parent only waits for its child, which may well stall.
            Event::Progress { step, event: AttemptEvent::ToolStarted { tool, .. } }
                if tool != ToolCall::SPAWN =>
            {
                self.busy.insert(step.clone());
            }
            Event::Progress {
                step,
                event: AttemptEvent::Said { .. } | AttemptEvent::Inspected(_),
            }
            | Event::AttemptEnded { step, .. } => {
                self.busy.remove(step);
            }
            Event::StepAnswered { step, .. } | Event::StepLost { step, .. } => {
                let failed = matches!(record.event, Event::StepLost { .. });
                self.landings.push(Landing { event: self.events, step: step.clone(), failed });
            }
            _ => {}
        }
    }

    /// A running tool is no stall, and nor is a wait that a step has announced, such as for quota.
    fn is_quiet(&self, since: Timestamp, limit: Duration) -> bool {
        if !self.busy.is_empty() {
            return false;
        }
        let waits = self.view.steps.iter().filter_map(|step| step.waiting_until);
        let last = waits.fold(since.max(self.view.updated_at), Timestamp::max);
        Duration::try_from(last.duration_until(Timestamp::now())).is_ok_and(|quiet| quiet >= limit)
    }
}

impl Told {
    fn load(file: &Path) -> Self {
        fs::read(file).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }

    /// If this fails, the next watch only tells something twice.
    fn save(&self, file: &Path) {
        if let (Some(folder), Ok(json)) = (file.parent(), serde_json::to_vec(self)) {
            let _ = fs::create_dir_all(folder).and_then(|()| fs::write(file, json));
        }
    }
}

#[derive(Serialize)]
struct WatchDocument<'a> {
    #[serde(flatten)]
    run: RunDocument<'a>,
    news: News,
    about: &'a [StepId],
}

impl WatchReport {
    /// The steps that the news is about, as they stand.
    pub fn step_views(&self) -> impl Iterator<Item = &StepView> {
        self.steps.iter().filter_map(|id| self.report.view.step(id))
    }

    /// The run document, with the news.
    pub fn document(&self) -> impl Serialize {
        WatchDocument { run: self.report.document(), news: self.news, about: &self.steps }
    }
}
