//! The durable record of runs: one SQLite file that several processes share.
//!
//! Internal to Muleteer.

mod checkpoint;
mod facts;
mod lock;
mod meter;
mod responses;
mod runs;
mod scorecards;
mod store;
mod view;
mod writer;

pub use facts::{Assignment, AttemptFacts, RunFacts};
pub use lock::Lock;
pub use runs::{NewRun, RunEntry, Tally};
pub use store::{Cursor, Journal};
pub use view::{AttemptView, RunView, StepView};
pub use writer::Writer;
