//! Missions: starting them, looking at them, and what the user does to them.

mod chores;
mod document;
mod request;
mod site;

use jiff::Timestamp;
use muleteer_core::{Event, Fault, FaultKind, Record, RunStatus, Secrets};
use muleteer_journal::{Cursor, Journal, RunEntry, Writer};
use muleteer_mission::Fact;
pub use muleteer_mission::{
    Acceptor, Amendment, Bounds, CheckResult, CriterionStatus, Evidence, EvidenceState, Mission,
    MissionState, Order, Packet, Review, Role, Stage, Task, TaskSpec, Verdict,
};
use muleteer_workspace::{MissionRepo, Repository};

pub use self::document::{MissionDocument, MissionSummary};
pub use self::request::MissionRequest;
pub(crate) use self::request::{Commission, PROGRAM};
pub(crate) use self::site::Site;
use crate::run::newer;
use crate::view::runs;
use crate::{App, Choices, Pass, admin};

/// A mission in full.
#[derive(Clone, Debug)]
pub struct MissionReport {
    /// Its run.
    pub run: RunEntry,
    /// Where the run stands.
    pub status: RunStatus,
    /// Its tasks and its evidence.
    pub mission: Mission,
}

/// A mission that this process holds, outside a pass.
struct Held {
    writer: Writer,
    mission: Mission,
}

impl App {
    /// Every project's missions, newest first.
    pub fn missions(&self) -> Result<Vec<MissionReport>, Fault> {
        let Some(journal) = Journal::existing(&self.folders.data)? else { return Ok(Vec::new()) };
        let mut missions = Vec::new();
        for run in journal.runs()? {
            if is_mission(&journal, &run)? {
                missions.push(report(&journal, run)?);
            }
        }
        Ok(missions)
    }

    /// The mission whose run is called `name`.
    pub fn mission(&self, name: &str) -> Result<MissionReport, Fault> {
        let (journal, run) = self.find_mission(name)?;
        report(&journal, run)
    }

    /// What the last worker of `task` was given, or else what its first would be now.
    pub fn mission_packet(&self, name: &str, task: &str) -> Result<Packet, Fault> {
        self.mission(name)?.mission.packet(task)
    }

    /// Changes a mission that is not running.
    pub fn amend_mission(
        &self,
        name: &str,
        mut amendment: Amendment,
    ) -> Result<MissionReport, Fault> {
        let mut held = self.hold_mission(name)?;
        if let Amendment::Edit(edited) = &mut amendment
            && let Ok(shown) = held.mission.task(&edited.id)
            && let Ok(original) = self.sealer().replay_mission(&held.writer)?.task(&edited.id)
        {
            unredact(edited, &shown.spec, &original.spec);
        }
        let fact = held.mission.admit(amendment).map_err(|fault| {
            let look = || format!("`muleteer mission show {name}` has its tasks and its evidence");
            Fault { hint: Some(fault.hint.unwrap_or_else(look)), ..fault }
        })?;
        let stored = self
            .sealer()
            .seal_fact(fact.stored(), &Secrets::new(admin::settings::known_keys(self).into()));
        held.record([Event::Mission(stored)])?;
        Ok(held.release())
    }

    /// Takes a mission up, to go as far as `order` says.
    pub fn run_mission(&self, name: &str, order: Order, choices: Choices) -> Result<Pass, Fault> {
        self.find_mission(name)?;
        self.take_up(name, choices, Some(order))
    }

    /// Stops a mission for good, and removes its worktrees. Its branch stays, and unfinished work gets one.
    pub async fn cancel_mission(&self, name: &str) -> Result<MissionReport, Fault> {
        self.reserve_for_the_user("cancel a mission")?;
        let (journal, run) = self.find_mission(name)?;
        newer::refuse(&journal, &run)?;
        self.stop(name)?;
        let mut held = self.hold_mission(name)?;
        match held.mission.state() {
            MissionState::Completed => {
                return Err(Fault::new(FaultKind::Usage, format!("mission {name} is complete"))
                    .hint("if you do not want its work, delete its branch"));
            }
            MissionState::Cancelled => {}
            _ => {
                let error = Some(Fault::new(FaultKind::Cancelled, "the mission was cancelled"));
                let (status, result) = (RunStatus::Interrupted, ().into());
                let ended = Event::PassEnded { status, result, error, resume_at: None };
                held.record([Event::Mission(Fact::Cancelled.stored()), ended])?;
            }
        }
        let repo = self.mission_repo(held.writer.run()).await?;
        site::keep_unfinished(&repo, name, &held.mission).await?;
        repo.clear().await?;
        repo.release().await?;
        Ok(held.release())
    }

    fn find_mission(&self, name: &str) -> Result<(Journal, RunEntry), Fault> {
        let (journal, run) = runs::find(self, name)?;
        if !is_mission(&journal, &run)? {
            return Err(Fault::new(FaultKind::Usage, format!("run {name} is not a mission"))
                .hint("`muleteer mission list` lists the missions"));
        }
        Ok((journal, run))
    }

    fn hold_mission(&self, name: &str) -> Result<Held, Fault> {
        self.reserve_for_the_user("change a mission")?;
        let (journal, run) = self.find_mission(name)?;
        if run.simulated {
            return Err(request::simulated(name));
        }
        newer::refuse(&journal, &run)?;
        let writer = journal.reclaim(run)?;
        Ok(Held { mission: replay(&writer)?, writer })
    }

    pub(crate) async fn mission_repo(&self, run: &RunEntry) -> Result<MissionRepo, Fault> {
        let (project, id) = (crate::locate(&run.project)?, runs::file_name(run));
        MissionRepo::check(&self.git(), &project.root)?;
        let repository = Repository::open(&self.git(), &project.root).await?;
        MissionRepo::new(repository, &project, &self.folders.worktrees, &id)
    }
}

impl Held {
    fn record(&mut self, events: impl IntoIterator<Item = Event>) -> Result<(), Fault> {
        let records = events.into_iter().map(|event| Record { at: Timestamp::now(), event });
        let records: Vec<Record> = records.collect();
        self.writer.append(&records)?;
        records.iter().try_for_each(|record| self.mission.read(&record.event))
    }

    fn release(self) -> MissionReport {
        let run = self.writer.run().clone();
        let status = run.tally.ended.unwrap_or(RunStatus::Interrupted);
        MissionReport { run, status, mission: self.mission }
    }
}

/// Why the work of `mission`, whose run is called `name`, cannot be applied yet.
pub(crate) fn incomplete(name: &str, mission: &Mission) -> Fault {
    let message = format!("mission {name} is not complete: it is {}", mission.state().name());
    let hint = match mission.branch.as_ref().filter(|_| mission.tip != mission.base) {
        Some(branch) => format!("`git merge {branch}` takes the tasks that were verified"),
        None => format!("nothing is merged yet; `muleteer mission show {name}` says why"),
    };
    Fault::new(FaultKind::Usage, message).hint(hint)
}

/// Gives each text that `edited` has taken over from the task as it is `shown` its `original` form.
fn unredact(edited: &mut TaskSpec, shown: &TaskSpec, original: &TaskSpec) {
    fn texts(spec: &TaskSpec) -> impl Iterator<Item = &String> {
        [&spec.objective].into_iter().chain(&spec.criteria).chain(&spec.checks)
    }
    let TaskSpec { objective, criteria, checks, .. } = edited;
    for text in [objective].into_iter().chain(criteria).chain(checks) {
        let mut pairs = texts(shown).zip(texts(original));
        if let Some((_, original)) = pairs.find(|(shown, _)| *shown == text) {
            text.clone_from(original);
        }
    }
}

/// The mission of the run that `writer` holds.
fn replay(writer: &Writer) -> Result<Mission, Fault> {
    fold(|visit| writer.replay(visit))
}

fn report(journal: &Journal, run: RunEntry) -> Result<MissionReport, Fault> {
    // Asked first: a run that nobody holds has written all that it ever will.
    let is_held = journal.is_held(&run);
    let run = journal.refresh(run)?;
    let mission = fold(|visit| journal.read(&run, Cursor::default(), visit).map(drop))?;
    let status = if is_held {
        RunStatus::Running
    } else {
        run.tally.ended.unwrap_or(RunStatus::Interrupted)
    };
    Ok(MissionReport { run, status, mission })
}

pub(crate) fn fold(
    read: impl FnOnce(&mut dyn FnMut(Record)) -> Result<(), Fault>,
) -> Result<Mission, Fault> {
    let (mut mission, mut unreadable) = (Mission::default(), None);
    read(&mut |record| unreadable = unreadable.take().or(mission.read(&record.event).err()))?;
    unreadable.map_or(Ok(mission), Err)
}

fn is_mission(journal: &Journal, run: &RunEntry) -> Result<bool, Fault> {
    Ok(journal.launch(run)?["job"].get("mission").is_some())
}
