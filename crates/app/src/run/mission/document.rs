//! The JSON of `mission show` and `mission list`. Programs rely on it: add fields, and never change one.

use std::borrow::Cow;

use jiff::Timestamp;
use muleteer_core::RunStatus;
use serde::Serialize;

use super::{
    CheckResult, Evidence, MissionReport, MissionState, Review, Role, Stage, Task, Verdict,
};
use crate::view::document::FORMAT;

#[derive(Debug, Serialize)]
pub struct MissionDocument<'a> {
    format: u32,
    mission: &'a str,
    status: RunStatus,
    state: MissionState,
    goal: &'a str,
    checks: &'a [String],
    branch: Option<&'a str>,
    base: Option<&'a str>,
    commit: Option<&'a str>,
    applied: bool,
    question: Option<&'a str>,
    failure: Option<&'a str>,
    results: &'a [CheckResult],
    tasks: Vec<TaskDocument<'a>>,
    evidence: &'a [Evidence],
}

#[derive(Debug, Serialize)]
struct TaskDocument<'a> {
    id: &'a str,
    role: Role,
    objective: &'a str,
    criteria: &'a [String],
    depends_on: &'a [String],
    checks: &'a [String],
    state: Stage,
    finished: bool,
    verdict: Option<Verdict>,
    reasons: &'a [String],
    repairs: u32,
    commit: Option<&'a str>,
    steps: &'a [String],
    results: &'a [CheckResult],
    changed_tests: &'a [String],
    review: Option<&'a Review>,
}

/// A line of the list of missions.
#[derive(Debug, Serialize)]
pub struct MissionSummary<'a> {
    pub mission: &'a str,
    pub status: RunStatus,
    pub state: MissionState,
    pub goal: &'a str,
    pub branch: Option<&'a str>,
    pub project: Cow<'a, str>,
    pub started_at: Timestamp,
    pub tasks: usize,
    pub done: usize,
}

impl MissionReport {
    pub fn document(&self) -> MissionDocument<'_> {
        let Self { run, status, mission } = self;
        MissionDocument {
            format: FORMAT,
            mission: &run.name,
            status: *status,
            state: mission.state(),
            goal: &mission.brief.goal,
            checks: &mission.brief.checks,
            branch: mission.branch.as_deref(),
            base: known(mission.branch_base()),
            commit: known(mission.branch_tip()),
            applied: mission.applied,
            question: mission.question(),
            failure: mission.failure(),
            results: mission.results(),
            tasks: mission.tasks.iter().map(Into::into).collect(),
            evidence: &mission.evidence,
        }
    }

    pub fn summary(&self) -> MissionSummary<'_> {
        let Self { run, status, mission } = self;
        MissionSummary {
            mission: &run.name,
            status: *status,
            state: mission.state(),
            goal: &mission.brief.goal,
            branch: mission.branch.as_deref(),
            project: run.project.to_string_lossy(),
            started_at: run.started_at,
            tasks: mission.tasks.len(),
            done: mission.done().count(),
        }
    }
}

impl<'a> From<&'a Task> for TaskDocument<'a> {
    fn from(task: &'a Task) -> Self {
        Self {
            id: &task.spec.id,
            role: task.spec.role,
            objective: &task.spec.objective,
            criteria: &task.spec.criteria,
            depends_on: &task.spec.depends_on,
            checks: &task.spec.checks,
            state: task.stage,
            finished: task.finished,
            verdict: task.verdict,
            reasons: &task.reasons,
            repairs: task.repairs,
            commit: known(&task.commit),
            steps: &task.steps,
            results: &task.results,
            changed_tests: &task.changed_tests,
            review: task.review.as_ref(),
        }
    }
}

fn known(commit: &str) -> Option<&str> {
    Some(commit).filter(|commit| !commit.is_empty())
}
