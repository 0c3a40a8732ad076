//! The git and shell work that a mission asks the application to do.

use muleteer_core::Route;
use serde::{Deserialize, Serialize};

/// Every chore must be safe to repeat, and all but `Publish` must result in a
/// [`Fact`](crate::Fact).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Chore {
    /// Move `branch` to `commit`. This follows the fact that moved the tip, so git is never ahead
    /// of the journal.
    Publish { branch: String, commit: String },
    /// Run the mission's `checks` on `commit`.
    CheckBranch { commit: String, checks: Vec<String>, origin: DiffBase },
    /// Commit what `step` left in the worktree.
    Commit { work: Work, step: String },
    /// Run the task's `own` checks and the `shared` ones of the mission.
    Check {
        work: Work,
        own: Vec<String>,
        shared: Vec<String>,
        /// The `shared` checks that passed at the work's base, if that is known.
        passed_before: Option<Vec<String>>,
        /// Files that had conflicts.
        conflicts: Vec<String>,
        /// Where the reviewer's diff begins.
        origin: DiffBase,
    },
    /// Apply the work to `tip`.
    Land { work: Work, tip: String },
}

/// The commit that work is compared with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiffBase {
    pub commit: String,
    /// The checks that, if they fail at `commit`, must be made to pass without changing the tests.
    pub guarded: Vec<String>,
}

/// A task's work: one commit on top of a commit of the branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    pub task: String,
    /// The name of the task's worktree.
    pub tree: String,
    /// The commit of the branch that the work is based on.
    pub base: String,
    /// Equal to `base` until the task changes something.
    pub commit: String,
    /// The commit message.
    pub message: String,
    /// The steps that did the work, each with its route.
    pub steps: Vec<(String, Option<Route>)>,
}
