//! Internal to Muleteer: a mission's plans, evidence and verdicts. Nothing here does I/O.
//!
//! A [`Mission`] is a fold over the [`Fact`]s in its run's journal. From that state alone, code
//! decides the next action: record a fact, ask for a step, or do a [`Chore`]. [`MissionSource`]
//! hands those actions to the engine, so a resume is no special case.

mod amendment;
mod chore;
mod evidence;
mod fact;
mod messages;
mod mission;
mod next_action;
mod packet;
mod plan;
mod prompts;
mod simulation;
mod source;
mod steps;
mod task;
mod test_files;
mod verdict;

pub use amendment::Amendment;
pub use chore::{Chore, DiffBase, Work};
pub use evidence::{Acceptor, Evidence, EvidenceState};
pub use fact::{Fact, Order};
pub use mission::{Bounds, Brief, Mission, MissionState};
pub use packet::Packet;
pub use plan::{Role, TaskSpec};
pub use simulation::simulated_answer;
pub use source::MissionSource;
pub use steps::{BRANCH_TREE, StepBuilder};
pub use task::{Stage, Task};
pub use test_files::is_test;
pub use verdict::{CheckResult, CriterionStatus, Finding, Review, Verdict};
