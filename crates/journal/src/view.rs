//! A run as it stands: a fold over its events, shared by status, progress and the run document.

use std::collections::HashMap;

use jiff::Timestamp;
use muleteer_core::{
    Arm, AttemptEvent, Changes, Claimed, Event, Fault, Inspection, Key, Message, PassedOver,
    Record, Route, RunBranch, RunChanges, RunStatus, StepId, StepStatus, Todo, Usage,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The last pass of a run, with what earlier passes spent on the same steps.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunView {
    /// In the order in which they were asked for.
    pub steps: Vec<StepView>,
    /// Absent until the pass has ended.
    pub ended: Option<RunStatus>,
    pub result: Value,
    /// Why the pass did not end well.
    pub error: Option<Fault>,
    /// When a paused run's quota returns.
    pub resume_at: Option<Timestamp>,
    /// Exceptions that `parallel` or `pipeline` turned into null.
    pub swallowed: Vec<Fault>,
    #[serde(default)]
    pub panics: Vec<String>,
    pub rollout: Option<Arm>,
    /// Present for a run that works in a worktree.
    pub branch: Option<RunBranch>,
    /// All that the run has changed. Absent until the pass has ended and recorded that.
    #[serde(default)]
    pub changes: Option<RunChanges>,
    /// Why the run replaced a finished one of its name, if the user did not ask for that.
    #[serde(default)]
    pub started_afresh: Option<String>,
    pub is_mission: bool,
    /// All that the run has used, in every pass.
    pub usage: Usage,
    /// When the pass began.
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(rename = "places")]
    indexes: HashMap<StepId, usize>,
    earlier: HashMap<Key, StepView>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepView {
    pub id: StepId,
    pub parent: Option<StepId>,
    pub label: String,
    pub phase: Option<String>,
    /// The `role` option, else the agent type, else the phase.
    pub role: Option<String>,
    pub status: StepStatus,
    /// The source's verdict on the step's work, if it gave one.
    pub passed: Option<bool>,
    /// From every pass.
    pub attempts: Vec<AttemptView>,
    /// Why the step was lost.
    pub fault: Option<Fault>,
    pub usage: Usage,
    pub changes: Changes,
    /// The latest check of the contract.
    pub inspection: Option<Inspection>,
    /// The running tool, and its subject.
    pub activity: Option<String>,
    pub todos: Vec<Todo>,
    /// When the step will be tried again.
    pub waiting_until: Option<Timestamp>,
    /// When the step's first attempt of this pass began.
    pub started_at: Option<Timestamp>,
    key: Key,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptView {
    pub route: Route,
    pub group: Option<String>,
    /// The middleware that chose the route.
    pub decided_by: String,
    /// The routes of the group that came first, and why they were not taken.
    pub passed_over: Vec<PassedOver>,
    pub fault: Option<Fault>,
}

impl RunView {
    pub fn apply(&mut self, Record { at, event }: &Record) {
        // The user may amend a mission, or undo a run, long after its pass has ended.
        if self.ended.is_none() || matches!(event, Event::PassEnded { .. }) {
            self.updated_at = *at;
        }
        match event {
            Event::PassStarted { rollout } => {
                let Self { steps, mut earlier, usage, branch, started_afresh, is_mission, .. } =
                    std::mem::take(self);
                earlier.extend(steps.into_iter().map(|step| (step.key.clone(), step)));
                *self = Self {
                    rollout: rollout.clone(),
                    branch,
                    started_afresh,
                    is_mission,
                    earlier,
                    usage,
                    started_at: *at,
                    updated_at: *at,
                    ..Self::default()
                };
            }
            Event::StepAsked { step, key, parent, label, phase, role, .. } => {
                let earlier = self.earlier.remove(key);
                let passed = earlier.as_ref().and_then(|step| step.passed);
                let (todos, attempts, usage, changes, inspection) = earlier
                    .map(|step| {
                        (step.todos, step.attempts, step.usage, step.changes, step.inspection)
                    })
                    .unwrap_or_default();
                self.indexes.insert(step.clone(), self.steps.len());
                self.steps.push(StepView {
                    id: step.clone(),
                    parent: parent.clone(),
                    label: label.clone(),
                    phase: phase.clone(),
                    role: role.clone(),
                    status: StepStatus::Pending,
                    passed,
                    attempts,
                    fault: None,
                    usage,
                    changes,
                    inspection,
                    activity: None,
                    todos,
                    waiting_until: None,
                    started_at: None,
                    key: key.clone(),
                });
            }
            Event::Progress { event, .. } => self.usage += event.usage(),
            Event::Branch(branch) => {
                // A mission that has been merged has nothing left to apply.
                if let Some(changes) =
                    self.changes.as_mut().filter(|_| self.is_mission && !branch.unmerged)
                {
                    changes.unapplied.clear();
                }
                self.branch = Some(branch.clone());
            }
            Event::Changed(changes) => self.changes = Some(changes.clone()),
            Event::StartedAfresh(why) => self.started_afresh = Some(why.clone()),
            Event::Mission(_) => self.is_mission = true,
            Event::Swallowed(fault) => self.swallowed.push(fault.clone()),
            Event::Panicked(panic) => self.panics.push(panic.clone()),
            Event::PassEnded { status, result, error, resume_at } => {
                self.close(*status);
                (self.result, self.error, self.resume_at) =
                    (result.clone(), error.clone(), *resume_at);
            }
            _ => {}
        }
        if let Some(&index) = event.step().and_then(|step| self.indexes.get(step)) {
            self.steps[index].apply(*at, event);
        }
    }

    /// Ends the pass. A reader calls this for a run that was killed before it could say so itself.
    pub fn close(&mut self, status: RunStatus) {
        self.ended = Some(status);
        for step in &mut self.steps {
            (step.activity, step.waiting_until) = (None, None);
            step.status = match (step.status, status) {
                (StepStatus::Pending, RunStatus::Paused | RunStatus::Interrupted)
                | (StepStatus::Running, RunStatus::Paused) => StepStatus::Pending,
                (StepStatus::Pending | StepStatus::Running, _) => StepStatus::Cancelled,
                (ended, _) => ended,
            };
        }
    }

    pub fn step(&self, id: &StepId) -> Option<&StepView> {
        self.indexes.get(id).map(|&index| &self.steps[index])
    }
}

impl StepView {
    /// The route of the last attempt.
    pub fn route(&self) -> Option<&Route> {
        self.attempts.last().map(|attempt| &attempt.route)
    }

    fn apply(&mut self, at: Timestamp, event: &Event) {
        match event {
            Event::StepReused { .. } => self.status = StepStatus::Reused,
            Event::AttemptStarted { route, group, decided_by, passed_over, .. } => {
                (self.status, self.waiting_until, self.inspection, self.passed) =
                    (StepStatus::Running, None, None, None);
                self.started_at.get_or_insert(at);
                self.attempts.push(AttemptView {
                    route: route.clone(),
                    group: group.clone(),
                    decided_by: decided_by.clone(),
                    passed_over: passed_over.clone(),
                    fault: None,
                });
            }
            Event::Progress { event, .. } => {
                self.usage += event.usage();
                match event {
                    AttemptEvent::ToolStarted { tool, subject, .. } => {
                        self.activity = Some(format!("{tool} {subject}"))
                    }
                    AttemptEvent::Inspected(found) => {
                        self.inspection = Some(Inspection::clone(found))
                    }
                    AttemptEvent::Todos(todos) => {
                        (self.todos, self.activity) = (todos.clone(), None)
                    }
                    // A quick tool would never be seen if its result cleared it.
                    AttemptEvent::Said { message: Message::Assistant(_), .. } => {
                        self.activity = None
                    }
                    _ => {}
                }
            }
            Event::AttemptEnded { fault, changes, .. } => {
                self.activity = None;
                self.changes.absorb(changes);
                if let Some(attempt) = self.attempts.last_mut() {
                    attempt.fault.clone_from(fault);
                }
            }
            Event::StepJudged { passed, .. } => self.passed = Some(*passed),
            Event::StepWaiting { until, .. } => self.waiting_until = Some(*until),
            Event::StepAnswered { .. } => {
                let has_gap =
                    self.inspection.as_ref().is_some_and(|found| found.claimed() == Claimed::Gap);
                self.status = if has_gap { StepStatus::Gap } else { StepStatus::Ok };
            }
            Event::StepLost { fault, blocked, .. } => {
                self.status = if *blocked { StepStatus::Blocked } else { StepStatus::Error };
                self.fault = Some(fault.clone());
            }
            _ => {}
        }
    }
}
