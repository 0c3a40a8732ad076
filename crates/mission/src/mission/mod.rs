//! The state of a mission.

mod fold;

use std::collections::HashMap;

use muleteer_core::{Fault, FaultKind, Route};
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::{CheckResult, Evidence, Order, Stage, Task, TaskSpec, Work};

/// In characters. A packet has room for this and more.
const LONGEST_GOAL: usize = 32_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Brief {
    pub goal: String,
    /// Commands that the merged work must pass.
    pub checks: Vec<String>,
    /// A failing check may be made to pass by changing the tests.
    pub may_change_tests: bool,
    pub bounds: Bounds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    /// Tasks in one plan.
    pub max_tasks: usize,
    /// Repairs of one task.
    pub max_repairs: u32,
    /// Plans after the first.
    pub max_replans: u32,
}

/// The fold over a run's events.
#[derive(Clone, Debug, Default)]
pub struct Mission {
    pub brief: Brief,
    /// `None` until the first pass has begun.
    pub branch: Option<String>,
    /// The commit that the agents started from, with the user's uncommitted work in it.
    pub base: String,
    /// `base` plus the agents' verified work.
    pub tip: String,
    /// Where the branch began, unless that is `base`.
    pub(crate) head: Option<String>,
    /// Where the branch is, if it did not begin at `base`.
    pub(crate) published: Option<String>,
    /// The tasks that are done, and then those of the last plan.
    pub tasks: Vec<Task>,
    pub evidence: Vec<Evidence>,
    /// The user's checkout has the tip.
    pub applied: bool,

    pub(crate) order: Order,
    pub(crate) end: Option<End>,
    pub(crate) planning: Planning,
    /// Each question of the planner, and its answer.
    pub(crate) questions: Vec<(String, Option<String>)>,
    /// Every step that has been asked for, in order.
    pub(crate) steps: Vec<AskedStep>,
    pub(crate) routes: HashMap<String, Route>,
    /// The results of the mission's checks, by commit of the branch.
    pub(crate) baselines: HashMap<String, Vec<CheckResult>>,
    /// The last commit on which the checks ran in a worktree that no agent changes.
    pub(crate) checked_commit: Option<String>,
    tasks_made: usize,
}

/// Does not say whether the mission is running: its run's status does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MissionState {
    /// The mission needs a plan.
    Planning,
    /// There is a plan, and no task has begun.
    Planned,
    /// A task has begun.
    Active,
    /// The planner has asked a question.
    AwaitingUser,
    /// Every task is done, and the branch passes every check.
    Completed,
    /// The mission cannot go on within its bounds.
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Completed,
    Failed(String),
    Cancelled,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Planning {
    /// The planner's step that the mission waits for.
    pub(crate) asked: Option<String>,
    /// How many plans in a row have been refused. `refused` holds the last one, with the reasons.
    pub(crate) refusals: u32,
    pub(crate) refused: Option<(Vec<TaskSpec>, Vec<String>)>,
    pub(crate) gave_up: bool,
    pub(crate) replans: u32,
    /// How many tasks code has added since the last plan, to fix the merged work.
    pub(crate) fix_ups: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct AskedStep {
    pub(crate) step: String,
    pub(crate) purpose: StepPurpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StepPurpose {
    Plan,
    Investigate,
    Implement,
    Review,
}

impl Brief {
    /// Refuses a goal that no mission could work with.
    pub fn check(&self) -> Result<(), Fault> {
        if self.goal.trim().is_empty() {
            return Err(Fault::new(FaultKind::Usage, "the goal is empty").hint(
                "say what to achieve: muleteer mission start \"GOAL\", or `-` to read it from stdin",
            ));
        }
        if self.goal.chars().count() > LONGEST_GOAL {
            let message = format!("the goal has over {LONGEST_GOAL} characters");
            return Err(Fault::new(FaultKind::Usage, message)
                .hint("commit the details as a file, and name that in the goal"));
        }
        Ok(())
    }
}

impl Default for Bounds {
    fn default() -> Self {
        Self { max_tasks: 12, max_repairs: 2, max_replans: 2 }
    }
}

impl Mission {
    pub fn state(&self) -> MissionState {
        match self.end {
            Some(End::Completed) => MissionState::Completed,
            Some(End::Failed(_)) => MissionState::Failed,
            Some(End::Cancelled) => MissionState::Cancelled,
            None if self.question().is_some() => MissionState::AwaitingUser,
            None if self.tasks.is_empty() || self.planning.asked.is_some() => {
                MissionState::Planning
            }
            None if self.tasks.iter().all(|task| task.stage == Stage::Waiting) => {
                MissionState::Planned
            }
            None => MissionState::Active,
        }
    }

    /// The planner's question, if it has no answer yet.
    pub fn question(&self) -> Option<&str> {
        let (question, answer) = self.questions.last()?;
        answer.is_none().then_some(question)
    }

    pub fn failure(&self) -> Option<&str> {
        if let Some(End::Failed(reason)) = &self.end { Some(reason) } else { None }
    }

    /// The results of the mission's checks on the tip. Empty until they have run there.
    pub fn results(&self) -> &[CheckResult] {
        self.baselines.get(&self.tip).filter(|_| self.is_checked()).map_or(&[], Vec::as_slice)
    }

    /// The commit at which the git branch began.
    pub fn branch_base(&self) -> &str {
        self.head.as_ref().unwrap_or(&self.base)
    }

    /// The git branch's commit: the agents' work alone, if that applies without the user's.
    pub fn branch_tip(&self) -> &str {
        self.published.as_ref().unwrap_or(&self.tip)
    }

    /// The current work of `task`, with the route of each step.
    pub fn work(&self, task: &Task) -> Work {
        let routed = |step: &String| (step.clone(), self.routes.get(step).cloned());
        Work { steps: task.workers.iter().map(routed).collect(), ..task.work() }
    }

    pub fn task(&self, id: &str) -> Result<&Task, Fault> {
        self.tasks.iter().find(|task| task.spec.id == id).ok_or_else(|| {
            Fault::new(FaultKind::Usage, format!("the mission has no task `{id}`"))
                .suggest(id, self.tasks.iter().map(|task| task.spec.id.as_str()))
        })
    }

    pub(crate) fn is_checked(&self) -> bool {
        self.brief.checks.is_empty() || self.checked_commit.as_ref() == Some(&self.tip)
    }

    pub(crate) fn is_all_done(&self) -> bool {
        !self.tasks.is_empty() && self.tasks.iter().all(|task| task.stage == Stage::Done)
    }

    pub fn done(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| task.stage == Stage::Done)
    }

    /// The task called `id`, and all that it depends on, directly or not.
    pub(crate) fn lineage(&self, id: &str) -> Vec<&Task> {
        let (mut found, mut next) = (Vec::from_iter(self.task(id)), 0);
        while let Some(&task) = found.get(next) {
            for needed in task.spec.depends_on.iter().flat_map(|id| self.task(id)) {
                if !found.iter().any(|known| known.number == needed.number) {
                    found.push(needed);
                }
            }
            next += 1;
        }
        found
    }

    /// Describes the stopped tasks and the failing checks.
    pub(crate) fn obstacles(&self) -> Vec<String> {
        let stopped = self.tasks.iter().filter_map(|task| {
            let is_stopped = matches!(task.stage, Stage::Blocked | Stage::Rejected);
            let (id, stage) = (&task.spec.id, task.stage.name());
            is_stopped.then(|| format!("task {id} is {stage} ({})", task.reasons.join("; ")))
        });
        let failing = self.results().iter().filter(|result| !result.passed);
        stopped.chain(failing.map(|it| format!("{} on the branch", it.describe()))).collect()
    }
}

impl MissionState {
    /// The name that the JSON uses.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// `stem`, numbered if need be until it is not `taken`.
pub(crate) fn free_name(stem: &str, taken: impl Fn(&str) -> bool) -> String {
    let (mut name, mut number) = (stem.to_owned(), 1);
    while taken(&name) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}
