//! From what the user asked for to a mission that can start.

use muleteer_config::{Sequence, Settings};
use muleteer_core::{Fault, FaultKind};
use muleteer_journal::Journal;
use muleteer_mission::{Bounds, Brief, Fact, Mission, Order};
use muleteer_workspace::MissionRepo;
use serde::{Deserialize, Serialize};

use crate::run::assembly::{Assembly, LoadedJob};
use crate::{App, Choices, Job, Launch, Naming, Range};

/// The name that the settings know missions by.
pub(crate) const PROGRAM: &str = "mission";

/// A mission, as it was asked for. Part of a stored launch: only add defaulted fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MissionRequest {
    /// What is to be achieved.
    pub goal: String,
    /// Commands that the merged work must pass. Without any, the profile's apply.
    pub checks: Vec<String>,
    /// A name under `[missions]` in the settings.
    pub profile: Option<String>,
    /// A program from the settings, to use instead of `mission`.
    pub program: Option<String>,
    /// Wait for the user once there is a plan.
    pub draft: bool,
}

/// That, with its profile read.
pub(crate) struct Commission {
    pub(crate) brief: Brief,
    pub(crate) program: String,
    pub(crate) max_cost: Option<f64>,
    draft: bool,
}

impl Job {
    /// The mission whose goal is this task's prompt. Any other job stays as it is.
    fn into_mission(self) -> Self {
        match self {
            Self::Task { prompt, program, checks, role: None } => Self::Mission(MissionRequest {
                goal: prompt,
                checks,
                program,
                ..MissionRequest::default()
            }),
            other => other,
        }
    }
}

impl App {
    /// The sequence that the flags, the environment and the settings choose for `launch`.
    pub fn sequence(&self, launch: &Launch) -> Result<Sequence, Fault> {
        if launch.choices.child.is_some() {
            return Ok(Sequence::Linear);
        }
        let (assembly, _simulator) = self.assemble(launch)?;
        Ok(assembly.router("")?.sequence().0)
    }

    /// `launch`, as a mission if it is a task whose sequence is `orchestrator`.
    pub fn sequenced(&self, launch: Launch) -> Result<Launch, Fault> {
        Ok(match self.sequence(&launch)? {
            Sequence::Orchestrator => Launch { job: launch.job.into_mission(), ..launch },
            Sequence::Linear => launch,
        })
    }

    /// Why no mission can start here, if none can.
    pub fn mission_obstacle(&self) -> Option<Fault> {
        MissionRepo::check(&self.git(), &self.place.root).err()
    }
}

impl Commission {
    pub(crate) fn load(
        wanted: &MissionRequest,
        program: String,
        settings: &Settings,
        choices: &Choices,
    ) -> Result<Self, Fault> {
        let unfit = |flags: &str, why: &str| {
            Err(Fault::new(FaultKind::Usage, format!("a mission takes no {flags}")).hint(why))
        };
        if choices.operation.worktree {
            return unfit("--worktree", "leave it out: every mission has a branch of its own");
        }
        if choices.range != Range::default() {
            return unfit("--from, --until or --only", "use `muleteer mission run MISSION TASK`");
        }
        let (profile, usual) =
            (settings.mission_profile(wanted.profile.as_deref())?, Bounds::default());
        let brief = Brief {
            goal: wanted.goal.clone(),
            checks: match profile.checks {
                Some(checks) if wanted.checks.is_empty() => checks,
                _ => wanted.checks.clone(),
            },
            may_change_tests: choices.may_change_tests || profile.may_change_tests == Some(true),
            bounds: Bounds {
                max_tasks: profile.max_tasks.unwrap_or(usual.max_tasks),
                max_repairs: profile.max_repairs.unwrap_or(usual.max_repairs),
                max_replans: profile.max_replans.unwrap_or(usual.max_replans),
            },
        };
        brief.check()?;
        Ok(Self { brief, program, max_cost: profile.max_cost, draft: wanted.draft })
    }

    /// What `mission` has yet to be told of it.
    pub(crate) fn news_for(&self, mission: &Mission) -> Vec<Fact> {
        let briefed = (mission.brief != self.brief).then(|| Fact::Briefed(self.brief.clone()));
        let is_new = mission.brief.goal.is_empty();
        briefed
            .into_iter()
            .chain((is_new && self.draft).then_some(Fact::Ordered(Order::Draft)))
            .collect()
    }
}

impl Assembly {
    /// Refuses a mission that cannot start here, and a job that would take over another mission's run.
    pub(crate) fn check_mission(&self, naming: &Naming) -> Result<(), Fault> {
        let goal = match &self.job {
            LoadedJob::Mission(commission) => {
                self.app.mission_obstacle().map_or(Ok(()), Err)?;
                // As the journal shows it.
                Some(self.secrets().redact(commission.brief.goal.clone()))
            }
            _ => None,
        };
        let Some(name) = naming.name.as_deref().filter(|_| !naming.fresh) else { return Ok(()) };
        let Some(journal) = Journal::existing(&self.app.folders.data)? else { return Ok(()) };
        for run in journal.runs_named(name)? {
            if run.project != self.app.place.root || !super::is_mission(&journal, &run)? {
                continue;
            }
            let super::MissionReport { run, mission, .. } = super::report(&journal, run)?;
            if run.simulated {
                return Err(simulated(name));
            }
            mission.check_open()?;
            if !mission.brief.goal.is_empty() && goal.as_ref() != Some(&mission.brief.goal) {
                let message = format!("run {name} is a mission with another goal");
                return Err(Fault::new(FaultKind::Usage, message)
                    .hint("choose another name, or pass --fresh to set it aside"));
            }
        }
        Ok(())
    }
}

pub(super) fn simulated(name: &str) -> Fault {
    Fault::new(
        FaultKind::Usage,
        format!("mission {name} was simulated, and its scratch copy is gone"),
    )
    .hint("start another, without `--simulate`")
}
