//! From what the user asked for to a mission that can start.

use muleteer_config::{Sequence, Settings};
use muleteer_core::{Fault, FaultKind};
use muleteer_mission::{Bounds, Brief, Fact, Mission, Order};
use muleteer_workspace::MissionRepo;
use serde::{Deserialize, Serialize};

use crate::App;
use crate::run::job::LoadedJob;
use crate::run::{Assembly, Choices, Job, Launch, RangeFlags, RunNaming, RunOptions, earlier};

/// A mission, as it was asked for. Part of a stored launch: only add defaulted fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MissionRequest {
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

/// A mission request with its profile loaded.
pub(crate) struct LoadedMission {
    pub(crate) brief: Brief,
    pub(crate) program: String,
    pub(crate) max_cost: Option<f64>,
    draft: bool,
}

/// The sequence that the flags, the environment and the settings choose for `launch`.
pub fn sequence(app: &App, launch: &Launch) -> Result<Sequence, Fault> {
    if launch.choices.child.is_some() {
        return Ok(Sequence::Linear);
    }
    Ok(Assembly::for_run(app, launch, RunOptions::default())?.router("")?.sequence().0)
}

/// Turns a task whose sequence is `orchestrator` into a mission, with the task's prompt as its goal.
pub fn apply_sequence(app: &App, launch: Launch) -> Result<Launch, Fault> {
    let job = match (sequence(app, &launch)?, launch.job) {
        (Sequence::Orchestrator, Job::Task { prompt, program, checks, role: None }) => {
            Job::Mission(MissionRequest { goal: prompt, checks, program, ..Default::default() })
        }
        (_, job) => job,
    };
    Ok(Launch { job, ..launch })
}

/// Why no mission can start in this project, if none can.
pub fn obstacle(app: &App) -> Option<Fault> {
    MissionRepo::check(&app.git(), &app.place.root).err()
}

impl LoadedMission {
    pub(in crate::run) fn load(
        request: &MissionRequest,
        program: String,
        settings: &Settings,
        choices: &Choices,
    ) -> Result<Self, Fault> {
        let refuse = |flags: &str, why: &str| {
            Err(Fault::new(FaultKind::Usage, format!("a mission takes no {flags}")).hint(why))
        };
        if choices.operation.worktree {
            return refuse("--worktree", "leave it out: every mission has a branch of its own");
        }
        if choices.range != RangeFlags::default() {
            return refuse("--from, --until or --only", "use `muleteer mission run MISSION TASK`");
        }
        let (profile, defaults) =
            (settings.mission_profile(request.profile.as_deref())?, Bounds::default());
        let brief = Brief {
            goal: request.goal.clone(),
            checks: match profile.checks {
                Some(checks) if request.checks.is_empty() => checks,
                _ => request.checks.clone(),
            },
            may_change_tests: choices.may_change_tests || profile.may_change_tests == Some(true),
            bounds: Bounds {
                max_tasks: profile.max_tasks.unwrap_or(defaults.max_tasks),
                max_repairs: profile.max_repairs.unwrap_or(defaults.max_repairs),
                max_replans: profile.max_replans.unwrap_or(defaults.max_replans),
            },
        };
        brief.check()?;
        Ok(Self { brief, program, max_cost: profile.max_cost, draft: request.draft })
    }

    /// The facts that bring `mission` up to date with this request.
    pub(in crate::run) fn missing_facts(&self, mission: &Mission) -> Vec<Fact> {
        let briefed = (mission.brief != self.brief).then(|| Fact::Briefed(self.brief.clone()));
        let is_new = mission.brief.goal.is_empty();
        briefed
            .into_iter()
            .chain((is_new && self.draft).then_some(Fact::Ordered(Order::Draft)))
            .collect()
    }
}

/// Refuses a mission that cannot start here, and a job that would take over another mission's run.
pub(in crate::run) fn validate(assembly: &Assembly, naming: &RunNaming) -> Result<(), Fault> {
    let mut goal = None;
    if let LoadedJob::Mission(loaded) = &assembly.job {
        obstacle(&assembly.app).map_or(Ok(()), Err)?;
        // The goal that it is compared with was redacted for the journal.
        goal = Some(assembly.secrets().redact(loaded.brief.goal.clone()));
    }
    let Some((journal, run)) = earlier::named(&assembly.app, naming.continued())? else {
        return Ok(());
    };
    if !super::is_mission(&journal, &run)? {
        return Ok(());
    }
    let super::MissionReport { run, mission, .. } = super::read_report(&journal, run)?;
    if run.simulated {
        return Err(simulated(&run.name));
    }
    mission.check_open()?;
    if !mission.brief.goal.is_empty() && goal.as_ref() != Some(&mission.brief.goal) {
        let message = format!("run {} is a mission with another goal", run.name);
        return Err(Fault::new(FaultKind::Usage, message)
            .hint("choose another name, or pass --fresh to set it aside"));
    }
    Ok(())
}

pub(super) fn simulated(name: &str) -> Fault {
    Fault::new(
        FaultKind::Usage,
        format!("mission {name} was simulated, and its scratch copy is gone"),
    )
    .hint("start another, without `--simulate`")
}
