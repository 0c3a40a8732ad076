//! The state of one task.

use muleteer_core::text::headline;
use serde::Serialize;
use strum::IntoStaticStr;

use crate::evidence::{Report, ReportStatus};
use crate::{CheckResult, Packet, Review, Role, TaskSpec, Verdict, Work};

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub spec: TaskSpec,
    pub stage: Stage,
    /// The last worker says that the work is done. That is not a verdict.
    pub finished: bool,
    /// Code's verdict on the latest work.
    pub verdict: Option<Verdict>,
    /// Why the task was rejected or is blocked.
    pub reasons: Vec<String>,
    /// How many rejections have been followed by a repair.
    pub repairs: u32,
    /// The results of the latest checks.
    pub results: Vec<CheckResult>,
    /// The existing tests that the work changes or deletes.
    pub changed_tests: Vec<String>,
    /// The latest review.
    pub review: Option<Review>,
    /// The ids of the task's steps, in order.
    pub steps: Vec<String>,
    /// The commit with the task's work. Empty until the task starts.
    pub commit: String,

    /// Tells the task's worktree from that of an earlier task with the same id.
    pub(crate) number: usize,
    pub(crate) base: String,
    /// The step that the task waits for.
    pub(crate) asked: Option<String>,
    /// The steps that have worked on the task. `packet` and `report` are the last one's.
    pub(crate) workers: Vec<String>,
    pub(crate) packet: Option<Packet>,
    pub(crate) report: Option<Result<Report, String>>,
    /// Why the next worker is needed.
    pub(crate) round: Round,
    /// The files that git could not merge. `unresolved` lists those that still have markers.
    pub(crate) conflicts: Vec<String>,
    pub(crate) unresolved: Vec<String>,
    pub(crate) diff: String,
    /// The criteria that the first review of this work did not name.
    pub(crate) overlooked: Vec<String>,
    /// The reviewer sees the whole branch, and not only the task's own changes.
    pub(crate) reviews_branch: bool,
}

/// What a task is waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// Waits for the task's dependencies to be done.
    #[default]
    Waiting,
    /// Waits for a worker's report.
    Working,
    /// Waits for a commit of the worker's changes.
    #[serde(rename = "checking")]
    #[strum(serialize = "checking")]
    Committing,
    /// Waits for the results of checks.
    Checking,
    /// Waits for a verdict.
    Reviewing,
    /// Waits for a repair.
    Rejected,
    /// Waits for the work to be applied to the branch.
    Merging,
    Done,
    /// Waits for a new plan, or for the user.
    Blocked,
}

/// Why a worker is needed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Round {
    #[default]
    First,
    Repair,
    Conflict,
}

impl Task {
    pub(crate) fn new(spec: TaskSpec, number: usize) -> Self {
        Self { reviews_branch: spec.role == Role::Verification, spec, number, ..Self::default() }
    }

    /// The commit that holds the task's changes, if it has made any.
    pub fn own_commit(&self) -> Option<&str> {
        (self.commit != self.base).then_some(&self.commit)
    }

    pub(crate) fn is_investigation(&self) -> bool {
        self.spec.role == Role::Investigation
    }

    pub(crate) fn tree(&self) -> String {
        format!("task-{}", self.number)
    }

    pub(crate) fn work(&self) -> Work {
        let TaskSpec { id, objective, .. } = &self.spec;
        let subject = headline(objective, 72);
        let body = if subject == objective.trim() { "" } else { objective.trim() };
        let paragraphs = [&subject, body, &format!("Task: {id}\n")];
        Work {
            task: id.clone(),
            tree: self.tree(),
            base: self.base.clone(),
            steps: Vec::new(),
            commit: self.commit.clone(),
            message: Vec::from_iter(paragraphs.into_iter().filter(|it| !it.is_empty()))
                .join("\n\n")
                .replace('\0', ""),
        }
    }

    pub(crate) fn start(&mut self, tip: &str) {
        (self.base, self.commit) = (tip.to_owned(), tip.to_owned());
        let has_worker = self.spec.role != Role::Verification || self.round != Round::First;
        self.stage = if has_worker { Stage::Working } else { Stage::Checking };
    }

    pub(crate) fn ask(&mut self, step: &str) {
        self.asked = Some(step.to_owned());
        self.steps.push(step.to_owned());
    }

    pub(crate) fn reported(&mut self, report: &Result<Report, String>) {
        self.finished =
            report.as_ref().is_ok_and(|report| report.status == ReportStatus::Completed);
        (self.report, self.asked, self.verdict) = (Some(report.clone()), None, None);
        match report {
            // What is on disk is checked, whatever the worker says or fails to say.
            _ if !self.is_investigation() => self.stage = Stage::Committing,
            Ok(_) if self.finished && self.spec.checks.is_empty() => self.stage = Stage::Reviewing,
            Ok(_) if self.finished => self.stage = Stage::Checking,
            Ok(report) => self.block(format!("its worker is blocked: {}", report.summary)),
            Err(why) => self.block(format!("its worker gave no report: {why}")),
        }
    }

    pub(crate) fn committed(&mut self, commit: &str) {
        let is_same = std::mem::replace(&mut self.commit, commit.to_owned()) == commit;
        match &self.report {
            Some(Ok(Report { status: ReportStatus::Blocked, summary, .. })) => {
                self.block(format!("its worker is blocked: {summary}"));
            }
            _ if is_same && self.round == Round::Repair => {
                self.verdict = Some(Verdict::Reject);
                self.block("a repair changed nothing".to_owned());
            }
            _ => self.stage = Stage::Checking,
        }
    }

    pub(crate) fn block(&mut self, reason: String) {
        self.stage = Stage::Blocked;
        self.reasons.push(reason);
    }

    /// Whether the task has changed nothing, and has no check of its own to show that nothing was
    /// needed.
    pub(crate) fn is_idle(&self) -> bool {
        self.spec.role == Role::Implementation
            && self.diff.is_empty()
            && self.spec.checks.is_empty()
    }

    /// What code finds wrong with the work, whatever a reviewer says.
    pub(crate) fn faults(&self) -> Vec<String> {
        let failed = self.results.iter().filter(|result| result.rejects());
        let mut faults: Vec<String> = failed.map(CheckResult::describe).collect();
        faults.extend(self.unresolved.iter().map(|file| format!("{file} holds conflict markers")));
        let failing = self.results.iter().find(|result| !result.passed && self.is_idle());
        faults.extend(
            failing.map(|it| format!("no file was changed, and `{}` still fails", it.command)),
        );
        faults
    }
}

impl Stage {
    /// The name that the JSON uses.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
