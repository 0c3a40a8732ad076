//! What happens in a mission.
//!
//! These types are a stored format: add variants and defaulted fields, and never rename.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::evidence::Report;
use crate::{Acceptor, Brief, CheckResult, Packet, Review, TaskSpec, Verdict};

/// Something that happened in a mission.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Fact {
    /// What the mission is for, and its bounds. A resume may change the checks and the bounds.
    Briefed(Brief),
    /// Its work begins at `base`. If that holds the user's uncommitted work, its branch begins at `head`.
    Branched {
        branch: String,
        base: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        head: Option<String>,
    },
    /// Its branch, which began at a `head` of its own, is at this commit.
    Published(String),
    /// How far it is to go before it waits for the user.
    Ordered(Order),
    /// Its own checks were run on `commit`, in a worktree that no agent changes.
    BranchChecked { commit: String, results: Vec<CheckResult> },

    /// The planner is to be asked, as `step`.
    PlannerAsked { step: String },
    /// These tasks replace all that are not done.
    Planned(Vec<TaskSpec>),
    /// Code refused what the planner delivered.
    PlanRefused { tasks: Vec<TaskSpec>, reasons: Vec<String> },
    /// The planner sees no way on.
    PlannerGaveUp,
    /// The planner has a question for the user.
    Questioned(String),
    /// The user answered it.
    Answered(String),
    /// A fact that held a secret. Only a pass, which must work with the `original`, decrypts that.
    Sealed { redacted: Box<Fact>, original: String },
    /// The user added this task, or changed the one of its id.
    Written(TaskSpec),
    /// The user removed a task.
    Removed(String),
    /// The merged work fails the mission's checks, and this task is to mend that.
    MendingAdded(TaskSpec),

    /// The `task` began, on the branch as it stands.
    Started { task: String },
    /// A worker is to be given `packet`, as `step`.
    WorkerAsked { task: String, step: String, packet: Packet },
    /// The worker reported, or else this is why it did not.
    Reported { task: String, report: Result<Report, String> },
    /// What the worker left is `commit`.
    Committed { task: String, commit: String },
    /// The checks were run on that. `before` is what the mission's gave without the task, if that was news.
    Checked {
        task: String,
        results: Vec<CheckResult>,
        before: Option<Vec<CheckResult>>,
        /// Files that still hold a conflict's markers.
        unresolved: Vec<String>,
        /// Existing tests that it changed or deleted.
        changed_tests: Vec<String>,
        diff: String,
    },
    /// A reviewer is to be asked, as `step`.
    ReviewerAsked { task: String, step: String },
    /// The review did not name these `criteria`, so one more is asked for.
    Overlooked { task: String, criteria: Vec<String> },
    /// Code gave its `verdict`, from the checks and the `review`.
    Judged { task: String, review: Option<Review>, verdict: Verdict, reasons: Vec<String> },
    /// A repair of the rejected work began.
    RepairStarted { task: String },
    /// The `task` cannot go on.
    Blocked { task: String, reason: String },
    /// Its work was laid on the branch, as `commit`. With `conflicts` the branch stays, and a repair begins.
    Landed { task: String, commit: String, conflicts: Vec<String> },
    /// An investigation is done.
    Concluded { task: String },

    /// The `evidence` was accepted, `by` the user or a rule.
    Accepted { evidence: String, by: Acceptor },
    /// The user rejected it.
    Rejected { evidence: String },

    /// Every task is done, and the branch passes every check.
    Completed,
    /// Why the mission cannot go on within its bounds.
    Failed(String),
    /// The user gave it up.
    Cancelled,
    /// Its branch was merged into the user's checkout.
    Applied,
}

/// How far a mission is to go before it waits for the user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// To its end.
    #[default]
    All,
    /// Until it has a plan.
    Draft,
    /// Until this task, and so all that it depends on, is done.
    Run(String),
    /// Check and review this task's work again, or else check the branch. Nothing is repaired.
    Verify(Option<String>),
}

impl Fact {
    /// As the journal holds it.
    pub fn stored(&self) -> Value {
        // Text, lists and records always have a JSON form.
        serde_json::to_value(self).unwrap_or_default()
    }
}
