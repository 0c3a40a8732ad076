//! The one owner of run state: scheduling, the failure ladder, limits and resume.
//!
//! [`run`] is a synchronous state machine, and [`drive`] is the only code that waits. Between them,
//! every event is in the journal before anything acts on it.
//!
//! Internal to Muleteer.

mod admission;
mod drive;
mod host;
mod keys;
mod ladder;
mod range;
mod run;
mod saved;

pub use admission::{Admission, Admitted, StepNames};
pub use drive::{Chores, Engine, Limits};
pub use keys::attempt_key;
pub use range::{Range, Selector};
pub use run::{CheckedStep, sample};
pub use saved::Saved;
