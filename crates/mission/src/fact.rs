//! What happens in a mission.
//!
//! These types are a stored format: add variants and defaulted fields, and never rename.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::evidence::Report;
use crate::{Acceptor, Brief, CheckResult, Packet, Review, TaskSpec, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// Sets the goal, the checks and the bounds. A resume may change the checks and the bounds.
    Briefed(Brief),
    /// The work begins at `base`. If `base` holds the user's uncommitted work, the branch begins at
    /// `head`.
    Branched {
        branch: String,
        base: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        head: Option<String>,
    },
    /// The branch is at this commit. Recorded only if it began at a `head` of its own.
    Published(String),
    /// Sets how far the mission goes before it waits for the user.
    Ordered(Order),
    /// The mission's checks ran on `commit`, in a worktree that no agent changes.
    BranchChecked {
        commit: String,
        results: Vec<CheckResult>,
    },

    /// The planner is to be asked, as `step`.
    PlannerAsked {
        step: String,
    },
    /// These tasks replace all that are not done.
    Planned(Vec<TaskSpec>),
    /// Code refused what the planner delivered.
    PlanRefused {
        tasks: Vec<TaskSpec>,
        reasons: Vec<String>,
    },
    /// The planner sees no way on.
    PlannerGaveUp,
    /// The planner has a question for the user.
    Questioned(String),
    /// The user answered the planner's question.
    Answered(String),
    /// A fact that held a secret. `original` is encrypted, and only a running pass decrypts it.
    Sealed {
        redacted: Box<Fact>,
        original: String,
    },
    /// The user added this task, or changed the one with its id.
    Written(TaskSpec),
    /// The user removed a task.
    Removed(String),
    /// The merged work fails the mission's checks, and this task is to fix that.
    MendingAdded(TaskSpec),

    /// The task began, on the current tip.
    Started {
        task: String,
    },
    /// A worker is to be given `packet`, as `step`.
    WorkerAsked {
        task: String,
        step: String,
        packet: Packet,
    },
    /// The worker's report, or why it gave none.
    Reported {
        task: String,
        report: Result<Report, String>,
    },
    /// The worker's changes were committed.
    Committed {
        task: String,
        commit: String,
    },
    /// The task's checks ran. `before` holds the mission's checks at the task's base, if they ran
    /// too.
    Checked {
        task: String,
        results: Vec<CheckResult>,
        before: Option<Vec<CheckResult>>,
        /// Files that still hold a conflict's markers.
        unresolved: Vec<String>,
        /// Existing tests that the task changed or deleted.
        changed_tests: Vec<String>,
        diff: String,
    },
    /// A reviewer is to be asked, as `step`.
    ReviewerAsked {
        task: String,
        step: String,
    },
    /// The review did not name these `criteria`, so one more is asked for.
    Overlooked {
        task: String,
        criteria: Vec<String>,
    },
    /// Code gave its `verdict`, from the checks and the `review`.
    Judged {
        task: String,
        review: Option<Review>,
        verdict: Verdict,
        reasons: Vec<String>,
    },
    RepairStarted {
        task: String,
    },
    Blocked {
        task: String,
        reason: String,
    },
    /// The task's work was applied to the tip, as `commit`. With `conflicts` the tip stays, and a
    /// repair begins.
    Landed {
        task: String,
        commit: String,
        conflicts: Vec<String>,
    },
    Concluded {
        task: String,
    },

    Accepted {
        evidence: String,
        by: Acceptor,
    },
    Rejected {
        evidence: String,
    },

    /// Every task is done, and the branch passes every check.
    Completed,
    /// Why the mission cannot go on within its bounds.
    Failed(String),
    Cancelled,
    /// The branch was merged into the user's checkout.
    Applied,
}

/// How far a mission goes before it waits for the user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// To the end.
    #[default]
    All,
    /// Until there is a plan.
    Draft,
    /// Until this task, and so all that it depends on, is done.
    Run(String),
    /// Check and review this task's work again, or with `None` check the branch. Nothing is
    /// repaired.
    Verify(Option<String>),
}

impl Fact {
    /// The fact as the journal holds it.
    pub fn stored(&self) -> Value {
        // Text, lists and records always have a JSON form.
        serde_json::to_value(self).unwrap_or_default()
    }
}
