//! The work that a mission has code do.

use muleteer_core::Route;
use serde::{Deserialize, Serialize};

/// Work with git or a shell. Each may be done twice, and each but `Publish` must give a [`Fact`](crate::Fact).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Chore {
    /// Give the `branch` the work up to `commit`. It follows the fact that moved the tip, so git is never ahead of the journal.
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
        /// Which of the shared ones passed at the work's base, if that is known.
        passed_before: Option<Vec<String>>,
        /// Files that had conflicts.
        conflicts: Vec<String>,
        /// Where the reviewer's diff begins.
        origin: DiffBase,
    },
    /// Lay the work on `tip`.
    Land { work: Work, tip: String },
}

/// The commit that work is compared with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiffBase {
    /// A commit of the branch.
    pub commit: String,
    /// The checks that, if they fail there, must be made to pass with the tests as they are there.
    pub guarded: Vec<String>,
}

/// A task's work: one commit on top of a commit of the branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// The task's id.
    pub task: String,
    /// The name of its worktree.
    pub tree: String,
    /// The commit of the branch.
    pub base: String,
    /// The same as `base` until something is changed.
    pub commit: String,
    /// For its commit.
    pub message: String,
    /// The steps that did it, each with its route.
    pub steps: Vec<(String, Option<Route>)>,
}
