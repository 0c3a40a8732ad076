//! Planning, evidence and verdicts. Nothing here does I/O.
//!
//! A [`Mission`] is a fold over the [`Fact`]s in its run's journal. From that state alone, code
//! decides the next move: a fact, a step or a [`Chore`]. The [`Director`] hands those moves to the
//! engine, so a resume is no special case.
//!
//! Internal to Muleteer.

mod amendment;
mod chore;
mod course;
mod director;
mod evidence;
mod fact;
mod mission;
mod narration;
mod packet;
mod plan;
mod prompts;
mod simulation;
mod steps;
mod task;
mod test_files;
mod verdict;

pub use amendment::Amendment;
pub use chore::{Chore, Origin, Work};
pub use director::Director;
pub use evidence::{Acceptor, Evidence, Standing};
pub use fact::{Fact, Order};
pub use mission::{Bounds, Brief, Mission, State};
pub use packet::Packet;
pub use plan::{Role, TaskSpec};
pub use simulation::simulated_answer;
pub use steps::{BRANCH_TREE, Staffing};
pub use task::{Stage, Task};
pub use test_files::is_test;
pub use verdict::{CheckResult, Finding, Review, Status, Verdict};
